"""Writing values into the notebook's parameters cells. Nothing but the defaults changes."""

import ast
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.analysis.parameter_conversion import like
from kale_ext.analysis.parameter_types import LITERAL_TYPES, TEXT_TYPES
from kale_ext.analysis.parameters import assigned_by, literal, shown_value
from kale_ext.model.document import Cell, Document
from kale_ext.model.editing import Edit
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Parameter, Plan


def parameter_edit(document: Document, plan: Plan, values: Mapping[str, Any]) -> Edit:
    """The edit that makes `values` the parameters' defaults. They must have passed `check_overrides`."""
    found = [
        (cell, name, node) for cell in document.cells for name, node in _defaults(cell) if name in values
    ]
    own = [(cell, name, node) for cell, name, node in found if cell.id not in document.places]
    for cell, name, _ in found:
        if not any(name == other for _, other, _ in own):
            raise UsageError(
                f"'{name}' is a parameter of {document.places[cell.id].notebook}. Set it there to "
                f"{literal(values[name])}, or make it a parameter of this notebook too."
            )
    parameters = {each.name: each for each in plan.parameters}
    repeated = Counter(name for _, name, _ in own)
    sources: dict[str, str] = {}
    for cell, name, node in reversed(own):  # From the end, so that the earlier positions still hold
        parameter, value = parameters[name], values[name]
        if parameter.computed or repr(parameter.default) != repr(value) or repeated[name] > 1:
            sources[cell.id] = _replaced(sources.get(cell.id, cell.source), cell, parameter, node, value)
    return Edit(f"Set {', '.join(values)}", sources=sources)


def _defaults(cell: Cell) -> Iterator[tuple[str, ast.expr]]:
    """Each parameter that a cell declares, with its default's node."""
    if cell.role == "parameters":
        for statement in lower_cell(cell.source).nodes:
            for name, node in assigned_by(statement):
                if not any(isinstance(each, ast.Name) and each.id == name for each in ast.walk(node)):
                    yield name, node


def _replaced(source: str, cell: Cell, parameter: Parameter, node: ast.expr, value: Any) -> str:
    """`source` with the default at `node` replaced by `value`.

    It works in bytes, as the tree's columns do.
    """
    name = parameter.name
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
    if value is not None and parameter.type not in LITERAL_TYPES:
        text = _call(parameter, node, value)
    elif parameter.computed and isinstance(value, list | tuple | dict):  # Its items may be dates.
        raise _by_hand(parameter, value)
    else:
        text = _spelt(name, value, double_quotes=lines[first][start:].startswith(b'"'))
    lines[first : last + 1] = [lines[first][:start] + text.encode() + lines[last][end:]]
    return b"".join(lines).decode()


def _call(parameter: Parameter, node: ast.expr, text: Any) -> str:
    """A call like the constant default at `node`, such as `dt.date(2025, 1, 1)`, for the value of `text`."""
    if parameter.computed or not isinstance(node, ast.Call) or parameter.type not in TEXT_TYPES:
        raise _by_hand(parameter, text)
    function, value = ast.unparse(node.func), like(TEXT_TYPES[parameter.type].example, text)
    if parameter.type in ("Path", "Decimal") or function.endswith(".fromisoformat"):
        return f"{function}({_spelt(parameter.name, text, double_quotes=True)})"
    if getattr(value, "tzinfo", None):
        raise _by_hand(parameter, text)
    return f"{function}({repr(value).partition('(')[2]}"


def _by_hand(parameter: Parameter, value: Any) -> UsageError:
    shown = shown_value(parameter, value)
    return UsageError(f"The default of '{parameter.name}' cannot be rewritten. Set it to {shown!r} by hand.")


def _spelt(name: str, value: Any, *, double_quotes: bool) -> str:
    """A literal that reads back as `value`. A string keeps the old literal's `double_quotes`."""
    quoted = [json.dumps(value, ensure_ascii=False)] if double_quotes and isinstance(value, str) else []
    for text in (*quoted, repr(value), literal(value)):
        with suppress(ValueError, SyntaxError):
            if ast.literal_eval(text) == value:
                return text
    raise UsageError(f"{value!r} has no literal, so '{name}' would no longer be a parameter.")
