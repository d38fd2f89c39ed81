"""Runs the passes of analysis, from a document to its plan."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

from kale_ext.analysis import checks
from kale_ext.analysis.dataflow.usage import PartUsage
from kale_ext.analysis.edges import step_graph
from kale_ext.analysis.effect_order import order_effects
from kale_ext.analysis.gc_pause import gc_paused
from kale_ext.analysis.includes.diagnostics import as_seen_from_the_root
from kale_ext.analysis.includes.shadowing import shadowed_names
from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.analysis.ir.deep_code import recursion_guard
from kale_ext.analysis.jobs import bound_parts, group_into_jobs, sharing_notes
from kale_ext.analysis.metrics import assign_metrics
from kale_ext.analysis.ordering import link_declared, link_learned
from kale_ext.analysis.stopwatches import with_clock_use
from kale_ext.analysis.walker import Walker
from kale_ext.model.diagnostic import Diagnostic, Fix, tag_fix
from kale_ext.model.document import SHARED_ROLES, Cell, Document, Place
from kale_ext.model.plan import Edge, Job, LearnedDependency, Parameter, Part, Plan, ReplayableStatement, Step


@dataclass(frozen=True, slots=True)
class PlanSummary:
    """The summary of a plan that users see.

    It needs no digests of the code, which cost as much as all the rest.
    """

    steps: tuple[Step, ...]
    edges: tuple[Edge, ...]
    diagnostics: tuple[Diagnostic, ...]
    parameters: tuple[Parameter, ...]
    metrics: dict[str, str]
    metric_ends: dict[str, str]
    places: dict[str, Place]
    effect_edges: tuple[Edge, ...]


@dataclass(frozen=True, slots=True)
class PlanOutline:
    """A plan's summary, with what is needed to compare the plan with that of an earlier run."""

    summary: PlanSummary
    parts: tuple[Part, ...]
    """These lack the use of clocks, and the order that only their jobs give them."""
    replayables: tuple[ReplayableStatement, ...]


@gc_paused()
@recursion_guard()
def outline_plan(
    document: Document, learned_dependencies: Iterable[LearnedDependency], walker: Walker
) -> PlanOutline:
    """As `summarize_plan`, with the parts. Their digests are cached by each cell's source."""
    summary = _analyse(document, learned_dependencies, walker, for_pods=False)[0]
    parts = tuple(_part(usage, None, document) for usage in walker.parts)
    return PlanOutline(summary, parts, tuple(walker.replayables))


@gc_paused()
@recursion_guard()
def summarize_plan(
    document: Document, learned_dependencies: Iterable[LearnedDependency] = (), walker: Walker | None = None
) -> PlanSummary:
    """Analyse a document only as far as the sidebar needs. A resumable `walker` saves repeating work."""
    return _analyse(document, learned_dependencies, walker or Walker(), for_pods=False)[0]


@gc_paused()
@recursion_guard()
def plan_of(
    document: Document,
    learned_dependencies: Iterable[LearnedDependency] = (),
    walker: Walker | None = None,
    *,
    for_pods: bool = False,
) -> Plan:
    """Analyse a document into a plan that can be run. Faults in the notebook become its diagnostics.

    A plan `for_pods` also has the order and the shared processes that a local run sees to while it runs.
    """
    walker = walker or Walker()
    summary, jobs, still_valid = _analyse(document, learned_dependencies, walker, for_pods)
    job_of = {part: name for name, parts in jobs.items() for part in parts}
    before = {below: above for parts in jobs.values() for above, below in pairwise(parts)}
    parts = [_part(usage, before.get(usage), document) for usage in walker.parts]
    return Plan(
        steps=summary.steps,
        edges=summary.edges,
        diagnostics=summary.diagnostics,
        parameters=summary.parameters,
        computed=dict(walker.computed),
        metrics=summary.metrics,
        parts=with_clock_use(parts, walker.replayables),
        replayables=tuple(walker.replayables),
        jobs=tuple(_job(name, parts, job_of, document, still_valid) for name, parts in jobs.items()),
        early_imports=tuple(walker.state.side_effects.early_imports),
        ordered_random=document.ordered_random,
        learned_dependencies=tuple(still_valid),
        options=document.options,
        defaults=document.defaults,
        metric_ends=summary.metric_ends,
        effect_edges=summary.effect_edges,
        unseen_effects=tuple(p.id for p in walker.parts if p.unseen_effect and not p.independent_effects),
        outside_effects={part.id: part.outside_effect for part in walker.parts if part.outside_effect},
        unseeded_calls={part.id: part.unseeded_call for part in walker.parts if part.unseeded_call},
        alive_together=frozenset(
            (source.id, part.id)
            for part in walker.parts
            for source, links in part.links.items()
            if any(link.cause == "together" for link in links)
        ),
    )


