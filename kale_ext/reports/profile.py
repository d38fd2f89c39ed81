"""Works out a run's times by statement, and adds them up by cell, by step and for the run."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import fields, replace
from datetime import datetime

from kale_ext.model.report import CellProfile, PartTiming, Phases, Statement, StatementFlow, StepProfile
from kale_ext.model.run import StepRecord
from kale_ext.reports.run_reader import PartRun, PastRun
from kale_ext.store.timings import Timing

_DECIMALS = 6


def timed_statements(past: PastRun, flows: list[StatementFlow]) -> list[Statement]:
    """The statements that ran, in notebook order, with their times, memory and files filled in."""
    slowest_replays = _slowest_replays(past)
    statements = []
    for flow in flows:
        run = past.parts.get(flow.owner)
        manifest = run.successful_manifest if run else None
        if run and flow.at in run.timings.statements:
            statements.append(_with_timing(flow.statement, run.timings.statements[flow.at], run))
        elif flow.at in slowest_replays:
            statements.append(_with_timing(flow.statement, *slowest_replays[flow.at]))
        elif flow.statement.repeated or (manifest and manifest.ran):
            # Too quick to time, or cached without times
            statements.append(replace(flow.statement, cached=bool(run and run.is_cached)))
    longest = max((statement.seconds for statement in statements), default=0.0)
    for statement in statements:
        statement.weight = statement.seconds / longest if longest else 0.0
    return statements


def _slowest_replays(past: PastRun) -> dict[tuple[str | int, int], tuple[Timing, PartRun]]:
    """The slowest timing of each replayable statement, which runs in every part that needs it."""
    slowest: dict[tuple[str | int, int], tuple[Timing, PartRun]] = {}
    for run in past.parts.values():
        for key, timing in run.timings.statements.items():
            if _is_replay(key) and (key not in slowest or _seconds(timing, run) >= _seconds(*slowest[key])):
                slowest[key] = timing, run
    return slowest


def _is_replay(key: tuple[str | int, int]) -> bool:
    """Whether a timing's key starts with a replayable statement's id, and not a code span's number."""
    return isinstance(key[0], str)


def _seconds(timing: Timing, run: PartRun) -> float:
    """A statement's time. One that did not finish counts until its part ended."""
    return max(run.ended - timing.began, 0.0) if timing.seconds is None else timing.seconds


def _with_timing(statement: Statement, timing: Timing, run: PartRun) -> Statement:
    return replace(
        statement,
        seconds=round(_seconds(timing, run), _DECIMALS),
        cpu_seconds=round(timing.cpu, _DECIMALS),
        memory=timing.memory,
        memory_added=timing.added,
        finished=timing.seconds is not None,
        cached=run.is_cached,
        files_read=[path for path, written in timing.files.items() if not written],
        files_written=[path for path, written in timing.files.items() if written],
        inside=timing.inside,
    )


def cell_profiles(past: PastRun, statements: list[Statement]) -> list[CellProfile]:
    """The statements' figures added up by cell, in notebook order."""
    snapshot = past.snapshot
    steps = {span.cell: part.step for part in snapshot.parts for span in part.code_spans}
    by_cell: dict[str, list[Statement]] = {cell: [] for cell in snapshot.cells}
    for statement in statements:
        by_cell[statement.cell].append(statement)
    seconds = {cell: round(sum(each.seconds for each in by_cell[cell]), _DECIMALS) for cell in by_cell}
    longest = max(seconds.values(), default=0.0)
    return [
        CellProfile(
            cell=cell,
            title=snapshot.titles.get(cell, "a cell"),
            step=steps.get(cell, "(setup)"),
            source=snapshot.cells[cell],
            seconds=seconds[cell],
            weight=seconds[cell] / longest if longest else 0.0,
            cpu_seconds=_cpu_seconds(cell_statements),
            memory=_peak_memory(cell_statements),
        )
        for cell, cell_statements in by_cell.items()
    ]


def step_profiles(past: PastRun, statements: list[Statement]) -> tuple[list[StepProfile], list[str]]:
    """The steps' profiles in notebook order, and the names of the steps on the critical path."""
    record = past.record
    run_start = datetime.fromisoformat(record.started).timestamp()
    stretches = {part_id: _stretch(run, past, run_start) for part_id, run in past.parts.items()}
    critical_parts = [
        part_id for part_id in _critical_parts(past, stretches) if not past.parts[part_id].is_cached
    ]
    critical_path = list(dict.fromkeys(past.parts[part_id].step.name for part_id in critical_parts))

    stretches_by_step: dict[str, list[PartTiming]] = defaultdict(list)
    saved: dict[str, float] = defaultdict(float)
    for part_id, run in past.parts.items():
        stretches_by_step[run.step.name].append(stretches[part_id])
        if run.is_cached:
            saved[run.step.name] += _work(run).working
    statements_by_step: dict[str, list[Statement]] = defaultdict(list)
    for statement in statements:
        if not (statement.repeated or statement.cached):
            statements_by_step[statement.step].append(statement)

    first_positions = {part.step: part.position for part in reversed(past.snapshot.parts)}
    steps = sorted(record.all_steps, key=lambda step: first_positions.get(step.name, 0))
    profiles = [
        _step_profile(
            step,
            stretches_by_step[step.name],
            statements_by_step[step.name],
            step.name in critical_path,
            saved[step.name],
        )
        for step in steps
    ]
    return profiles, critical_path


