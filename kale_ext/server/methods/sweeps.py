"""The RPC methods that check, start, follow and read sweeps, and keep the values that a sweep found."""

import asyncio
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from pydantic import Field

from kale_ext.analysis.parameter_edits import parameter_edit
from kale_ext.masking.names import is_masked
from kale_ext.model.editing import Edit
from kale_ext.model.errors import InvalidNotebookError, UsageError
from kale_ext.model.sweep import Point, SweepRecord, Table
from kale_ext.model.sweep_secrets import secrets_for
from kale_ext.server.background import BackgroundExecution, PreparedExecution
from kale_ext.server.long_poll import next_revision, revision_of
from kale_ext.server.methods.common import ID_PATTERN, HistoryParams, NotebookParams, OverrideParams, Result
from kale_ext.server.methods.run_options import run_options, with_run_options
from kale_ext.server.workspace import UNSAVED_NOTEBOOK, Workspace
from kale_ext.store.project import ProjectStore
from kale_ext.store.sweeps import Sweeps
from kale_ext.sweeps import history, tables
from kale_ext.sweeps.prepare import metric_names, spec_notices, spec_of, typed
from kale_ext.sweeps.resume_check import ResumeCheck, resume_check
from kale_ext.sweeps.search.algorithms import search_for
from kale_ext.sweeps.search.samplers import REQUIRED_PACKAGES, check_algorithm, lacking
from kale_ext.sweeps.sweep import Sweep


@with_run_options("sweep")
class StartSweepParams(OverrideParams):
    """A notebook, values for the parameters that are not swept, and the options of each trial's run."""

    resume: str | bool | None = Field(
        None, description="A sweep's id, or false for a new sweep. By default an interrupted one goes on."
    )
    seed: int | None = Field(None, description="Replaces the algorithm's random_state.")


class CheckResumeParams(OverrideParams):
    """A notebook and one of its sweeps. Of `parameters`, only those count that the sweep had as secrets."""

    sweep_id: str = Field(pattern=ID_PATTERN, max_length=200, description="The id of a sweep.")


class ListSweepsParams(HistoryParams):
    limit: int = Field(20, ge=1, description="The most sweeps to return.")


class SweepParams(HistoryParams):
    """One of a notebook's sweeps, by its whole id."""

    sweep_id: str = Field(pattern=ID_PATTERN, max_length=200, description="The id of a sweep.")


class WatchSweepParams(SweepParams):
    revision: str | None = Field(None, description="The revision last seen. The reply waits for another one.")
    timeout: float = Field(25, ge=0, le=60, description="The most seconds to wait.")


class TableParams(HistoryParams):
    """One of a notebook's sweeps, by default the latest."""

    sweep_id: str | None = Field(
        None, pattern=ID_PATTERN, max_length=200, description="A sweep's id; by default the latest."
    )


class SeriesParams(TableParams):
    trial: str = Field(description="The name of a trial.")


class PointsParams(TableParams):
    trial: str | None = Field(None, description="The name of a trial; by default all of them.")


class SetParametersParams(NotebookParams):
    parameters: dict[str, Any] = Field(description="The new values: JSON, or text as it is typed.")


@dataclass(slots=True, kw_only=True)
class SweepOutcome(SweepRecord):
    """The record of a sweep that has ended, with its trial table."""

    table: Table


class SweepState(Result):
    """A sweep's record and trial table at one moment."""

    path: str = Field(description="The notebook that the sweep belongs to.")
    revision: str = Field(description="Changes whenever the record does.")
    sweep: SweepRecord
    table: Table


class TrialTable(Result):
    table: Table
    csv: str


class TrialSeries(TrialTable):
    points: list[Point] = Field(description="Every observation, also those of one second.")


class SearchCheck(Result):
    """Whether the search in katib_metadata can be used, and what a form for it needs."""

    problem: str | None = Field(description="Why the search cannot be used anywhere.")
    local_problem: str | None = Field(description="Why its algorithm cannot run here.")
    notices: list[str]
    max_trials: int | None = Field(description="The most trials, as stated or by default.")
    algorithms: dict[str, list[str]] = Field(description="Each algorithm, with the packages it lacks here.")
    metrics: list[str] = Field(description="The pipeline's, then those that its cells log by a literal name.")
    pipeline_metrics: list[str] = Field(description="Those whose final value counts by default.")


