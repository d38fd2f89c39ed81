"""Times by statement, rolled up to cells, steps and the run."""

from collections.abc import Iterable
from dataclasses import astuple, replace
from datetime import datetime

from kale_ext.model.report import CellProfile, Flow, Phases, Statement, StepProfile, Stretch
from kale_ext.model.run import StepRecord
from kale_ext.reports.run_reader import PartRun, PastRun
from kale_ext.store.timings import Timing

_DIGITS = 6


def timed_statements(past: PastRun, flows: list[Flow]) -> list[Statement]:
    """Those that ran, in notebook order."""
    slowest = _slowest_repeats(past)
    statements = []
    for flow in flows:
        own = past.parts.get(flow.owner)
        if own and flow.at in own.timings.statements:
            statements.append(_timed(flow.statement, own.timings.statements[flow.at], own))
        elif flow.at in slowest:
            statements.append(_timed(flow.statement, *slowest[flow.at]))
        elif flow.statement.repeated or (own and own.handed_over and own.handed_over.ran):
            statements.append(replace(flow.statement))  # Too quick to time, or cached without times
    most = max((statement.seconds for statement in statements), default=0.0)
    for statement in statements:
        statement.weight = statement.seconds / most if most else 0.0
    return statements


def _slowest_repeats(past: PastRun) -> dict[tuple[str | int, int], tuple[Timing, PartRun]]:
    """A recipe's statements run in every part that needs them, and are named by the recipe's id."""
    repeats = [
        (at, (timing, run))
        for run in past.parts.values()
        for at, timing in run.timings.statements.items()
        if isinstance(at[0], str)
    ]
    return dict(sorted(repeats, key=lambda repeat: _seconds(*repeat[1])))


def _seconds(timing: Timing, run: PartRun) -> float:
    return max(run.ended - timing.began, 0.0) if timing.seconds is None else timing.seconds


def _timed(statement: Statement, timing: Timing, run: PartRun) -> Statement:
    return replace(
        statement,
        seconds=round(_seconds(timing, run), _DIGITS),
        cpu_seconds=round(timing.cpu, _DIGITS),
        memory=timing.memory,
        memory_added=timing.added,
        finished=timing.seconds is not None,
        files_read=[path for path, written in timing.files.items() if not written],
        files_written=[path for path, written in timing.files.items() if written],
        inside=timing.inside,
    )


def cell_profiles(past: PastRun, statements: list[Statement]) -> list[CellProfile]:
    snapshot = past.snapshot
    steps = {span.cell: part.step for part in snapshot.parts for span in part.code_spans}
    held: dict[str, list[Statement]] = {cell: [] for cell in snapshot.cells}
    for statement in statements:
        held[statement.cell].append(statement)
    seconds = {cell: round(sum(each.seconds for each in own), _DIGITS) for cell, own in held.items()}
    most = max(seconds.values(), default=0.0)
    return [
        CellProfile(
            cell,
            snapshot.titles.get(cell, "a cell"),
            steps.get(cell, "(setup)"),
            snapshot.cells[cell],
            seconds[cell],
            seconds[cell] / most if most else 0.0,
            *_usage(own),
        )
        for cell, own in held.items()
    ]


def step_profiles(past: PastRun, statements: list[Statement]) -> tuple[list[StepProfile], list[str]]:
    """In notebook order, and the critical path."""
    record, start = past.record, datetime.fromisoformat(past.record.started).timestamp()
    stretches = {
        key: Stretch(round(run.began - start, 4), _phases(run, past)) for key, run in past.parts.items()
    }
    path = list(dict.fromkeys(past.parts[key].step.name for key in _longest_row(past, stretches)))
    order = {part.step: part.position for part in reversed(past.snapshot.parts)}
    own: dict[str, tuple[list[Stretch], list[Statement]]] = {
        s.name: ([], []) for s in (*record.setup, *record.steps)
    }
    for key, run in past.parts.items():
        own[run.step.name][0].append(stretches[key])
    for statement in statements:
        if statement.step in own and not statement.repeated:
            own[statement.step][1].append(statement)
    steps = sorted((*record.setup, *record.steps), key=lambda step: order.get(step.name, 0))
    return [_step_profile(step, *own[step.name], step.name in path) for step in steps], path


def _step_profile(
    step: StepRecord, bars: list[Stretch], timed: list[Statement], critical: bool
) -> StepProfile:
    phases = summed(bar.phases for bar in bars)
    seconds = round(phases.working, _DIGITS) if bars else step.seconds
    return StepProfile(step.name, step.status, step.origin, seconds, phases, *_usage(timed), critical, bars)


def _usage(statements: list[Statement]) -> tuple[float, int]:
    """CPU seconds, and the highest memory."""
    cpu = round(sum(each.cpu_seconds for each in statements), _DIGITS)
    return cpu, max((each.memory for each in statements), default=0)


def summed(phases: Iterable[Phases]) -> Phases:
    return Phases(*(round(sum(column), _DIGITS) for column in zip(*map(astuple, phases), strict=True)))


def _phases(run: PartRun, past: PastRun) -> Phases:
    told = run.timings.phases
    code = sum(
        _seconds(timing, run) for at, timing in run.timings.statements.items() if isinstance(at[0], int)
    )
    loading, saving = told.get("loading", 0.0), told.get("saving", 0.0)
    showing = max(told.get("code", 0.0) - code, 0.0)
    # All that the worker did not see counts as start-up. For a cached part, that is next to nothing.
    startup = max(run.ended - run.began - loading - code - showing - saving, told.get("startup", 0.0))
    first = min(other.began for other in past.parts.values()) if not run.part.after else 0.0
    ready = max((past.parts[key].ended for key in run.part.after if key in past.parts), default=first)
    waiting = max(run.began - ready, 0.0) if ready and run.step.status != "cached" else 0.0
    return Phases(*(round(each, _DIGITS) for each in (waiting, startup, loading, code, showing, saving)))


def _longest_row(past: PastRun, stretches: dict[str, Stretch]) -> list[str]:
    lengths: dict[str, float] = {}
    before: dict[str, str | None] = {}
    # In the order of their starts, as a `prev:` may point down the notebook.
    for key, run in sorted(past.parts.items(), key=lambda item: (item[1].began, item[1].part.position)):
        before[key] = max(filter(lengths.__contains__, run.part.after), key=lengths.__getitem__, default=None)
        lengths[key] = lengths.get(before[key] or "", 0.0) + stretches[key].phases.working
    row = [max(lengths, key=lengths.__getitem__)] if lengths else []
    while row and (earlier := before[row[-1]]):
        row.append(earlier)
    return row[::-1]
