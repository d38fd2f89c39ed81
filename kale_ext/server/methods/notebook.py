"""The RPC methods that analyse a notebook, or split it into steps. They run in the analysis process."""

from functools import cache
from typing import Any, Literal

from pydantic import Field

from kale_ext.analysis.incremental import IncrementalAnalyzer
from kale_ext.analysis.planner import PlanSummary
from kale_ext.api.pipeline import Pipeline
from kale_ext.engines.registry import engines
from kale_ext.model.editing import CellSummary, Edit
from kale_ext.model.errors import KaleError
from kale_ext.model.freshness import Staleness
from kale_ext.model.metric_labels import metric_labels
from kale_ext.notebook.document import cell_summaries
from kale_ext.notebook.settings import METADATA_KEY
from kale_ext.notebook.tags import tags_of
from kale_ext.runs.engine import Engine, ScheduledEngine
from kale_ext.runs.freshness.recorded_run import RecordedRun
from kale_ext.runs.freshness.staleness import staleness_of, unknown_staleness
from kale_ext.runs.snapshot import source_digests
from kale_ext.server.methods.common import (
    FORCE_HELP,
    ID_PATTERN,
    Analysis,
    InspectParams,
    NotebookParams,
    OverrideParams,
    Result,
)
from kale_ext.server.workspace import UNSAVED_NOTEBOOK, Workspace
from kale_ext.store.project import ProjectStore
from kale_ext.util.json_codec import READ_ERRORS

_ANALYZER = IncrementalAnalyzer()
_NOT_PERMITTED = "the run has a secret parameter, and comparing that needs permission to execute"


class SplitParams(NotebookParams):
    output: str | None = Field(
        None, min_length=1, description="Where to write the tagged notebook, relative to the server root."
    )
    force: bool = Field(False, description=FORCE_HELP)


class EditorParams(InspectParams, OverrideParams):
    """A notebook as the editor shows it, with the run and the parameter values that it shows beside it."""

    run_id: str | None = Field(
        None, pattern=ID_PATTERN, max_length=200, description="A run to compare the notebook with."
    )


class EngineInfo(Result):
    """What the sidebar needs to know of an engine."""

    name: str
    title: str = Field(description="What a menu calls it.")
    options: list[str] = Field(description="The run options that it takes, of those that some refuse.")
    has_cache: bool = Field(description="Whether it has the cache, and with it dry runs and sweeps.")


class Inspection(Analysis):
    """An analysis, with what an editor shows beside the cells."""

    cells: list[CellSummary]
    metric_labels: dict[str, str] = Field(description="What to call each metric, by its name.")
    limits: dict[str, dict[str, str]] = Field(description="Each step's limits, with defaults filled in.")
    sources: dict[str, str] = Field(description="Digests of the code, to compare with a run record's.")
    proposal: Edit | None = Field(description="The edit that would write the proposed tags.")
    suggested: bool
    engines: list[str] = Field(description="The engines whose packages the server has.")
    engine_details: list[EngineInfo] = Field(description="Every engine, installed or not.")
    staleness: Staleness | None = Field(description="What no longer holds of the run, if one was named.")


class Split(Analysis):
    """The analysis of a notebook as it would be with the proposed tags."""

    tags: dict[str, list[str]] = Field(description="Each code cell's tags after the proposal, by cell id.")
    settings: dict[str, Any] = Field(description="What kubeflow_notebook holds after the proposal.")


def _summary_of(pipeline: Pipeline) -> PlanSummary:
    return _ANALYZER.summary(
        pipeline.path, pipeline.document, ProjectStore(pipeline.path).learned_dependencies()
    )


def _summary(workspace: Workspace, params: NotebookParams) -> PlanSummary:
    return _summary_of(workspace.open(params))


def detect_dependencies(workspace: Workspace, params: NotebookParams) -> Analysis:
    """The notebook's steps, the edges between them, its parameters, metrics and diagnostics."""
    return Analysis.model_validate(_summary(workspace, params), from_attributes=True)


