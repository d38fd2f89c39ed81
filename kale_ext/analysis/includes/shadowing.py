"""The notebooks share one namespace. In Kale each has its own, so say where that may change a value."""

import ast
from collections.abc import Iterator, Sequence

from kale_ext.analysis.checks import names_bound_by
from kale_ext.analysis.dataflow.usage import Usage
from kale_ext.analysis.includes.order import needs_within
from kale_ext.analysis.includes.parameters import assigned_by
from kale_ext.analysis.ir.cell import facts_of
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.document import SHARED_ROLES, Cell, Document, is_within


def shadowed_names(document: Document, parts: Sequence[Usage]) -> Iterator[Diagnostic]:
    starting: dict[str, list[Usage]] = {}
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
            giver = binders[name][-1]
            if giver.scope == cell.scope or (name, giver.id, cell.scope) in told:
                continue
            if cell.role in SHARED_ROLES and name in bound:  # It may well read what it has just bound.
                continue
            others = (*_replaced(binders[name], cell.scope), shared.get((cell.scope, name)))
            if hidden := next((c for c in others if c and not _are_alike(document, name, giver, c)), None):
                told.add((name, giver.id, cell.scope))
                yield _diagnostic(document, name, cell, giver, hidden)
        for name in filter(str.isidentifier, bound):
            binders.setdefault(name, []).append(cell)


def _replaced(binders: list[Cell], reader: str) -> list[Cell]:
    """What a referenced notebook has put its own value in the place of, as seen from outside it."""
    giver = binders[-1].scope
    last = {cell.scope: cell for cell in binders if not is_within(cell.scope, giver)}
    return [] if is_within(reader, giver) else sorted(last.values(), key=lambda cell: cell.scope != reader)


def _are_alike(document: Document, name: str, giver: Cell, hidden: Cell) -> bool:
    if name in giver.inherited and hidden.role == "parameters":
        return True
    first, second = (document.places.get(cell.id) for cell in (giver, hidden))
    if first and second and (first.notebook, first.cell) == (second.notebook, second.cell):
        return True  # One notebook, referred to twice
    definition = _definition(giver, name)
    return definition is not None and definition == _definition(hidden, name)


def _definition(cell: Cell, name: str) -> str | None:
    """How the cell imports or defines a name, or sets it to a constant. None if a run must tell."""
    facts, found = facts_of(cell.source), None
    for statement in () if facts.error else facts.parsed.tree.body:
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


def _diagnostic(document: Document, name: str, reader: Cell, giver: Cell, hidden: Cell) -> Diagnostic:
    def title(cell: Cell) -> str:
        if cell.scope == reader.scope:
            return "this notebook"
        return f"'{cell.scope}'" if cell.scope else "the notebook that is run"

    lines = enumerate(reader.source.splitlines(), 1)
    line = next((number for number, text in lines if name in text), 1)
    message = f"'{name}' here is the one that {title(giver)} assigns, not that of {title(hidden)}."
    remedy = "Referenced notebooks share one namespace. To keep the two apart, rename one."
    # `rows = clean(rows)` is most likely meant to be passed on.
    refined = giver.scope and name in needs_within(document, giver.scope)
    return Diagnostic("shadowed-name", "note" if refined else "warning", message, remedy, reader.id, line)
