"""The facts of one cell, cached by its source."""

import ast
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from xxhash import xxh3_64_hexdigest

from kale_ext.analysis.ir import ops
from kale_ext.analysis.ir.lower_magics import AUTOMAGIC
from kale_ext.analysis.ir.lower_statements import Statements
from kale_ext.analysis.ir.nesting_limit import DEEPEST, TOO_DEEP, check_depth, make_room
from kale_ext.analysis.ir.parse import Parsed, check_compiles, parse

_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n|$)")
_FORMATS = re.compile(r"""['"]\s*(%|\.format\()|raise NotImplemented\b""")
_ASSIGNED = re.compile(
    r"^\s*(?:(?:def|class)\s+(\w+)|([\w, ]+?)\s*(?::[^=\n]+)?=(?!=))|\b(?:as|import|for)\s+(\w+)", re.M
)


@dataclass(frozen=True)
class Facts:
    source: str
    statements: tuple[ops.Op, ...] = ()
    """One for each top-level statement."""
    shows_result: bool = False
    error: SyntaxError | None = None
    unbound_locals: frozenset[tuple[str, int]] = frozenset()
    """The name and line of each read of a function's local that stands above its first assignment."""

    @property
    def worth_linting(self) -> bool:
        return bool(self.unbound_locals or _FORMATS.search(self.source))

    @cached_property
    def parsed(self) -> Parsed:
        """Parsed again for the few cells that need it: trees are several times the size of the facts."""
        return _parse_cell(self.source)

    @cached_property
    def code(self) -> str:
        return (
            digest(self.source) if self.error else digest(ast.dump(_parse_cell(self.source).tree), self.quiet)
        )

    @property
    def quiet(self) -> str:
        """The `;` that hides a cell's result, which the tree does not show."""
        return ";" if re.search(r";\s*+(?:#.*+\s*+)*+$", self.source[-500:]) else ""

    def excerpt(self, first: int, last: int) -> tuple[int, str]:
        """The line where a run of statements starts, and its text."""
        body, lines = self.parsed.tree.body, _LINE.findall(self.parsed.python.encode())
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
def facts_of(source: str) -> Facts:
    make_room()
    try:
        parsed = _parse_cell(source)
        if len(source) > 2 * DEEPEST:  # Most cells are too short to be worth the time.
            check_depth(parsed.tree)
        check_compiles(parsed)
        body = parsed.tree.body
        lowering = Statements()
        statements = lowering.block(body)
    except (SyntaxError, RecursionError) as error:
        fault = error if isinstance(error, SyntaxError) else SyntaxError(TOO_DEEP)
        return Facts(source, _guessed_binds(source), error=fault.with_traceback(None))
    if len(body) == 1 and parsed.python == source and (magic := AUTOMAGIC.fullmatch(source)):
        statements = (ops.IfBound(magic[1], statements, facts_of(f"%{source.strip()}").statements),)
    shows_result = bool(body) and isinstance(body[-1], ast.Expr)
    return Facts(source, statements, shows_result, unbound_locals=frozenset(lowering.scopes.unbound_locals))


def _parse_cell(source: str) -> Parsed:
    try:
        return parse(source)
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
