"""Digests of a module's source that leave out what cannot matter to the code that imports it."""

import ast
import warnings
from dataclasses import dataclass
from functools import lru_cache

from kale_ext.util.xxh import xxh3_64_hexdigest

WAYS_TO_ANY_NAME = frozenset({"eval", "exec", "__import__", "globals", "vars", "locals", "modules"})
"""The functions and attributes by which code can reach a name that it does not spell out."""


@dataclass(frozen=True, slots=True)
class ModuleSource:
    """What a module's source says, less its comments and layout."""

    code: str
    """A digest of all the code."""
    effects: str
    """A digest of the code that an import runs, which leaves out the definitions that this does not use."""
    only_defines: bool
    """Whether an import does no more than to import other modules, and to define functions and constants."""
    imports: tuple[tuple[int, str], ...]
    """Each dotted path that any of the code imports, after the number of its leading dots."""
    is_dynamic: bool
    """Whether the code may reach modules that it does not import."""


@lru_cache(maxsize=256)
def module_source(text: bytes) -> ModuleSource | None:
    """Analyse a module's source. None if it cannot be parsed."""
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(text).body
        dumps = list(map(ast.dump, body))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    nodes = [list(ast.walk(statement)) for statement in body]
    named = [{name for node in each if (name := _name_in(node))} for each in nodes]
    defined = list(map(_name_defined_by, body))
    runs = {number for number, name in enumerate(defined) if name is None}
    only_defines = all(isinstance(body[number], ast.Import | ast.ImportFrom) for number in runs)
    while True:
        used = {name for number in runs for name in named[number]}
        uses_all = not used.isdisjoint(WAYS_TO_ANY_NAME)
        more = {number for number, name in enumerate(defined) if uses_all or name in used} - runs
        if not more:
            break
        runs |= more
    return ModuleSource(
        code=_digest(dumps),
        effects=_digest([dumps[number] for number in sorted(runs)]),
        only_defines=only_defines,
        imports=tuple(path for each in nodes for node in each for path in _imports_of(node)),
        is_dynamic=any(names & WAYS_TO_ANY_NAME for names in named),
    )


def _name_defined_by(statement: ast.stmt) -> str | None:
    """The name of a plain function, class or constant. Empty for a docstring; None for anything else."""
    match statement:
        case ast.Expr(ast.Constant()):
            return ""
        case ast.FunctionDef(name, arguments) | ast.AsyncFunctionDef(name, arguments):
            is_plain = not statement.decorator_list and _is_inert(arguments) and _is_inert(statement.returns)
        case ast.ClassDef(name, [], [], members, []):
            is_plain = all(
                isinstance(each, ast.Pass) or _name_defined_by(each) is not None for each in members
            )
        case ast.Assign([ast.Name(name)], value):
            is_plain = _is_inert(value)
        case ast.AnnAssign(ast.Name(name), annotation, assigned):
            is_plain = _is_inert(annotation) and _is_inert(assigned)
        case _:
            return None
    return name if is_plain else None


def _is_inert(expression: ast.AST | None) -> bool:
    """Whether an expression has no call, binds no name and iterates over nothing."""
    active = (ast.Call, ast.NamedExpr, ast.comprehension, ast.Starred)
    return expression is None or not any(isinstance(node, active) for node in ast.walk(expression))


def _name_in(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _imports_of(node: ast.AST) -> list[tuple[int, str]]:
    if isinstance(node, ast.ImportFrom):
        return [(node.level, f"{node.module or ''}.{alias.name}".lstrip(".")) for alias in node.names]
    if isinstance(node, ast.Import):  # `import a.b` binds `a`.
        return [(0, each.name if each.asname else each.name.partition(".")[0]) for each in node.names]
    return []


def _digest(lines: list[str]) -> str:
    return xxh3_64_hexdigest("\n".join(lines).encode(errors="backslashreplace"))
