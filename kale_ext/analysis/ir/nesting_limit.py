"""How deeply code may be nested, and room for the analysis to recurse that far."""

import ast
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from kale_ext.model.errors import UnreadableNotebookError

DEEPEST = 500
"""Each `elif`, and each further term of a sum, is a level."""
TOO_DEEP = f"the code is nested too deeply (the limit is {DEEPEST} levels)"
_MAX_BITS = 14_000
"""Python will not write a longer number as text."""
_FRAMES = 10 * DEEPEST


def check_depth(tree: ast.AST) -> None:
    level = [tree]
    for _ in range(DEEPEST):
        for node in level:
            if isinstance(node, ast.Constant) and type(node.value) is int:  # noqa: SIM102
                if node.value.bit_length() > _MAX_BITS:
                    raise SyntaxError("the number has over 4,200 digits", (None, node.lineno, 0, None))
        if not (level := [child for node in level for child in ast.iter_child_nodes(node)]):
            return
    raise SyntaxError(TOO_DEEP, (None, max(getattr(node, "lineno", 1) for node in level), 0, None))


def make_room() -> None:
    """Never lowered again, as another thread may be analysing."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES))


@contextmanager
def refusing_depth() -> Iterator[None]:
    """For depth that no one cell shows, as in thousands of functions of which each calls the next."""
    try:
        yield
    except RecursionError:
        raise UnreadableNotebookError(
            "The notebook's definitions are nested too deeply to analyse. Move some to a module."
        ) from None