def check_sweep(workspace: Workspace, params: NotebookParams) -> SearchCheck:
    """What stands in the way of the search in katib_metadata, and which algorithms are installed."""
    pipeline = workspace.open(params)
    algorithms = {name: lacking(name) for name in REQUIRED_PACKAGES}
    metrics = metric_names(pipeline)
    check = SearchCheck(
        problem=None,
        local_problem=None,
        notices=[],
        max_trials=None,
        algorithms=algorithms,
        metrics=metrics,
        pipeline_metrics=list(pipeline.plan.metrics),
    )
    try:
        spec = spec_of(pipeline)
        if spec.algorithm == "grid":  # It refuses a range with no step. The others would import Optuna.
            search_for(spec)
    except (UsageError, InvalidNotebookError) as error:
        check.problem = str(error)
        return check
    check.max_trials = spec.max_trials
    check.notices = spec_notices(spec, pipeline.plan)
    try:
        check.notices += check_algorithm(spec)
    except UsageError as error:
        check.local_problem = str(error)
    return check


async def check_resume(workspace: Workspace, params: CheckResumeParams) -> ResumeCheck:
    """Whether a sweep can be resumed or extended with this notebook, and with what, or else why not."""
    notebook = await workspace.in_thread(_locate, workspace, params.path or UNSAVED_NOTEBOOK)
    earlier = await _read(workspace, notebook, params.sweep_id)
    return await workspace.in_thread(lambda: resume_check(workspace.open(params), earlier, params.parameters))


def set_parameters(workspace: Workspace, params: SetParametersParams) -> Edit:
    """The change that gives the notebook's parameters these values, such as a trial's."""
    pipeline = workspace.open(params)
    values = params.parameters
    if hidden := [name for name, value in values.items() if isinstance(value, str) and is_masked(value)]:
        values = values | secrets_for(spec_of(pipeline), values)
        if lost := [name for name in hidden if values[name] == params.parameters[name]]:
            raise UsageError(f"'{lost[0]}' is a secret, whose value was not stored. Set it by hand.")
    return parameter_edit(pipeline.document, pipeline.plan, typed(pipeline.plan, values))


async def sweep(workspace: Workspace, params: StartSweepParams) -> SweepOutcome:
    """Search as katib_metadata says, and return when the sweep has ended."""
    started = await _start(workspace, params)
    await started.ended.wait()
    values = {field.name: getattr(started.record, field.name) for field in fields(SweepRecord)}
    return SweepOutcome(**values, table=tables.trial_table(started.record))


async def start_sweep(workspace: Workspace, params: StartSweepParams) -> SweepState:
    """Start or resume a sweep and return at once. It goes on until it ends, or the server stops."""
    record = (await _start(workspace, params)).record
    return _state(params.path or UNSAVED_NOTEBOOK, record, revision_of(record))


async def watch_sweep(workspace: Workspace, params: WatchSweepParams) -> SweepState:
    """The sweep's record, as soon as it differs from the given revision, has ended, or the time is up."""
    notebook = await workspace.in_thread(_locate, workspace, params.path)
    record, revision = await next_revision(
        lambda: _running(workspace, notebook, params.sweep_id),
        lambda: _read(workspace, notebook, params.sweep_id),
        params.revision,
        params.timeout,
    )
    return _state(params.path, record, revision)


async def cancel_sweep(workspace: Workspace, params: SweepParams) -> bool:
    """Ask a sweep to stop. It can be resumed. False if it had ended already."""
    notebook = await workspace.in_thread(_locate, workspace, params.path)
    if own := _running(workspace, notebook, params.sweep_id):
        own.cancel()
        return True
    if (await _read(workspace, notebook, params.sweep_id)).status == "running":
        raise UsageError(f"This server did not start sweep {params.sweep_id}. Stop it where it was started.")
    return False


async def list_sweeps(workspace: Workspace, params: ListSweepsParams) -> list[SweepRecord]:
    """The notebook's sweeps, newest first."""
    notebook = await workspace.in_thread(_locate, workspace, params.path)
    return (await _all_sweeps(workspace, notebook))[: params.limit]


async def get_trial_table(workspace: Workspace, params: TableParams) -> TrialTable:
    """A row for each trial, in Katib's column order."""
    _, record = await _find(workspace, params)
    table = tables.trial_table(record)
    return TrialTable(table=table, csv=tables.csv_of(table))


