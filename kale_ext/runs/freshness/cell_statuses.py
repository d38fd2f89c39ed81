"""How far each cell got in a run. The record has only the status of each step."""

from collections import Counter
from contextlib import suppress

from kale_ext.model.plan import Part
from kale_ext.model.run import StepRecord, StepStatus
from kale_ext.runs.freshness.recorded_run import RecordedRun
from kale_ext.store.attempt import read_marks
from kale_ext.util.json_codec import READ_ERRORS

_RANKED: tuple[StepStatus, ...] = (
    "failed",
    "cancelled",
    "running",
    "succeeded",
    "cached",
    "waiting",
    "skipped",
)
"""A shared cell with several statements has the first of these that any of them has."""
_REACHED: tuple[StepStatus, ...] = ("succeeded", "cached", "waiting")
"""A replayable statement has the first of these that any part below it has."""


def cell_statuses(run: RecordedRun) -> dict[str, StepStatus]:
    """The status of each cell that has code, by its id in the run. Empty if the run has no details."""
    parts = [part for part in run.snapshot.parts if part.step in run.steps]
    counts = Counter(part.step for part in parts)
    found: dict[str, set[StepStatus]] = {}
    reached: dict[StepStatus, int] = {}
    """The position of the last part with each status. One that has begun counts as succeeded."""
    broken = None
    """The position of the replayable statement that failed."""
    for part in parts:
        step = run.steps[part.step]
        status = step.status if counts[part.step] == 1 else _status_of_part(run, part, step)
        cells = list(dict.fromkeys(span.cell for span in part.code_spans if span.has_code))
        statuses = dict.fromkeys(cells, status)
        has_begun = status in ("running", "failed", "cancelled") and run.attempt(part)
        if has_begun and (current := _last_cell_begun(run, part, cells)):
            index, rest = cells.index(current), _status_after(status)
            statuses |= dict.fromkeys(cells[:index], "succeeded")
            statuses |= dict.fromkeys(cells[index + 1 :], rest)
        elif has_begun:
            failed = run.failed_replayable(step) if status == "failed" else None
            if failed and broken is None:
                broken = failed.position
            statuses |= dict.fromkeys(cells if failed else cells[1:], _status_after(status))
        for cell, own in statuses.items():
            found.setdefault(cell, set()).add(own)
        reached["succeeded" if has_begun else status] = part.position
    # A replayable statement runs when a part below it does.
    for statement in run.snapshot.replayables:
        below = (each for each in _REACHED if reached.get(each, -1) > statement.position)
        status = next(below, "skipped")
        if broken is not None and statement.position >= broken:
            status = "failed" if statement.position == broken else "skipped"
        found.setdefault(statement.span.cell, set()).add(status)
    return {cell: _status_of_cell(each) for cell, each in found.items()}


def _status_of_part(run: RecordedRun, part: Part, step: StepRecord) -> StepStatus:
    """The status of one of several parts that share a record."""
    if not run.attempt(part):
        if not step.logs:
            return step.status
        return "waiting" if step.status == "running" else "skipped"
    if step.status in ("succeeded", "cached"):
        return step.status
    if manifest := run.manifest(part):
        return "failed" if manifest.failure else "succeeded"
    if run.record.status == "running":
        return "running"
    return "failed" if step.status == "failed" else "cancelled"


def _status_after(status: StepStatus) -> StepStatus:
    """The status of the cells below the one that has this status, in the same part."""
    return "waiting" if status == "running" else "skipped"


def _last_cell_begun(run: RecordedRun, part: Part, cells: list[str]) -> str | None:
    """The cell that a part is in, or was in when it stopped. A failure names the innermost frame instead."""
    attempt, last = run.attempt(part), None
    with suppress(*READ_ERRORS):
        for mark in read_marks(attempt.profile_file) if attempt else ():
            if "at" in mark and isinstance(mark["at"][0], int) and mark["cell"] in cells:
                last = mark["cell"]
    return last


def _status_of_cell(statuses: set[StepStatus]) -> StepStatus:
    if "waiting" in statuses and statuses.isdisjoint(("failed", "cancelled", "running")):
        return "waiting"
    return next(status for status in _RANKED if status in statuses)