def inspect_notebook(workspace: Workspace, params: EditorParams) -> Inspection:
    """As detect_dependencies, with what an editor shows beside each cell, and any proposed tags."""
    pipeline = workspace.open(params)
    shown = pipeline.split() if params.suggest else pipeline
    summary, staleness = _compare(workspace, shown, params)
    proposal = shown.changes_from(pipeline.original_content)
    options = shown.document.options
    step_of = {cell.id: cell.step or "" for cell in shown.document.cells}
    # For each step of the outline, the name under which the document keeps its options
    owners = {step.name: step_of[step.cells[0]] for step in summary.steps if step.cells}
    return Inspection(
        **{name: getattr(summary, name) for name in Analysis.model_fields},
        cells=cell_summaries(shown.content, shown.document, proposal.tags if proposal else ()),
        limits={name: options[owner].limits for name, owner in owners.items() if options[owner].limits},
        sources=source_digests(shown.document, summary.steps),
        metric_labels=metric_labels(summary.metrics),
        proposal=proposal,
        suggested=params.suggest,
        engines=_installed_engines(),
        engine_details=[_engine_info(engine) for engine in engines()],
        staleness=staleness,
    )


def _compare(
    workspace: Workspace, pipeline: Pipeline, params: EditorParams
) -> tuple[PlanSummary, Staleness | None]:
    """Analyse a notebook, and compare it with the run that the call names, if any."""
    if not params.run_id:
        return _summary_of(pipeline), None
    store, document = ProjectStore(pipeline.path), pipeline.document
    outline = _ANALYZER.outline(pipeline.path, document, store.learned_dependencies())
    try:
        store = ProjectStore(workspace.locate_with_runs(params.path or UNSAVED_NOTEBOOK, params.run_id))
        run = RecordedRun(store, store.run(params.run_id))
        if run.has_secret_parameter and not workspace.may_execute:  # The answer would confirm a guess of it.
            return outline.summary, unknown_staleness(params.run_id, document, outline, _NOT_PERMITTED)
        return outline.summary, staleness_of(run, document, outline, params.parameters)
    except (KaleError, *READ_ERRORS):  # The analysis is of use without the run.
        return outline.summary, unknown_staleness(params.run_id, document, outline, "the run cannot be read")


def _engine_info(engine: Engine) -> EngineInfo:
    has_cache = isinstance(engine, ScheduledEngine)
    return EngineInfo(
        name=engine.name, title=engine.title, options=sorted(engine.options), has_cache=has_cache
    )


@cache
def _installed_engines() -> list[str]:
    return [engine.name for engine in engines() if engine.is_installed()]


def get_pipeline_metrics(workspace: Workspace, params: NotebookParams) -> dict[str, str]:
    """Each metric's Kubeflow-safe name, then its variable."""
    return _summary(workspace, params).metrics


def get_pipeline_parameters(workspace: Workspace, params: NotebookParams) -> list[tuple[str, str, Any]]:
    """The name, type and default value of each parameter."""
    return [(each.name, each.type, each.default) for each in _summary(workspace, params).parameters]


def validate_notebook(workspace: Workspace, params: NotebookParams) -> Literal[True]:
    """True, or an error whose data holds the diagnostics."""
    workspace.open(params).validate()
    return True


def split(workspace: Workspace, params: SplitParams) -> Split:
    """Propose tags for the cells that are in no step. A file is written only if `output` is given."""
    tagged = workspace.open(params).split()
    if params.output:
        tagged.save(workspace.root.locate(params.output, f"The output {params.output!r}"), force=params.force)
    tags = {cell["id"]: tags_of(cell) for cell in tagged.content["cells"] if cell.get("cell_type") == "code"}
    settings = tagged.content["metadata"].get(METADATA_KEY)
    return Split(**tagged.describe(), tags=tags, settings=settings if isinstance(settings, dict) else {})
