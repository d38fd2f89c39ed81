"""From a document to its plan."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

from kale_ext.analysis import checks
from kale_ext.analysis.dataflow.usage import Usage
from kale_ext.analysis.edges import step_graph
from kale_ext.analysis.gc_pause import collector_paused
from kale_ext.analysis.includes.diagnostics import as_seen_from_the_root
from kale_ext.analysis.includes.shadowing import shadowed_names
from kale_ext.analysis.ir.cell import facts_of
from kale_ext.analysis.ir.nesting_limit import refusing_depth
from kale_ext.analysis.jobs import group_into_jobs, sharing_notes
from kale_ext.analysis.metrics import assign_metrics
from kale_ext.analysis.ordering import link_declared, link_learned
from kale_ext.analysis.walker import Walker
from kale_ext.model.diagnostic import Diagnostic, Fix, tag_fix
from kale_ext.model.document import SHARED_ROLES, Cell, Document, Place
from kale_ext.model.plan import Edge, Job, LearnedDependency, Parameter, Part, Plan, Step


@dataclass(frozen=True, slots=True)
class Outline:
    """What users see of a plan. It needs no digests of the code, which cost as much as all the rest."""

    steps: tuple[Step, ...]
    edges: tuple[Edge, ...]
    diagnostics: tuple[Diagnostic, ...]
    parameters: tuple[Parameter, ...]
    metrics: dict[str, str]
    metric_ends: dict[str, str]
    places: dict[str, Place]


@collector_paused()
@refusing_depth()
def outline_of(
    document: Document, learned_dependencies: Iterable[LearnedDependency] = (), walk: Walker | None = None
) -> Outline:
    return _analyse(document, learned_dependencies, walk or Walker())[0]


@collector_paused()
@refusing_depth()
def plan_of(
    document: Document, learned_dependencies: Iterable[LearnedDependency] = (), walk: Walker | None = None
) -> Plan:
    walk = walk or Walker()
    outline, jobs, holding = _analyse(document, learned_dependencies, walk)
    job_of = {part: name for name, parts in jobs.items() for part in parts}
    before = {below: above for parts in jobs.values() for above, below in pairwise(parts)}
    return Plan(
        steps=outline.steps,
        edges=outline.edges,
        diagnostics=outline.diagnostics,
        parameters=outline.parameters,
        computed=dict(walk.computed),
        metrics=outline.metrics,
        parts=tuple(_part(usage, before.get(usage), document) for usage in walk.parts),
        replayables=tuple(walk.replayables),
        jobs=tuple(_job(name, parts, job_of, document) for name, parts in jobs.items()),
        early_imports=tuple(walk.world.surroundings.early_imports),
        ordered_random=document.ordered_random,
        learned_dependencies=tuple(holding),
        options=document.options,
        defaults=document.defaults,
        metric_ends=outline.metric_ends,
        ties=frozenset(
            (source.id, part.id)
            for part in walk.parts
            for source, links in part.links.items()
            if any(link.cause == "together" for link in links)
        ),
    )


def _analyse(
    document: Document, learned_dependencies: Iterable[LearnedDependency], walk: Walker
) -> tuple[Outline, dict[str, list[Usage]], list[LearnedDependency]]:
    """With the outline come the parts of each job, and the lessons that still hold."""
    diagnostics = list(document.diagnostics)
    _follow(walk, document, diagnostics)
    metrics, ends = assign_metrics(document, walk, diagnostics)
    holding = link_learned(walk.parts, learned_dependencies)
    diagnostics += link_declared(walk, document)
    jobs = {_job_name(parts): parts for parts in group_into_jobs(walk.parts, document)}
    steps, edges = step_graph(jobs)
    diagnostics += (
        *checks.syntax_errors(document.cells),
        *checks.undefined_names(walk.world, document.cells, set(metrics.values())),
        *checks.sure_faults(document.cells),
        *checks.barriers(walk.world),
        *checks.limits(walk.world),
        *sharing_notes(list(jobs.values())),
        *_notes(document, walk),
    )
    if document.references:
        found = (*diagnostics, *shadowed_names(document, walk.parts))
        diagnostics = list(as_seen_from_the_root(document, found))
    place: dict[str | None, int] = {cell.id: index for index, cell in enumerate(document.cells)}
    diagnostics.sort(key=lambda found: (place.get(found.cell, -1), found.line or 0))
    unique, parameters = tuple(dict.fromkeys(diagnostics)), tuple(walk.parameters.values())
    outline = Outline(steps, edges, unique, parameters, metrics, ends, document.places)
    return outline, jobs, holding


def _follow(walk: Walker, document: Document, diagnostics: list[Diagnostic]) -> None:
    """Kale lets shared cells stand below their use, and metrics above theirs: those cells are moved."""
    cells = list(document.cells)
    moved: set[tuple[str, str]] = set()
    while True:
        walk.follow(document, cells)
        before = len(moved)
        for sighting in walk.world.undefined:
            name, part = sighting.subject, sighting.part
            if not part.code_spans or not walk.world.names.is_bound(name):
                continue
            start = next(index for index, cell in enumerate(cells) if cell.id == part.code_spans[0].cell)
            cell = cells[start] if part.kind == "metrics" else _shared_binder(cells[start:], name)
            if cell is None or (cell.id, name) in moved:
                continue
            moved.add((cell.id, name))
            cells.remove(cell)
            cells.insert(len(cells) if part.kind == "metrics" else start, cell)
            if part.kind != "metrics":
                diagnostics.append(_moved_note(cell, name))
        if len(moved) == before:
            return


def _shared_binder(cells: Sequence[Cell], name: str) -> Cell | None:
    """Below the first of `cells`; one in the same notebook, if there is one."""
    shared = [cell for cell in cells[1:] if cell.role in SHARED_ROLES and name in cell.source]
    shared.sort(key=lambda cell: cell.scope != cells[0].scope)
    return next((cell for cell in shared if name in checks.names_bound_by(cell.source)), None)


def _moved_note(cell: Cell, name: str) -> Diagnostic:
    message = (
        f"This cell defines '{name}' below its first use. The pipeline takes it first; Run All would fail."
    )
    return Diagnostic("defined-below", "note", message, "Move this cell above that use.", cell.id, 1)


def _notes(document: Document, walk: Walker) -> Iterator[Diagnostic]:
    if not any(part.kind == "step" for part in walk.parts):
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
    seeder = walk.world.surroundings.first_seed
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
    return bool(facts_of(cell.source).statements)


def _job_name(parts: list[Usage]) -> str:
    steps = [part for part in parts if part.kind == "step"]
    return (steps or parts)[0].id


def _job(name: str, parts: list[Usage], job_of: dict[Usage, str], document: Document) -> Job:
    options = [document.options[part.step] for part in parts if part.kind == "step"]
    options = options or [document.defaults_at(parts[0].code_spans[0].cell if parts[0].code_spans else "")]
    after = {job_of[source]: None for part in parts for source in part.links if job_of[source] != name}
    return Job(name, tuple(part.id for part in parts), tuple(after), reduce(lambda a, b: a.over(b), options))


def _part(usage: Usage, before_in_job: Usage | None, document: Document) -> Part:
    after = {*usage.links, *([before_in_job] if before_in_job else [])}
    inputs = [cell.source for cell in document.cells if cell.role != "skip"] if usage.reads_inputs else []
    assert usage.kind != "replayable"
    return Part(
        id=usage.id,
        position=usage.position,
        kind=usage.kind,
        step=usage.step,
        code_spans=tuple(usage.code_spans),
        code=usage.code,
        after=tuple(part.id for part in sorted(after, key=lambda part: part.position)),
        reads=tuple(sorted(usage.reads)),
        saves=tuple(sorted(usage.saves)),
        deletes=tuple(sorted(usage.deletes - usage.reads)),
        reads_all=usage.reads_all,
        saves_all=usage.saves_all,
        metrics=dict(usage.metrics),
        imported_above=usage.imported_above,
        patches=tuple(sorted(usage.patches)),
        futures=usage.futures,
        files=tuple(sorted(usage.files)),
        overwrites=tuple(sorted(usage.overwrites)),
        inputs_above=tuple(source for source in inputs if source.strip())[: usage.code_spans[0].count - 1]
        if inputs
        else (),
    )
