"""Puts references in running order. Kale lets one stand above the one whose variables it takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby

from kale_ext.analysis.checks import names_bound_by
from kale_ext.analysis.walker import Walker
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.document import SHARED_ROLES, Cell, Document, is_within


@dataclass(frozen=True, slots=True, eq=False)
class _Block:
    """Cells that move as one: a notebook's own cell, or a reference's cell after all that it includes."""

    cells: tuple[Cell, ...]
    reference: str | None = None

    @property
    def binds(self) -> set[str]:
        return {name for cell in self.cells if cell.role != "skip" for name in names_bound_by(cell.source)}


def in_running_order(document: Document) -> Document:
    """The document with each reference after those that it takes variables from, and a note for each move."""
    names = {reference.cell: reference.name for reference in document.references if not reference.broken}
    notes: list[Diagnostic] = []
    cells = tuple(_ordered(document.cells, "", set(), names, notes))
    return replace(document, cells=cells, diagnostics=(*document.diagnostics, *notes))


def _ordered(
    cells: Sequence[Cell], scope: str, above: set[str], names: dict[str, str], notes: list[Diagnostic]
) -> Iterator[Cell]:
    """The cells of one notebook, and of all that it includes, in running order.

    `above` are the names bound so far, and `names` are the references' names by cell id.
    """
    bound = set(above)
    # No reference moves past a step of the notebook itself.
    for _, run in groupby(_blocks(cells, scope, names), lambda b: not b.reference and b.cells[0].step):
        left = list(run)
        while left:
            block = next((block for block in left if not _awaited(block, left, bound)), left[0])
            if block is not left[0] and block.reference:
                notes.extend(_notes(block, left, bound))
            left.remove(block)
            if block.reference:
                yield from _ordered(block.cells[:-1], block.reference, bound, names, notes)
            yield block.cells[-1]
            bound |= block.binds


def _blocks(cells: Sequence[Cell], scope: str, names: dict[str, str]) -> Iterator[_Block]:
    start = 0
    for end, cell in enumerate(cells, 1):
        if cell.scope == scope:
            yield _Block(tuple(cells[start:end]), names.get(cell.id))
            start = end


def _awaited(block: _Block, others: list[_Block], bound: set[str]) -> set[str]:
    """The names that only a reference that has not run yet can give to this one."""
    providers = [other for other in others if other.reference and other is not block]
    if not block.reference or not providers:
        return set()
    lacking = free_names(block.cells) - bound
    if not lacking:
        return set()
    return {name for other in providers for name in lacking & (other.binds - free_names(other.cells))}


def _notes(moved: _Block, left: list[_Block], bound: set[str]) -> Iterator[Diagnostic]:
    for passed in left[: left.index(moved)]:
        if taken := _awaited(passed, [moved], bound):
            message = (
                f"'{passed.reference}' takes '{min(taken)}' from '{moved.reference}', which stands below "
                "it. The pipeline runs that one first."
            )
            remedy = f"Move this cell below that of '{moved.reference}'."
            yield Diagnostic("defined-below", "note", message, remedy, passed.cells[-1].id, 1)


def free_names_within(document: Document, scope: str) -> frozenset[str]:
    """The names that the included notebook `scope` reads and must get from elsewhere."""
    return free_names(tuple(cell for cell in document.cells if is_within(cell.scope, scope)))


@lru_cache(maxsize=256)  # They stay the same while the user types in the notebook that refers to them.
def free_names(cells: tuple[Cell, ...]) -> frozenset[str]:
    """The names that these cells read and must get from elsewhere."""
    undefined = Walker().walk(Document(cells), cells).state.undefined
    shared = {name for cell in cells if cell.role in SHARED_ROLES for name in names_bound_by(cell.source)}
    return frozenset(found.subject for found in undefined if found.part.kind != "metrics") - shared
