"""Finds why a run took as long as it did. Each finding must be worth a good share of the run."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from kale_ext.diagnosis.models import Cause
from kale_ext.model.plan import Edge
from kale_ext.model.report import Report, Statement, StepProfile

_MIN_SECONDS = 0.25
_MIN_SHARE = 0.15
_STRAGGLER_FACTOR = 3


def slowness_of(report: Report) -> list[Cause]:
    """The causes of slowness, the one that could save the most first. Cached steps took no time."""
    run = _StepGraph(report)
    least = max(_MIN_SECONDS, _MIN_SHARE * run.length())
    found = [*_stragglers(run), *_needless_orders(run), *_hand_overs(run), *_long_waits(run)]
    return [cause for saving, cause in sorted(found, key=lambda each: -each[0]) if saving >= least]


class _StepGraph:
    """The steps of a run, with their edges and the time that each one worked."""

    def __init__(self, report: Report) -> None:
        self.report = report
        tagged = {step.name for step in report.run.steps if step.kind == "step"}
        self.steps = {step.name: step for step in report.steps if step.name in tagged}
        self.edges = [e for e in report.edges if e.source in self.steps and e.target in self.steps]
        self.sources: dict[str, set[str]] = {name: set() for name in self.steps}
        for edge in self.edges:
            self.sources[edge.target].add(edge.source)
        starts = {name: step.stretches[0].start for name, step in self.steps.items() if step.stretches}
        self._order = sorted(starts, key=starts.__getitem__)
        self.work = {name: 0.0 if step.origin else _work(step) for name, step in self.steps.items()}
        self._read: dict[str, set[str]] = defaultdict(set)
        self._written: dict[str, set[str]] = defaultdict(set)
        for statement in report.statements:
            self._read[statement.step].update(statement.files_read)
            self._written[statement.step].update(statement.files_written)

    def passes_a_file(self, edge: Edge) -> bool:
        return not self._written[edge.source].isdisjoint(self._read[edge.target])

    def length(self, sources: dict[str, set[str]] | None = None) -> float:
        """The seconds that the run would take with unlimited cores, and with these `sources` if given."""
        ends: dict[str, float] = {}
        for name in self._order:
            earlier = (sources or self.sources)[name]
            ends[name] = self.work[name] + max((ends.get(source, 0.0) for source in earlier), default=0.0)
        return max(ends.values(), default=0.0)

    def ancestors(self) -> dict[str, set[str]]:
        """For each step, all the steps that it waits for, directly or not."""
        found: dict[str, set[str]] = {}
        for name in self._order:
            found[name] = self.sources[name].union(*(found.get(each, ()) for each in self.sources[name]))
        return found

    def cause(self, code: str, step: str, message: str, remedy: str, *evidence: str) -> Cause:
        """A cause that is placed at the step's slowest statement."""
        slowest = self.slowest_in(step)
        if not slowest:
            return Cause(code, step, None, None, message, remedy, evidence)
        title = next(cell.title for cell in self.report.cells if cell.cell == slowest.cell)
        source = slowest.source.partition("\n")[0]
        return Cause(code, step, slowest.cell, slowest.line, message, remedy, evidence, (), title, source)

    def slowest_in(self, step: str) -> Statement | None:
        return next((each for each in self.report.statements if each.step == step), None)


def _work(step: StepProfile) -> float:
    """The step's seconds without the start-up, which the first step pays for all."""
    return step.seconds - step.phases.startup


def _stragglers(run: _StepGraph) -> Iterator[tuple[float, Cause]]:
    """Steps that take far longer than those beside them, each with the seconds to be saved."""
    ancestors = run.ancestors()
    ran = [name for name in ancestors if run.work[name]]
    critical = [name for name in ran if run.steps[name].critical]
    for name in critical:
        peers = [
            other
            for other in ran
            if other != name and other not in ancestors[name] and name not in ancestors[other]
        ]
        rest = [run.work[other] for other in peers]
        if rest and run.work[name] > _STRAGGLER_FACTOR * max(median(rest), max(rest) / 2):
            slowest = run.slowest_in(name)
            took = run.work[name]
            message = f"Step '{name}' took {took:.1f} s, and those beside it at most {max(rest):.1f} s."
            remedy = "Split it into steps that can run side by side, or look inside it with `run --sample`."
            evidence = [f"Its slowest statement took {slowest.seconds:.1f} s."] if slowest else []
            yield took - max(rest), run.cause("straggler", name, message, remedy, *evidence)


