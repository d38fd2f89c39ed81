"""Lowers one cell to the IR, cached by its source."""

import ast
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from xxhash import xxh3_64_hexdigest

from kale_ext.analysis.ir import ops
from kale_ext.analysis.ir.deep_code import OPAQUE_SUBJECT
from kale_ext.analysis.ir.lower_magics import AUTOMAGIC
from kale_ext.analysis.ir.lower_statements import StatementLowering
from kale_ext.analysis.ir.parse import Parsed, parse

_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n|$)")
_FORMATS = re.compile(r"""['"]\s*(%|\.format\()|raise NotImplemented\b""")
_ASSIGNED = re.compile(
    r"^\s*(?:(?:def|class)\s+(\w+)|([\w, ]+?)\s*(?::[^=\n]+)?=(?!=))|\b(?:as|import|for)\s+(\w+)", re.M
)


@dataclass(frozen=True)
class CellIR:
    """A cell's operations, and what else can be known from its source alone."""

    source: str
    statements: tuple[ops.Op, ...] = ()
    """One operation for each top-level statement. After a syntax error, a guess at what the cell binds."""
    shows_result: bool = False
    """Whether the cell ends in an expression, whose value IPython shows."""
    error: SyntaxError | None = None
    unbound_locals: frozenset[tuple[str, int]] = frozenset()
    """The name and line of each read of a function's local that stands above its first assignment."""

    @property
    def worth_linting(self) -> bool:
        """Whether the cell may have one of the faults that pyflakes is asked about."""
        return bool(self.unbound_locals or _FORMATS.search(self.source))

    @cached_property
    def parsed(self) -> Parsed:
        """The syntax tree.

        The few cells that need it are parsed again, as it is several times the IR's size.
        """
        return _parse_cell(self.source)

    @property
    def nodes(self) -> list[ast.stmt]:
        """The syntax trees of the top-level statements; none if the cell has a syntax error."""
        return [] if self.error else self.parsed.tree.body

    @cached_property
    def code_digest(self) -> str:
        """A digest of the code, without comments and layout."""
        if self.error:
            return digest(self.source)
        return digest(ast.dump(_parse_cell(self.source).tree), self.trailing_semicolon)

    @property
    def trailing_semicolon(self) -> str:
        """The `;` that hides a cell's result, which the tree does not show."""
        return ";" if re.search(r";\s*+(?:#.*+\s*+)*+$", self.source[-500:]) else ""

    def excerpt(self, first: int, last: int) -> tuple[int, str]:
        """The starting line and the text of the top-level statements from `first` to `last`, inclusive."""
        body = self.parsed.tree.body
        lines = _LINE.findall(self.parsed.python.encode())
        start, end = body[first], body[last]
        line, column = start.lineno, start.col_offset
        if decorators := getattr(start, "decorator_list", None):
            line, column = decorators[0].lineno, 0
            while not lines[line - 1].lstrip().startswith(b"@"):
                line -= 1
        if last < len(body) - 1:
            lines = lines[: end.end_lineno]
            lines[-1] = lines[-1][: end.end_col_offset]
        return line, b"".join(lines[line - 1 :])[column:].decode()


def digest(*texts: str) -> str:
    return xxh3_64_hexdigest("\0".join(texts).encode(errors="replace"))


@lru_cache(maxsize=8192)
def lower_cell(source: str) -> CellIR:
    """The IR of a cell. A syntax error is not raised, but kept in the result's `error`."""
    try:
        parsed = _parse_cell(source, compiles=True)
    except SyntaxError as error:
        return CellIR(source, _guessed_binds(source), error=error.with_traceback(None))
    body = parsed.tree.body
    lowering = StatementLowering()
    try:
        statements = lowering.block(body)
    except RecursionError:
        return opaque_cell(source)
    is_one_python_statement = len(body) == 1 and parsed.python == source
    magic = AUTOMAGIC.fullmatch(source) if is_one_python_statement else None
    if magic:
        statements = (ops.IfBound(magic[1], statements, lower_cell(f"%{source.strip()}").statements),)
    shows_result = bool(body) and isinstance(body[-1], ast.Expr)
    return CellIR(source, statements, shows_result, unbound_locals=frozenset(lowering.scopes.unbound_locals))


def opaque_cell(source: str) -> CellIR:
    """The IR of a valid cell that is too deep to follow: each statement may read and change everything."""
    body = _parse_cell(source).tree.body
    statements = tuple(ops.Effect("opaque", OPAQUE_SUBJECT, node.lineno) for node in body)
    return CellIR(source, statements, bool(body) and isinstance(body[-1], ast.Expr))


def _parse_cell(source: str, compiles: bool = False) -> Parsed:
    """Parse a cell; one that is not Python, such as `pip install x`, may be a magic without its `%`."""
    try:
        return parse(source, compiles)
    except SyntaxError:
        if not AUTOMAGIC.fullmatch(source):
            raise
    return parse(f"%{source.strip()}")


def _guessed_binds(source: str) -> tuple[ops.Op, ...]:
    """What a broken cell seems to bind, so that one typo does not make every later use an error."""
    names = [
        name
        for line in source.splitlines()
        for match in _ASSIGNED.finditer(line.strip()[:200])  # The pattern is slow on long lines.
        for name in re.findall(r"\w+", match[match.lastindex or 0])
    ]
    return tuple(ops.Bind((ops.Name(name, 1),), ops.Pack(())) for name in dict.fromkeys(names))
