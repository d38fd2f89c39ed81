"""Warns where one notebook's name hides another's.

Included notebooks share one namespace here. In Kale each has its own, so a value may differ.
"""

import ast
from collections.abc import Iterator, Sequence

from kale_ext.analysis.checks import names_bound_by
from kale_ext.analysis.dataflow.usage import PartUsage
from kale_ext.analysis.includes.order import free_names_within
from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.analysis.parameters import assigned_by
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.document import SHARED_ROLES, Cell, Document, is_within


def shadowed_names(document: Document, parts: Sequence[PartUsage]) -> Iterator[Diagnostic]:
    """A diagnostic for each read that gets another notebook's value in place of the one it may have meant."""
    starting: dict[str, list[PartUsage]] = {}
    for part in parts:
        starting.setdefault(part.code_spans[0].cell if part.code_spans else "", []).append(part)
    running = [cell for cell in document.cells if cell.role != "skip"]
    shared = {
        (cell.scope, name): cell
        for cell in running
        if cell.role in SHARED_ROLES
        for name in names_bound_by(cell.source)
    }
    binders: dict[str, list[Cell]] = {}
    told: set[tuple[str, str, str]] = set()
    for cell in running:
        bound = names_bound_by(cell.source)
        for name in sorted(n for part in starting.get(cell.id, ()) for n in part.reads if n in binders):
            provider = binders[name][-1]
            if provider.scope == cell.scope or (name, provider.id, cell.scope) in told:
                continue
            if cell.role in SHARED_ROLES and name in bound:  # It may well read what it has just bound.
                continue
            others = (*_replaced(binders[name], cell.scope), shared.get((cell.scope, name)))
            if hidden := next((c for c in others if c and not _are_alike(document, name, provider, c)), None):
                told.add((name, provider.id, cell.scope))
                yield _diagnostic(document, name, cell, provider, hidden)
        for name in filter(str.isidentifier, bound):
            binders.setdefault(name, []).append(cell)


def _replaced(binders: list[Cell], reader: str) -> list[Cell]:
    """The cells whose value an included notebook has replaced, as seen from the scope `reader`."""
    provider = binders[-1].scope
    last = {cell.scope: cell for cell in binders if not is_within(cell.scope, provider)}
    return [] if is_within(reader, provider) else sorted(last.values(), key=lambda cell: cell.scope != reader)


def _are_alike(document: Document, name: str, provider: Cell, hidden: Cell) -> bool:
    """Whether two cells are sure to give the name the same value."""
    if name in provider.inherited and hidden.role == "parameters":
        return True
    first, second = (document.places.get(cell.id) for cell in (provider, hidden))
    if first and second and (first.notebook, first.cell) == (second.notebook, second.cell):
        return True  # One notebook, referred to twice
    definition = _definition(provider, name)
    return definition is not None and definition == _definition(hidden, name)


def _definition(cell: Cell, name: str) -> str | None:
    """How the cell imports or defines a name, or sets it to a constant. None if a run must tell."""
    found = None
    for statement in lower_cell(cell.source).nodes:
        value = dict(assigned_by(statement)).get(name)
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for alias in statement.names:
                if (alias.asname or alias.name.partition(".")[0]) == name:
                    is_package = isinstance(statement, ast.Import) and not alias.asname
                    found = f"{getattr(statement, 'module', '')} {name if is_package else alias.name}"
        elif getattr(statement, "name", None) == name:
            found = ast.dump(statement)
        elif value and (cell.role in SHARED_ROLES or isinstance(value, ast.Constant)):
            found = ast.dump(value)
        elif name in names_bound_by(ast.unparse(statement)):
            found = ast.dump(statement) if cell.role in SHARED_ROLES else None
    return found


def _diagnostic(document: Document, name: str, reader: Cell, provider: Cell, hidden: Cell) -> Diagnostic:
    def title(cell: Cell) -> str:
        if cell.scope == reader.scope:
            return "this notebook"
        return f"'{cell.scope}'" if cell.scope else "the notebook that is run"

    lines = enumerate(reader.source.splitlines(), 1)
    line = next((number for number, text in lines if name in text), 1)
    message = f"'{name}' here is the one that {title(provider)} assigns, not that of {title(hidden)}."
    remedy = "Referenced notebooks share one namespace. To keep the two apart, rename one."
    # `rows = clean(rows)` is most likely meant to be passed on.
    refined = provider.scope and name in free_names_within(document, provider.scope)
    return Diagnostic("shadowed-name", "note" if refined else "warning", message, remedy, reader.id, line)