def _analyse(
    document: Document, learned_dependencies: Iterable[LearnedDependency], walker: Walker, for_pods: bool
) -> tuple[PlanSummary, dict[str, list[PartUsage]], list[LearnedDependency]]:
    """Run every pass.

    Returns the summary, the parts of each job, and the learned dependencies that still hold.
    """
    diagnostics = list(document.diagnostics)
    _walk_and_reorder(walker, document, diagnostics)
    metrics, ends = assign_metrics(document, walker, diagnostics)
    still_valid = link_learned(walker.parts, learned_dependencies, for_pods)
    diagnostics += link_declared(walker, document)
    effect_edges = order_effects(walker.parts, for_pods)
    jobs = {_job_name(parts): parts for parts in group_into_jobs(walker.parts, document)}
    steps, edges = step_graph(jobs)
    diagnostics += (
        *checks.syntax_errors(document.cells),
        *checks.undefined_names(walker.state, document.cells, set(metrics.values())),
        *checks.pyflakes_warnings(document.cells),
        *checks.barriers(walker.state),
        *checks.identity_uses(walker.state),
        *sharing_notes(list(jobs.values())),
        *_notes(document, walker),
    )
    if document.references:
        found = (*diagnostics, *shadowed_names(document, walker.parts))
        diagnostics = list(as_seen_from_the_root(document, found))
    place: dict[str | None, int] = {cell.id: index for index, cell in enumerate(document.cells)}
    diagnostics.sort(key=lambda found: (place.get(found.cell, -1), found.line or 0))
    unique = tuple(dict.fromkeys(diagnostics))
    parameters = tuple(walker.parameters.values())
    summary = PlanSummary(steps, edges, unique, parameters, metrics, ends, document.places, effect_edges)
    return summary, jobs, still_valid


def _walk_and_reorder(walker: Walker, document: Document, diagnostics: list[Diagnostic]) -> None:
    """Walk the cells, and again after moving any that stand in the wrong place for a name.

    Kale lets shared cells stand below their use, and metrics cells above the steps that write the metrics.
    """
    cells = list(document.cells)
    moved: set[tuple[str, str]] = set()
    while True:
        walker.walk(document, cells)
        before = len(moved)
        for occurrence in walker.state.undefined:
            name = occurrence.subject
            part = occurrence.part
            if not part.code_spans or not walker.state.names.is_bound(name):
                continue
            if document.has_startup_code and part.kind != "metrics":
                continue  # Run All may take the name from there.
            start = next(index for index, cell in enumerate(cells) if cell.id == part.code_spans[0].cell)
            cell = cells[start] if part.kind == "metrics" else _shared_binder(cells[start:], name)
            if cell is None or (cell.id, name) in moved:
                continue
            moved.add((cell.id, name))
            cells.remove(cell)
            if part.kind == "metrics":
                cells.append(cell)
            else:
                cells.insert(start, cell)
                diagnostics.append(_moved_note(cell, name))
        if len(moved) == before:
            return


def _shared_binder(cells: Sequence[Cell], name: str) -> Cell | None:
    """A shared cell below the first of `cells` that binds the name, preferably in the same notebook."""
    shared = [cell for cell in cells[1:] if cell.role in SHARED_ROLES and name in cell.source]
    shared.sort(key=lambda cell: cell.scope != cells[0].scope)
    return next((cell for cell in shared if name in checks.names_bound_by(cell.source)), None)