def _step_profile(
    step: StepRecord, stretches: list[PartTiming], statements: list[Statement], critical: bool, saved: float
) -> StepProfile:
    phases = sum_phases(stretch.phases for stretch in stretches)
    return StepProfile(
        name=step.name,
        status=step.status,
        origin=step.origin,
        seconds=step.seconds or round(phases.working, _DECIMALS),  # A cancelled step has none in its record.
        phases=phases,
        cpu_seconds=_cpu_seconds(statements),
        memory=_peak_memory(statements),
        critical=critical,
        stretches=stretches,
        saved_seconds=round(saved, _DECIMALS),
    )


def _cpu_seconds(statements: list[Statement]) -> float:
    return round(sum(statement.cpu_seconds for statement in statements), _DECIMALS)


def _peak_memory(statements: list[Statement]) -> int:
    return max((statement.memory for statement in statements), default=0)


def sum_phases(phases: Iterable[Phases]) -> Phases:
    listed = list(phases)
    return _rounded(
        {field.name: sum(getattr(each, field.name) for each in listed) for field in fields(Phases)}
    )


def elapsed_phases(steps: list[StepProfile]) -> Phases:
    """For how long at least one step was in each phase. What steps spent side by side counts once."""
    seconds: dict[str, float] = defaultdict(float)
    counted_to: dict[str, float] = {}
    intervals = (each for step in steps for stretch in step.stretches for each in stretch.intervals())
    for phase, start, length in sorted(intervals):
        begin = max(start, counted_to.get(phase, start))
        counted_to[phase] = max(begin, start + length)
        seconds[phase] += counted_to[phase] - begin
    return _rounded(seconds)


def _rounded(seconds: dict[str, float]) -> Phases:
    return Phases(**{phase: round(each, _DECIMALS) for phase, each in seconds.items()})


def _work(run: PartRun) -> Phases:
    """The phases that the worker measured."""
    measured = run.timings.phases
    code = sum(_seconds(timing, run) for key, timing in run.timings.statements.items() if not _is_replay(key))
    showing = max(measured.get("code", 0.0) - code, 0.0)
    others = {phase: measured.get(phase, 0.0) for phase in ("startup", "loading", "saving")}
    return _rounded({"code": code, "showing": showing, **others})


def _stretch(run: PartRun, past: PastRun, run_start: float) -> PartTiming:
    """When a part worked in this run, and its phases. The time that it was held comes first, as waiting."""
    if run.is_cached:
        return PartTiming(round(run.began - run_start, 4), Phases())
    phases, held = _work(run), run.timings.phases.get("held", 0.0)
    phases.waiting = round(_waiting(run, past) + held, _DECIMALS)
    # The scheduler's clock ran from when it sent the part, and the worker's from when it got it.
    phases.launch = round(max(run.ended - run.began - phases.working - held, 0.0), _DECIMALS)
    return PartTiming(round(run.began + phases.launch + held - run_start, 4), phases)


def _waiting(run: PartRun, past: PastRun) -> float:
    """The seconds between when a part could have started and when it did. Zero if that is not known."""
    if run.part.after:
        predecessors = [past.parts[part_id] for part_id in run.part.after if part_id in past.parts]
        ready = max((other.ended for other in predecessors), default=0.0)
    else:
        ready = min(other.began for other in past.parts.values())
    return max(run.began - ready, 0.0) if ready else 0.0


def _critical_parts(past: PastRun, stretches: dict[str, PartTiming]) -> list[str]:
    """The ids of the parts in the longest chain of parts that wait for each other, the first one first."""
    lengths: dict[str, float] = {}  # Of the longest chain that ends in each part
    previous: dict[str, str | None] = {}

    def longest(part_ids: Iterable[str]) -> str | None:
        known = (part_id for part_id in part_ids if part_id in lengths)
        return max(known, key=lambda part_id: lengths[part_id], default=None)

    # In the order of their starts, as a `prev:` may point down the notebook.
    for run in sorted(past.parts.values(), key=lambda run: (run.began, run.part.position)):
        predecessor = longest(run.part.after)
        previous[run.part.id] = predecessor
        length_before = lengths[predecessor] if predecessor else 0.0
        lengths[run.part.id] = length_before + stretches[run.part.id].phases.working
    chain = []
    current = longest(lengths)
    while current:
        chain.append(current)
        current = previous[current]
    return chain[::-1]
