"""Writing values into the notebook's parameters cells. Nothing but the literals changes."""

import ast
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.analysis.parameters import assigned_by, declared_by, literal
from kale_ext.model.document import Cell, Document
from kale_ext.model.editing import Edit
from kale_ext.model.errors import UsageError


def parameter_edit(document: Document, values: Mapping[str, Any]) -> Edit:
    """The edit that makes `values` the parameters' defaults. They must have passed `check_overrides`."""
    found = [
        (cell, name, node) for cell in document.cells for name, node in _literals(cell) if name in values
    ]
    own = [(cell, name, node) for cell, name, node in found if cell.id not in document.places]
    for cell, name, _ in found:
        if not any(name == other for _, other, _ in own):
            raise UsageError(
                f"'{name}' is a parameter of {document.places[cell.id].notebook}. Set it there to "
                f"{literal(values[name])}, or make it a parameter of this notebook too."
            )
    sources: dict[str, str] = {}
    for cell, name, node in reversed(own):  # From the end, so that the earlier positions still hold
        if repr(ast.literal_eval(node)) != repr(values[name]):
            sources[cell.id] = _replaced(sources.get(cell.id, cell.source), cell, name, node, values[name])
    return Edit(f"Set {', '.join(values)}", sources=sources)


def _literals(cell: Cell) -> Iterator[tuple[str, ast.expr]]:
    """Each parameter that a cell declares, with its default's node."""
    if cell.role == "parameters":
        for statement in lower_cell(cell.source).nodes:
            if declared_by(statement, cell.id):
                yield from assigned_by(statement)


def _replaced(source: str, cell: Cell, name: str, node: ast.expr, value: Any) -> str:
    """`source` with the literal at `node` replaced by `value`.

    It works in bytes, as the tree's columns do.
    """
    written = cell.source.encode().splitlines()
    parsed = lower_cell(cell.source).parsed.python.encode().splitlines()

    def position(line: int, column: int) -> tuple[int, int]:
        # IPython drops an indent or a prompt that all lines share.
        if line > len(written) or not written[line - 1].endswith(parsed[line - 1]):
            raise UsageError(f"The line that sets '{name}' is not plain Python. Set it by hand.")
        return line - 1, column + len(written[line - 1]) - len(parsed[line - 1])

    first, start = position(node.lineno, node.col_offset)
    last, end = position(node.end_lineno or node.lineno, node.end_col_offset or 0)
    lines = source.encode().splitlines(keepends=True)
    text = _spelt(name, value, double_quotes=lines[first][start:].startswith(b'"'))
    lines[first : last + 1] = [lines[first][:start] + text.encode() + lines[last][end:]]
    return b"".join(lines).decode()


def _spelt(name: str, value: Any, *, double_quotes: bool) -> str:
    """A literal that reads back as `value`. A string keeps the old literal's `double_quotes`."""
    quoted = [json.dumps(value, ensure_ascii=False)] if double_quotes and isinstance(value, str) else []
    for text in (*quoted, repr(value), literal(value)):
        with suppress(ValueError, SyntaxError):
            if ast.literal_eval(text) == value:
                return text
    raise UsageError(f"{value!r} has no literal, so '{name}' would no longer be a parameter.")
