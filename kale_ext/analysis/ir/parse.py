"""A cell's text as a Python syntax tree, with IPython's syntax translated by IPython."""

import ast
import logging
import re
import warnings
from dataclasses import dataclass

from kale_ext.analysis.ir.nesting_limit import TOO_DEEP
from kale_ext.libraries.magics import with_lines_kept

logger = logging.getLogger(__name__)

FILENAME = "<cell>"
_MAGIC = re.compile(r"^[ \t]*+[%!?]|=[ \t]*+[%!]|\?$", re.MULTILINE)
# IPython reads the whole cell again for each magic, and gives up at 500.
_MAX_MAGICS = 500
_MAX_REREAD = 5_000_000


@dataclass(frozen=True, slots=True)
class Parsed:
    """A cell's syntax tree, with the Python text that it was parsed from."""

    tree: ast.Module
    python: str
    """The text that the tree's positions refer to. Its lines are numbered as the cell's are."""


def parse(source: str) -> Parsed:
    """Parse a cell, which may use IPython's syntax. Raises SyntaxError, with a line of the cell."""
    try:
        return Parsed(_tree(source), source)
    except SyntaxError:
        python = _translate(source)
    return Parsed(_tree(python), python)


def check_compiles(parsed: Parsed) -> None:
    """Raises the syntax errors that parsing lets through, such as `return` outside a function."""
    for statement in parsed.tree.body:
        # IPython compiles a statement at a time, so `from __future__` may stand anywhere.
        if not isinstance(statement, ast.Assign | ast.Import | ast.Expr):
            module = ast.Module([statement], [])
            compile(module, FILENAME, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


def _tree(python: str) -> ast.Module:
    try:
        return ast.parse(python, FILENAME)
    except ValueError as error:
        raise SyntaxError(str(error)) from None
    except (RecursionError, MemoryError):  # The parser says either when its stack is full.
        raise SyntaxError(f"{TOO_DEEP}, or is too large for the memory") from None


def _translate(source: str) -> str:
    """Turn magics and shell escapes into Python calls, keeping the line numbers."""
    magics = 0 if source.lstrip().startswith("%%") else len(_MAGIC.findall(source))
    if magics >= _MAX_MAGICS or magics * len(source) > _MAX_REREAD:
        raise SyntaxError(f"{magics:,} magics are too many for a cell of this length, so divide it")
    # Importing IPython takes longer than analysing most notebooks, and most cells are plain Python.
    from IPython.core.inputtransformer2 import TransformerManager

    lines = source.splitlines()
    dropped = next((number for number, line in enumerate(lines) if line.strip()), 0)
    try:
        python: str = TransformerManager().transform_cell(source)
    except SyntaxError:
        raise
    except Exception as error:
        # Its tokenizer fails in many ways on broken code; Python's own error is clearer.
        logger.debug("IPython could not translate a cell: %s", type(error).__name__)
        return source
    return "\n" * dropped + with_lines_kept(source, python)


# Warnings about the user's code, such as a bad escape, are for the run to show.
warnings.filterwarnings("ignore", module=FILENAME)
