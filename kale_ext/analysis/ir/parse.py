"""A cell's text as a Python syntax tree, with IPython's syntax translated by IPython."""

import ast
import logging
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass

from kale_ext.analysis.ir.deep_code import MAX_DEPTH, flattened, opaque_tree, raise_recursion_limit
from kale_ext.libraries.magics import with_lines_kept

logger = logging.getLogger(__name__)

FILENAME = "<cell>"
_MAGIC = re.compile(r"^[ \t]*+[%!?]|=[ \t]*+[%!]|\?$", re.MULTILINE)
_MAX_CHARACTERS = 2_000_000
"""A longer cell is not parsed, as its tree might fill the memory."""
_MAX_REREAD = 5_000_000
"""The most characters that IPython may go through. It reads the whole cell again for each magic."""


@dataclass(frozen=True, slots=True)
class Parsed:
    """A cell's syntax tree, with the Python text that it was parsed from."""

    tree: ast.Module
    python: str
    """The text that the tree's positions refer to. Its lines are numbered as the cell's are."""


def parse(source: str, compiles: bool = False) -> Parsed:
    """Parse a cell, which may use IPython's syntax. Raises SyntaxError, with a line of the cell.

    With `compiles`, it also raises those that parsing lets through, such as `return` outside a function. Code
    that is too deep or too large becomes opaque: see `deep_code.py`.
    """
    raise_recursion_limit()
    try:
        parsed = _parse(source) if len(source) <= _MAX_CHARACTERS else None
    except RecursionError:  # Whether the kernel can parse it depends on its recursion limit.
        parsed = None
    if not parsed:
        return Parsed(opaque_tree(source), source)
    if compiles:
        _check_compiles(parsed.tree)
    if len(parsed.python) > MAX_DEPTH:  # Most cells are too short to be worth the time.
        flattened(parsed.tree)
    return parsed


def _parse(source: str) -> Parsed | None:
    """None if the cell has so many magics that to translate them would take too long."""
    try:
        return Parsed(_tree(source), source)
    except SyntaxError:
        magics = 0 if source.lstrip().startswith("%%") else len(_MAGIC.findall(source))
    if magics * len(source) > _MAX_REREAD:
        return None
    python = _translate(source)
    return Parsed(_tree(python), python)


def _check_compiles(tree: ast.Module) -> None:
    for statement in tree.body:
        # IPython compiles a statement at a time, so `from __future__` may stand anywhere.
        if not isinstance(statement, ast.Assign | ast.Import | ast.Expr):
            module = ast.Module([statement], [])
            with suppress(RecursionError):
                compile(module, FILENAME, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


def _tree(python: str) -> ast.Module:
    try:
        return ast.parse(python, FILENAME)
    except ValueError as error:
        raise SyntaxError(str(error)) from None
    except MemoryError as error:  # The parser's stack is full, and its size is fixed.
        raise SyntaxError(
            str(error) or "MemoryError, as the code is too complex for Python's parser"
        ) from None


def _translate(source: str) -> str:
    """Turn magics and shell escapes into Python calls, keeping the line numbers."""
    # Importing IPython takes longer than analysing most notebooks, and most cells are plain Python.
    from IPython.core.inputtransformer2 import TransformerManager

    lines = source.splitlines()
    dropped = next((number for number, line in enumerate(lines) if line.strip()), 0)
    try:
        python: str = TransformerManager().transform_cell(source)
    except SyntaxError:
        raise
    except RuntimeError as error:  # IPython gives up at 500 magics.
        raise SyntaxError(str(error).rstrip(".")) from None
    except Exception as error:
        # Its tokenizer fails in many ways on broken code; Python's own error is clearer.
        logger.debug("IPython could not translate a cell: %s", type(error).__name__)
        return source
    return "\n" * dropped + with_lines_kept(source, python)


# Warnings about the user's code, such as a bad escape, are for the run to show.
warnings.filterwarnings("ignore", module=FILENAME)
