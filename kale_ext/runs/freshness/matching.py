"""Finds which of a run's parts and cells those of the edited notebook are."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from kale_ext.analysis.ir.cell import digest, lower_cell
from kale_ext.model.document import Document
from kale_ext.model.plan import Part, ReplayableStatement
from kale_ext.runs.cache.renames import Features, pair_up
from kale_ext.runs.freshness.recorded_run import RecordedRun


def code_of_spans(part: Part) -> str:
    """Stands in for `Part.code`, which release 0.1 did not record."""
    return digest(*(lower_cell(span.source).code_digest for span in part.code_spans if span.has_code))


def matched_parts(
    now: Sequence[Part], then: Sequence[Part], code_of: Callable[[Part], str]
) -> dict[str, Part]:
    """By a part's id, the part of the run that the cache would take it for."""

    def features(part: Part) -> Features:
        return Features.of(part)._replace(code=code_of(part))

    earlier = {part.id: part for part in then}
    pairs = pair_up([features(part) for part in now], {part.id: features(part) for part in then})
    return {new: earlier[old] for new, old in pairs.items()}


def matched_cells(document: Document, run: RecordedRun) -> dict[str, str]:
    """By a cell's id, the id that it had in the run.

    A cell gets a new id when it is cut and pasted. In a notebook of format 4.4 or older, all cells do each
    time that it is opened. Such a cell is known by its text, or else by its place.
    """
    texts: Mapping[str, str] = run.snapshot.cells
    known = {*texts, *run.record.cells}
    matched = {cell.id: cell.id for cell in document.cells if cell.id in known}
    by_text: dict[str, list[str]] = {}
    for old, text in texts.items():
        if old not in matched:
            by_text.setdefault(text, []).append(old)
    for cell in document.cells:
        if cell.id not in matched and cell.role != "skip" and by_text.get(cell.source):
            matched[cell.id] = by_text[cell.source].pop(0)
    own, taken = [cell.id for cell in document.cells if not cell.scope], set(matched.values())
    if len(own) == len(run.record.cells):
        places = zip(own, run.record.cells, strict=True)
        matched |= {new: old for new, old in places if new not in matched and old not in taken}
    return matched


def with_imports_split(
    then: Sequence[ReplayableStatement], now: Sequence[ReplayableStatement]
) -> Iterator[ReplayableStatement]:
    """Release 0.1's statements, with those that are unchanged in today's form: `import a, b` is two."""
    forms: dict[str, dict[str, ReplayableStatement]] = {}
    for each in now:
        if not each.is_parameter:
            forms.setdefault(each.split_from or each.code, {}).setdefault(each.code, each)
    for old in then:
        same = forms.get(old.code) if not old.is_parameter and not old.id.endswith(")") else None
        for new in same.values() if same else (old,):
            yield replace(new, position=old.position, span=replace(new.span, cell=old.span.cell))
