"""Works out which of a run's results no longer hold after the notebook or its parameters were edited.

This makes the checks of a dry run that need nothing but the notebook and the run's folder. Each part is
judged as if those above gave what they gave in the run. It is stale if its code or what it takes has changed,
or if it depends on a stale part: by the plan as it is, by the plan as it was, or by what the run recorded.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter

from kale_ext.analysis.parameters import known_values, literal, override_literals, shown_values
from kale_ext.analysis.planner import PlanOutline, outline_plan
from kale_ext.analysis.walker import Walker
from kale_ext.masking.secrets import Secrets
from kale_ext.model.document import Document
from kale_ext.model.freshness import Staleness
from kale_ext.model.manifest import describe, is_variable
from kale_ext.model.plan import Part, ReplayableStatement, stored_parameters, title_of
from kale_ext.runs.cache.imports import import_changes
from kale_ext.runs.cache.keys import READS_SOURCE, REASONS
from kale_ext.runs.freshness.dependencies import (
    Context,
    Dependencies,
    dependencies_in,
    in_order,
    only_computes,
)
from kale_ext.runs.freshness.matching import code_of_spans, matched_cells, matched_parts, with_imports_split
from kale_ext.runs.freshness.recorded_run import RecordedRun
from kale_ext.runs.freshness.stale_cells import NEW, own_change, statements_by_cell
from kale_ext.runs.snapshot import source_digests
from kale_ext.store.trust.signing import digest_key

_OTHER_CELL = "other code that runs with it changed"
_UNKNOWN = "the notebook or a parameter changed, and the run has no details to tell what that affects"


def staleness_of(
    run: RecordedRun, document: Document, outline: PlanOutline, parameters: Mapping[str, object]
) -> Staleness:
    """Compare a run with a notebook. `parameters` are the overrides that the next run would get."""
    overrides = override_literals(outline.summary.parameters, parameters)
    cells = matched_cells(document, run)
    if run.snapshot.parts:
        outline = _as_the_run_had_it(run, document, outline, overrides)
        found = _Comparison(run, document, outline, overrides, cells).result()
    else:
        found = _without_details(run, document, outline, overrides)
    return replace(found, cell_ids={old: new for new, old in cells.items() if old != new})


def _as_the_run_had_it(
    run: RecordedRun, document: Document, outline: PlanOutline, overrides: dict[str, str]
) -> PlanOutline:
    """The outline to compare. Release 0.1 had only literal parameters, and so cut its parts otherwise."""
    if any(part.code for part in run.snapshot.parts):
        return outline
    others = (
        each for each in outline.summary.parameters if each.computed or each.name not in run.record.parameters
    )
    fixed = frozenset(each.name for each in others) - overrides.keys()
    if not fixed:
        return outline
    cells = tuple(replace(cell, fixed=cell.fixed | fixed) for cell in document.cells)
    return outline_plan(replace(document, cells=cells), run.store.learned_dependencies(), Walker())


def unknown_staleness(run_id: str, document: Document, outline: PlanOutline, reason: str) -> Staleness:
    """The answer where nothing can be shown to hold: all is stale."""
    cells = (cell.id for cell in document.cells if cell.role != "skip" and cell.source.strip())
    steps = (step.name for step in outline.summary.steps)
    return Staleness(run_id, dict.fromkeys(cells, reason), dict.fromkeys(steps, reason), is_stale=True)


def _without_details(
    run: RecordedRun, document: Document, outline: PlanOutline, overrides: dict[str, str]
) -> Staleness:
    """A run's record outlives its snapshot, and tells only whether any text or value has changed."""
    record, summary = run.record, outline.summary
    defaults = shown_values(summary.parameters, known_values(summary.parameters, {}))
    values = {name: literal(default) for name, default in defaults.items()} | overrides
    is_same_text = list(source_digests(document, summary.steps).items()) == list(record.sources.items())
    if is_same_text and values == {name: literal(value) for name, value in record.parameters.items()}:
        return Staleness(record.id)
    failed = [name for name, step in run.steps.items() if step.error]
    return replace(unknown_staleness(record.id, document, outline, _UNKNOWN), mended=failed)