async def get_trial_series(workspace: Workspace, params: SeriesParams) -> TrialSeries:
    """One trial's metrics over time, also while it runs."""
    notebook, record = await _find(workspace, params)

    def read() -> TrialSeries:
        _check_run_folders(workspace, notebook, record, params.trial)
        points = history.points_of(notebook, record, params.trial)
        table = tables.series(points, record.spec.objective)
        return TrialSeries(table=table, csv=tables.csv_of(table), points=points)

    return await workspace.in_thread(read)


async def get_trial_points(workspace: Workspace, params: PointsParams) -> TrialTable:
    """Every point that one trial or all of them logged, with its index."""
    notebook, record = await _find(workspace, params)

    def read() -> TrialTable:
        _check_run_folders(workspace, notebook, record, params.trial)
        table = history.all_points(notebook, record, params.trial)
        return TrialTable(table=table, csv=tables.csv_of(table))

    return await workspace.in_thread(read)


def _check_run_folders(workspace: Workspace, notebook: Path, record: SweepRecord, name: str | None) -> None:
    for trial in record.trials:
        if name in (None, trial.name) and trial.run:
            workspace.root.check_links(ProjectStore(notebook).run_folder(trial.run))


def _locate(workspace: Workspace, path: str) -> Path:
    notebook = workspace.locate_with_runs(path)
    workspace.root.check_links(ProjectStore(notebook).folder / "sweeps", depth=2)
    return notebook


async def _start(workspace: Workspace, params: StartSweepParams) -> BackgroundExecution[SweepRecord]:
    def prepare() -> Sweep:
        options = run_options(params, workspace.root)
        return workspace.open(params).prepare_sweep(
            params.parameters, resume=params.resume, seed=params.seed, **options
        )

    def fail(reason: str) -> None:
        record.status = "failed"
        record.reason = f"It could not go on: {reason}"

    notebook = await workspace.in_thread(workspace.locate_for_running, params.path or UNSAVED_NOTEBOOK)
    prepared = await workspace.in_thread(prepare)
    record = prepared.record
    # Otherwise a resumed sweep would seem to be over.
    record.status = "running"
    record.reason = ""
    execution = PreparedExecution(record, prepared.execute, prepared.cancel, fail)
    try:
        return workspace.sweeps.start(notebook, execution)
    except UsageError:
        await asyncio.to_thread(prepared.discard)
        raise


def _running_here(workspace: Workspace, notebook: Path) -> dict[str, BackgroundExecution[SweepRecord]]:
    """The sweeps that this server is running, by id. The command line may have resumed one that ended."""
    return {name: own for name, own in workspace.sweeps.of(notebook).items() if not own.ended.is_set()}


def _running(workspace: Workspace, notebook: Path, sweep_id: str) -> BackgroundExecution[SweepRecord] | None:
    own = workspace.sweeps.find(notebook, sweep_id)
    return own if own and not own.ended.is_set() else None


async def _read(workspace: Workspace, notebook: Path, sweep_id: str) -> SweepRecord:
    """A sweep's stored record; failing that, the last one that this server has of it."""
    try:
        return await workspace.in_thread(Sweeps(notebook).read, sweep_id)
    except UsageError:
        if own := workspace.sweeps.find(notebook, sweep_id):
            return own.record
        raise


async def _all_sweeps(workspace: Workspace, notebook: Path) -> list[SweepRecord]:
    """The stored sweeps and this server's, newest first. One that has just started may not be stored."""
    own = _running_here(workspace, notebook)
    stored = {record.id: record for record in await workspace.in_thread(history.list_sweeps, notebook)}
    records = stored | {name: each.record for name, each in own.items()}
    return sorted(records.values(), key=lambda record: record.started, reverse=True)


async def _find(workspace: Workspace, params: TableParams) -> tuple[Path, SweepRecord]:
    notebook = await workspace.in_thread(_locate, workspace, params.path)
    if params.sweep_id:
        own = _running(workspace, notebook, params.sweep_id)
        return notebook, own.record if own else await _read(workspace, notebook, params.sweep_id)
    if known := await _all_sweeps(workspace, notebook):
        return notebook, known[0]
    raise UsageError(f"{notebook.name} has no sweep yet.")


def _state(path: str, record: SweepRecord, revision: str) -> SweepState:
    return SweepState(path=path, revision=revision, sweep=record, table=tables.trial_table(record))
