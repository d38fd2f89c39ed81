"""Gives a cached function the lines that it has now, after comments or layout in its cell have changed.

The cell is compiled again, and the function takes the new code only if that has the very same instructions.
"""

import __future__

import ast
import warnings
from collections.abc import Iterator
from functools import cache
from types import CodeType

from IPython.core.inputtransformer2 import TransformerManager

from kale_ext.libraries.magics import with_lines_kept
from kale_ext.model.plan import CodeSpan
from kale_ext.worker.cell_filenames import cell_filename

MOVED_CODE: dict[str, tuple[CodeSpan, ...]] = {}
"""`Task.moved_code` of the tasks so far."""

_FIELDS = (
    "co_qualname co_code co_names co_varnames co_freevars co_cellvars co_flags co_argcount "
    "co_posonlyargcount co_kwonlyargcount co_exceptiontable"
)


def present_form_of(code: CodeType) -> tuple[CodeType, CodeSpan] | None:
    """The same code as its cell has it now, with the span that it is in. None if it has not moved."""
    flags = code.co_flags & __future__.annotations.compiler_flag
    same = [
        (candidate, span)
        for span in MOVED_CODE.get(code.co_filename, ())
        for candidate in _compiled(span, flags)
        if candidate.co_qualname == code.co_qualname and _behaviour(candidate) == _behaviour(code)
    ]
    return min(same, key=lambda found: abs(found[0].co_firstlineno - code.co_firstlineno), default=None)


@cache
def _compiled(span: CodeSpan, flags: int) -> list[CodeType]:
    """All the code objects of a span, compiled a statement at a time as IPython does."""
    dropped = next((number for number, line in enumerate(span.source.splitlines()) if line.strip()), 0)
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        python = with_lines_kept(span.source, TransformerManager().transform_cell(span.source))
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse("\n" * (span.line - 1 + dropped) + python).body
            statements = [
                compile(ast.Module([each], []), cell_filename(span), "exec", flags, dont_inherit=True)
                for each in body
            ]
    except (SyntaxError, RecursionError):  # It needs a transformer of the notebook's own, or is too deep.
        return []
    return [code for statement in statements for code in _nested_in(statement)]


def _nested_in(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield constant
            yield from _nested_in(constant)


def _behaviour(code: CodeType) -> list[object]:
    """All of a code object but its file and its positions. Constants go by `repr`, as 1 equals 1.0."""
    constants = [_behaviour(each) if type(each) is CodeType else repr(each) for each in code.co_consts]
    return [constants, *(getattr(code, name) for name in _FIELDS.split())]