def _needless_orders(run: _StepGraph) -> Iterator[tuple[float, Cause]]:
    """The costliest of the edges that carry no value, with the seconds to be saved.

    A row of such edges hides each one's cost, so they are weighed together.
    """
    ordering = [edge for edge in run.edges if not edge.variables and not run.passes_a_file(edge)]
    saving = run.length() - run.length(_without(run, ordering))
    critical = [e for e in ordering if run.steps[e.source].critical and run.steps[e.target].critical]
    if critical and saving > 0:
        worst = max(critical, key=lambda edge: min(run.work[edge.source], run.work[edge.target]))
        more = f" and {len(critical) - 1} more like it" if len(critical) > 1 else ""
        message = (
            f"Step '{worst.target}' waits for '{worst.source}', but takes no variable from it. "
            f"Without that order{more}, the run could be up to {saving:.1f} s shorter."
        )
        remedy = f"If the order does not matter: {worst.remedy}"
        evidence = (edge.reason for edge in dict.fromkeys([worst, *critical[:5]]))
        yield saving, run.cause("needless-order", worst.target, message, remedy, *evidence)


def _without(run: _StepGraph, edges: list[Edge]) -> dict[str, set[str]]:
    """The sources of each step, if these edges were removed."""
    gone = {(edge.source, edge.target) for edge in edges}
    return {name: {each for each in own if (each, name) not in gone} for name, own in run.sources.items()}


def _hand_overs(run: _StepGraph) -> Iterator[tuple[float, Cause]]:
    """The step that spends most on saving and loading values, with the seconds to be saved.

    All such steps are weighed together, as saving in one step and loading in the next are one cost.
    """
    costs = {
        name: step.phases.loading + step.phases.saving for name, step in run.steps.items() if run.work[name]
    }
    heavy = {name: cost for name, cost in costs.items() if cost > run.steps[name].phases.code}
    if max(heavy.values(), default=0.0) < _MIN_SECONDS / 2:
        return
    worst = max(heavy, key=heavy.__getitem__)
    phases = run.steps[worst].phases
    passed = {name for e in run.edges if worst in (e.source, e.target) for name in e.variables}
    sizes = {each.variable: each.size or 0 for each in run.report.lineage if each.variable in passed}
    largest = sorted(filter(sizes.get, sizes), key=lambda name: -sizes[name])[:3]
    message = (
        f"Step '{worst}' spent {phases.loading:.1f} s loading and {phases.saving:.1f} s saving values, "
        f"and {phases.code:.1f} s in its code."
    )
    remedy = (
        "Make one step of those that pass this data, or give them one 'group:' tag. "
        "Arrays and frames travel much faster than lists of many small objects."
    )
    evidence = [f"'{name}' is stored in {sizes[name] / 1e6:.1f} MB." for name in largest]
    if others := [f"'{name}'" for name in heavy if name != worst and heavy[name] >= heavy[worst] / 4]:
        evidence.append(f"It is much the same for {', '.join(others[:10])}.")
    yield sum(heavy.values()), run.cause("costly-hand-over", worst, message, remedy, *evidence)


def _long_waits(run: _StepGraph) -> Iterator[tuple[float, Cause]]:
    """The step that waited longest for resources, with the seconds to be saved."""
    tries = {step.name: step.attempts for step in run.report.run.steps}
    waits = {name: step.phases.waiting for name, step in run.steps.items() if tries.get(name) == 1}
    if not waits:
        return
    worst = max(waits, key=waits.__getitem__)
    if waits[worst] > run.length():
        message = (
            f"Step '{worst}' waited {waits[worst]:.1f} s for its turn, longer than the critical path takes."
        )
        remedy = "Give the run more room with -j or --resources, lower the steps' 'limit:' tags, or use Dask."
        yield waits[worst] - run.length(), Cause("waiting-for-room", worst, None, None, message, remedy)