def _moved_note(cell: Cell, name: str) -> Diagnostic:
    message = (
        f"This cell defines '{name}' below its first use. The pipeline takes it first; Run All would fail."
    )
    return Diagnostic("defined-below", "note", message, "Move this cell above that use.", cell.id, 1)


def _notes(document: Document, walker: Walker) -> Iterator[Diagnostic]:
    """Diagnostics about the notebook as a whole."""
    if not any(part.kind == "step" for part in walker.parts):
        remedy = "Add a code cell, and tag it 'step:NAME'."
        yield Diagnostic("no-steps", "error", "The notebook has no code in any step.", remedy)
    elif first := next((c for c in document.cells if c.role == "preamble" and _has_code(c)), None):
        message = "Code above the first tag is treated as an 'imports' cell: every step sees it."
        yield Diagnostic(
            "untagged-start",
            "note",
            message,
            "Tag this cell to say what it is.",
            first.id,
            1,
            tag_fix(first.id, "", "imports"),
        )
    seeder = walker.state.side_effects.first_seed
    if seeder and seeder.code_spans and not document.ordered_random:
        message = (
            "'ordered_random' is off: each step draws its own numbers from this seed, not those of Run All."
        )
        remedy = "Remove the setting to get the notebook's numbers."
        yield Diagnostic(
            "random-differs",
            "warning",
            message,
            remedy,
            seeder.code_spans[0].cell,
            seeder.code_spans[0].line,
            Fix("Remove the setting", "setting", old="ordered_random"),
        )


def _has_code(cell: Cell) -> bool:
    return bool(lower_cell(cell.source).statements)


def _job_name(parts: list[PartUsage]) -> str:
    steps = [part for part in parts if part.kind == "step"]
    return (steps or parts)[0].id


def _job(
    name: str,
    parts: list[PartUsage],
    job_of: dict[PartUsage, str],
    document: Document,
    learned: list[LearnedDependency],
) -> Job:
    options = [document.options[part.step] for part in parts if part.kind == "step"]
    if not options:
        first_cell = parts[0].code_spans[0].cell if parts[0].code_spans else ""
        options = [document.defaults_at(first_cell)]
    after = {job_of[source]: None for part in parts for source in part.links if job_of[source] != name}
    return Job(
        name,
        tuple(part.id for part in parts),
        tuple(after),
        reduce(lambda a, b: a.with_defaults_from(b), options),
        bound_parts(parts, document, learned) if len(parts) > 1 else (),
    )


def _part(usage: PartUsage, before_in_job: PartUsage | None, document: Document) -> Part:
    after = set(usage.links)
    if before_in_job:
        after.add(before_in_job)
    for_effects = [
        source.id
        for source, links in usage.links.items()
        if source is not before_in_job and all(link.orders_effect for link in links)
    ]
    assert usage.kind != "replayable"
    return Part(
        id=usage.id,
        position=usage.position,
        kind=usage.kind,
        step=usage.step,
        code_spans=tuple(usage.code_spans),
        code=usage.code_digest,
        after=tuple(part.id for part in sorted(after, key=lambda part: part.position)),
        effects_after=tuple(for_effects),
        reads=tuple(sorted(usage.reads)),
        saves=tuple(sorted(usage.saves)),
        deletes=tuple(sorted(usage.deletes - usage.reads)),
        rebinds=tuple(sorted(usage.rebinds)),
        sets_up=tuple(sorted(usage.sets_up)),
        sets_natively=tuple(sorted(usage.sets_natively)),
        reads_all=usage.reads_all,
        saves_all=usage.saves_all,
        metrics=dict(usage.metrics),
        imported_above=usage.imported_above,
        patches=tuple(sorted(usage.patches)),
        futures=usage.futures,
        files=tuple(sorted(usage.files)),
        overwrites=tuple(sorted(usage.overwrites)),
        inputs_above=_inputs_above(usage, document) if usage.reads_inputs else (),
    )


def _inputs_above(usage: PartUsage, document: Document) -> tuple[str, ...]:
    """IPython's input history as it is when the part starts."""
    inputs = [cell.source for cell in document.cells if cell.role != "skip" and cell.source.strip()]
    return tuple(inputs[: usage.code_spans[0].count - 1]) if inputs else ()
