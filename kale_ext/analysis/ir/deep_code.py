"""Makes code that is too deep or too large to analyse into opaque code, which may read and change everything.

The passes of analysis recurse. So that none of them needs a limit of its own, they get a tree in which the
deep branches are cut into pieces and put side by side, in a call of `OPAQUE` or under an `if` that calls it.
Each name, import and string is still in the tree, and different code still gives a different tree.
"""

import ast
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar, cast

from kale_ext.model.errors import UnreadableNotebookError
from kale_ext.util.syntax_depth import is_long_integer, is_too_deep

OPAQUE = "__opaque_code__"
"""The name of the function whose call marks opaque code."""
OPAQUE_SUBJECT = "code of this depth or size"
"""What messages call such code."""
MAX_DEPTH = 500
"""The most levels of a syntax tree that are analysed. Each `elif`, and each further term of a sum, is one."""
_MAX_PIECE_DEPTH = 50
_RECURSION_LIMIT = 10 * MAX_DEPTH
_STAYS_IN_PLACE = (ast.Name, ast.Constant, ast.Starred, ast.Slice, ast.JoinedStr, ast.FormattedValue)
_Node = TypeVar("_Node", bound=ast.AST)


class _Place(NamedTuple):
    """A node whose children are still to be looked at."""

    node: ast.AST
    levels_left: int
    expressions: list[Any] | None
    """Where expressions that are cut off below go, if there is a cut above."""
    statements: list[Any] | None


def flattened(tree: ast.Module) -> ast.Module:
    """The tree, changed in place so that it has little more than `MAX_DEPTH` levels."""
    pending = [_Place(tree, MAX_DEPTH, None, None)] if is_too_deep(tree, MAX_DEPTH) else []
    while pending:
        place = pending.pop()
        for name, value in ast.iter_fields(place.node):
            if isinstance(value, list):
                value[:] = [_stand_in(child, place, pending) for child in value]
            else:
                setattr(place.node, name, _stand_in(value, place, pending))
    return tree


def _stand_in(child: Any, parent: _Place, pending: list[_Place]) -> Any:
    """The child, or the mark that takes its place if it is cut off. The child is added to `pending`."""
    if not isinstance(child, ast.AST):
        return child
    if is_long_integer(child):
        return _mark(child, hex(vars(child)["value"]))
    expressions, statements = parent.expressions, parent.statements
    if parent.levels_left > 0 or not _can_be_moved(child):
        pending.append(_Place(child, parent.levels_left - 1, expressions, statements))
        return child
    mark: ast.Call | ast.If
    if isinstance(child, ast.stmt):
        mark = ast.copy_location(ast.If(_mark(child), [_at(child, ast.Pass())], []), child)
        statements = statements or mark.body
        statements.append(child)
    else:
        mark = _mark(child, "")
        expressions = expressions or mark.args
        expressions.append(cast(ast.expr, child))
    pending.append(_Place(child, _MAX_PIECE_DEPTH, expressions, statements))
    return mark


def _can_be_moved(node: ast.AST) -> bool:
    is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
    return isinstance(node, ast.stmt | ast.expr) and is_read and not isinstance(node, _STAYS_IN_PLACE)


def _mark(place: ast.AST, *texts: str) -> ast.Call:
    function = _at(place, ast.Name(OPAQUE, ast.Load()))
    return _at(place, ast.Call(function, [_at(place, ast.Constant(text)) for text in texts], []))


def _at(place: ast.AST, node: _Node) -> _Node:
    return ast.copy_location(node, place)


def opaque_tree(source: str) -> ast.Module:
    """A tree of one opaque statement, for a cell that is not parsed. The kernel finds any fault in it."""
    lines = source.encode(errors="replace").splitlines() or [b""]
    place = ast.Pass(lineno=1, col_offset=0, end_lineno=len(lines), end_col_offset=len(lines[-1]))
    return ast.Module([_at(place, ast.Expr(_mark(place, source)))], [])


def raise_recursion_limit() -> None:
    """Let Python recurse as far as analysis may.

    The limit is never lowered again, as another thread may be analysing.
    """
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))


@contextmanager
def recursion_guard() -> Iterator[None]:
    """Turn a RecursionError that no pass has made opaque code of into an error for the user."""
    try:
        yield
    except RecursionError:
        raise UnreadableNotebookError(
            "The notebook's definitions are nested too deeply to analyse. Move some to a module."
        ) from None
