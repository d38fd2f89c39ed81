"""Gives each parameter of an included notebook the value that the outermost notebook has for it.

That value is written into the inner notebook's cell, so that a kernel can run the same cells.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.analysis.parameters import assigned_by, declared_by
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.document import Cell, Document, is_within


@dataclass(frozen=True, slots=True, eq=False)
class _Assignment:
    name: str
    cell: Cell
    value: ast.expr
    type: str | None
    """The parameter's type, or None if the value is computed."""


def with_parameters_inherited(document: Document) -> Document:
    """The document with outer notebooks' values written into the included parameters cells.

    If included notebooks side by side give one parameter different defaults, each keeps its own, and a run
    cannot set it.
    """
    by_name: dict[str, list[_Assignment]] = {}
    for cell in document.cells:
        for found in _assignments(cell):
            by_name.setdefault(found.name, []).append(found)
    values: dict[str, list[tuple[ast.expr, str]]] = {}
    inherited: dict[str, set[str]] = {}
    fixed: dict[str, set[str]] = {}
    notes = []
    for name, assignments in by_name.items():
        last = {found.cell.scope: found for found in assignments}
        leaders = {
            scope: last[min((outer for outer in last if is_within(scope, outer)), key=len)] for scope in last
        }
        rivals = [leader for leader in dict.fromkeys(leaders.values()) if leader.type]
        clash = len({(rival.type, ast.dump(rival.value)) for rival in rivals}) > 1
        if clash:
            notes.append(_clash_note(rivals))
        for found in assignments:
            leader = leaders[found.cell.scope]
            if leader.cell.scope != found.cell.scope:
                text = ast.unparse(leader.value) if leader.type else name
                values.setdefault(found.cell.id, []).append((found.value, text))
                inherited.setdefault(found.cell.id, set()).add(name)
            # A computed default gives way to the others, as one override cannot have the types of all.
            if clash or (not leader.type and len({ast.dump(each.value) for each in leaders.values()}) > 1):
                fixed.setdefault(found.cell.id, set()).add(name)
    cells = (
        replace(
            cell,
            source=_rewritten(cell.source, values[cell.id]) if cell.id in values else cell.source,
            inherited=frozenset(inherited.get(cell.id, ())),
            fixed=frozenset(fixed.get(cell.id, ())),
        )
        if cell.role == "parameters"
        else cell
        for cell in document.cells
    )
    return replace(document, cells=tuple(cells), diagnostics=(*document.diagnostics, *notes))


def _assignments(cell: Cell) -> Iterator[_Assignment]:
    if cell.role != "parameters":
        return
    for statement in lower_cell(cell.source).nodes:
        types = {parameter.name: parameter.type for parameter in declared_by(statement, cell.id)}
        for name, value in assigned_by(statement):
            yield _Assignment(name, cell, value, types.get(name))


def _rewritten(source: str, values: list[tuple[ast.expr, str]]) -> str:
    """`source` with each node replaced by its text. Every line keeps its number."""
    lines = lower_cell(source).parsed.python.encode().splitlines(keepends=True)
    for node, text in sorted(values, key=lambda pair: (pair[0].lineno, pair[0].col_offset), reverse=True):
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        padded = "(" + text + "\n" * (last - first) + ")" if last > first else text
        joined = lines[first][: node.col_offset] + padded.encode() + lines[last][node.end_col_offset :]
        lines[first : last + 1] = joined.splitlines(keepends=True)
    return b"".join(lines).decode()


def _clash_note(rivals: list[_Assignment]) -> Diagnostic:
    last = rivals[-1]
    listed = " and ".join(f"'{rival.cell.scope}'" for rival in rivals)
    message = (
        f"{listed} give the parameter '{last.name}' different defaults. Each keeps its own, "
        "and a run cannot set it."
    )
    remedy = f"To set them together, make '{last.name}' a parameter of the notebook that is run."
    return Diagnostic("parameter-clash", "note", message, remedy, last.cell.id, last.value.lineno)