class _Comparison:
    """Goes down the edited notebook once. "Then" is the run, and "now" the notebook."""

    def __init__(
        self,
        run: RecordedRun,
        document: Document,
        outline: PlanOutline,
        overrides: dict[str, str],
        cells: dict[str, str],
    ) -> None:
        snapshot = run.snapshot
        self._run, self._document, self._outline, self._cells = run, document, outline, cells
        self._is_released = not any(part.code for part in snapshot.parts)
        """Whether release 0.1 made the snapshot, whose parts have only their text and their order."""
        self._code_of = code_of_spans if self._is_released else attrgetter("code")
        self._shows_source = any(READS_SOURCE.search(cell.source) for cell in document.cells)
        self._replayables_then = snapshot.replayables
        if self._is_released:
            self._replayables_then = tuple(with_imports_split(snapshot.replayables, outline.replayables))
        digest = Secrets(run.store.notebook_folder, {}, digest_key()).digest
        self._parameters_then = stored_parameters(snapshot.replayables, snapshot.parameters or {}, digest)
        if run.record.trial:  # The sweep chose the values, and not the user.
            overrides = snapshot.parameters or {}
        self._context = Context(stored_parameters(outline.replayables, overrides, digest))
        self._parameter_names = {each.binds[0] for each in outline.replayables if each.is_parameter}
        self._dependencies = dependencies_in(run, self._replayables_then, self._parameters_then)
        self._then = matched_parts(outline.parts, snapshot.parts, self._code_of)
        self._now = {self._then[part.id].id: part for part in outline.parts if part.id in self._then}
        self._parts_then = {part.id: part for part in snapshot.parts}
        self._parts = {part.id: part for part in outline.parts}
        self._reasons: dict[str, str] = {}
        """Why each stale part is stale, by its id now."""
        self._passed_on: dict[str, str] = {}
        """The reasons of the parts that compute a parameter, which are also those of their readers."""
        self._only_values: set[str] = set()
        """The setup parts that affect only the readers of their values, although all below wait for them."""

    def result(self) -> Staleness:
        for item in in_order(self._outline.parts, self._outline.replayables):
            if isinstance(item, ReplayableStatement):
                self._context.add(item)
                continue
            if self._gives_only_values(item):
                self._only_values.add(item.id)
            if then := self._then.get(item.id):
                if reason := next(self._changes(item, then, self._dependencies[then.id]), None):
                    self._reasons[item.id] = reason
                self._context.add(self._dependencies[then.id].gave)
            else:
                self._reasons[item.id] = NEW
        cells = self._stale_cells()
        steps, names = {}, {}
        for step in self._outline.summary.steps:
            if reason := next(filter(None, map(self._reasons.get, step.parts)), None):
                steps[step.name] = reason
            if (then := self._then.get(step.parts[0])) and then.step != step.name:
                names[step.name] = then.step
        is_stale = bool(cells or steps) or len(self._now) < len(self._parts_then)
        mended = [name for name, step in self._run.steps.items() if step.error and self._may_be_mended(name)]
        return Staleness(self._run.record.id, cells, steps, mended, {}, names, is_stale)

    def _gives_only_values(self, part: Part) -> bool:
        """Parts wait only for the last setup part above them, so it must pass on what those before it do."""
        then = self._then.get(part.id)
        if not only_computes(part) or (then and not only_computes(then)):
            return False
        earlier = (self._now.get(each) for each in (then.after if then else ()))
        above = (*(each and each.id for each in earlier), *part.after)
        return all(each and (each in self._only_values or each not in self._reasons) for each in above)

    def _changes(self, part: Part, then: Part, dependencies: Dependencies) -> Iterator[str]:
        """Each reason why a part's result may differ from the run's, the most direct first."""
        context, took = self._context, dependencies.took
        if self._code_of(part) != self._code_of(then):
            yield REASONS["code"]
        if self._shows_source and self._texts(part, self._outline.replayables) != self._texts(
            then, self._replayables_then
        ):
            yield "the notebook reads its own source, and that changed"
        if conflict := context.state.conflict(took):
            if conflict.name in self._parameter_names and not conflict.writer:
                reason = f"the parameter {conflict.subject} changed"
                if any(span.executed for span in part.code_spans):
                    self._passed_on[part.id] = reason
                yield reason
            elif conflict.name and is_variable(conflict.name) and not conflict.writer:
                is_gone = conflict.name not in context.state.names
                yield f"the definition of {conflict.subject} {'is gone' if is_gone else 'changed'}"
            else:
                yield f"{conflict.subject} changed above it"
        failed = self._run.failed_replayable(self._run.steps.get(then.step))
        if failed and not any(
            failed.code in (each.code, each.split_from) for each in self._outline.replayables
        ):
            yield "the code at which the run failed changed"
        if context.settings != dependencies.settings:
            yield REASONS["settings"]
        imports_now, imports_then = context.imports, dependencies.imports
        if not self._is_released:
            imports_now = imports_now.union(part.imported_above)
            imports_then = imports_then.union(then.imported_above)
            if part.inputs_above != then.inputs_above:
                yield REASONS["history"]
            if self._document.ordered_random != self._run.snapshot.ordered_random:
                yield "the setting 'ordered_random' changed"
        yield from self._changed_order(part, then, dependencies)
        yield from import_changes(imports_now, imports_then, took)
        for name in part.reads:
            if name in context.state.names and name.isidentifier() and name not in took.read_names:
                if then.reads or took.traces:  # Otherwise nothing tells what it read.
                    yield f"it now reads {describe(name)}"
                elif self._run.record.sources.get("(setup)") != self._shared_text:
                    yield _UNKNOWN

    @property
    def _shared_text(self) -> str:
        return source_digests(self._document, ())["(setup)"]

    def _changed_order(self, part: Part, then: Part, dependencies: Dependencies) -> Iterator[str]:
        """The parts on which this one depends, or did, and which are stale, gone or on its other side now."""
        for source in map(self._parts.__getitem__, reversed(part.after)):
            title = title_of(source.step)
            if source.id in self._only_values and set(source.saves).isdisjoint(part.reads):
                continue
            if source.id in self._reasons:
                yield self._passed_on.get(source.id, f"it depends on {title}, which is stale")
            elif source.id in self._then and self._then[source.id].position > then.position:
                yield f"it depends on {title}, which was below it"
        for earlier in (*dependencies.sources, *then.after):
            now = self._now.get(earlier)
            is_harmless = now.id in self._only_values if now else only_computes(self._parts_then[earlier])
            # Computed defaults share a job, which orders them although they do not wait for each other.
            is_harmless |= bool(now and now.id not in part.after and any(s.executed for s in now.code_spans))
            if is_harmless and earlier not in dependencies.sources:
                continue
            if not now:
                yield f"it depended on {title_of(self._parts_then[earlier].step)}, which is gone"
            elif now.position > part.position:
                yield f"it depended on {title_of(now.step)}, which is below it now"
            elif now.id in self._reasons:
                yield f"it depends on {title_of(now.step)}, which is stale"
        for now in filter(None, map(self._now.get, dependencies.later_writers)):
            if now.position < part.position:
                yield f"it depends on {title_of(now.step)}, which was below it"

    @staticmethod
    def _texts(part: Part, replayables: Sequence[ReplayableStatement]) -> list[str]:
        shared = (each.span for each in replayables if not each.is_parameter)
        return [span.source for span in (*shared, *part.code_spans)]

    def _stale_cells(self) -> dict[str, str]:
        """A cell is stale if its own statements changed, or a part that has some of them is stale."""
        snapshot, outline = self._run.snapshot, self._outline
        then = statements_by_cell(snapshot.parts, self._replayables_then, self._parameters_then)
        now = statements_by_cell(outline.parts, outline.replayables, self._context.parameters)
        stale: dict[str, str] = {}
        for part in outline.parts:
            if reason := self._reasons.get(part.id):
                for span in filter(attrgetter("has_code"), part.code_spans):
                    stale.setdefault(span.cell, _OTHER_CELL if reason == REASONS["code"] else reason)
        for cell in self._document.cells:
            if reason := own_change(cell, now.get(cell.id, []), then.get(self._cells.get(cell.id, ""), [])):
                stale[cell.id] = reason
        return stale

    def _may_be_mended(self, name: str) -> bool:
        """Whether a step of the run failed in a part that is stale or gone."""
        parts = [part for part in self._run.snapshot.parts if part.step == name]
        failed = [part for part in parts if (manifest := self._run.manifest(part)) and manifest.failure]
        now = (self._now.get(part.id) for part in failed or parts)
        return any(not part or part.id in self._reasons for part in now)
