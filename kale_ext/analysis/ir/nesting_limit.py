"""The limit on how deeply code may be nested, and the recursion limit that analysis needs for it."""

import ast
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from kale_ext.model.errors import UnreadableNotebookError

MAX_DEPTH = 500
"""The most levels that a syntax tree may have. Each `elif`, and each further term of a sum, is a level."""
TOO_DEEP = f"the code is nested too deeply (the limit is {MAX_DEPTH} levels)"
_MAX_BITS = 14_000
"""The most bits in an integer literal: Python will not write a longer number as text."""
_RECURSION_LIMIT = 10 * MAX_DEPTH


def check_depth(tree: ast.AST) -> None:
    """Raise SyntaxError if the tree is nested too deeply, or holds too long a number."""
    level = [tree]
    for _ in range(MAX_DEPTH):
        for node in level:
            if isinstance(node, ast.Constant) and type(node.value) is int:  # noqa: SIM102
                if node.value.bit_length() > _MAX_BITS:
                    raise SyntaxError("the number has over 4,200 digits", (None, node.lineno, 0, None))
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return
    raise SyntaxError(TOO_DEEP, (None, max(getattr(node, "lineno", 1) for node in level), 0, None))


def raise_recursion_limit() -> None:
    """Let Python recurse as far as analysis may.

    The limit is never lowered again, as another thread may be analysing.
    """
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))


@contextmanager
def recursion_guard() -> Iterator[None]:
    """Turn a RecursionError into an error for the user.

    This catches depth that no one cell shows, as in thousands of functions of which each calls the next.
    """
    try:
        yield
    except RecursionError:
        raise UnreadableNotebookError(
            "The notebook's definitions are nested too deeply to analyse. Move some to a module."
        ) from None
