"""The RPC methods that start, follow, cancel and read runs, and free the space that they take."""

from dataclasses import replace
from pathlib import Path

from pydantic import Field

from kale_ext.model.cache import Preview
from kale_ext.model.editing import Display
from kale_ext.model.errors import UsageError
from kale_ext.model.history import Comparison, GcResult, Variable
from kale_ext.model.run import RunRecord
from kale_ext.runs import history
from kale_ext.runs.load_into_kernel import loading_code
from kale_ext.runs.run import Run
from kale_ext.server.background import execution_of_run
from kale_ext.server.long_poll import next_revision, revision_of
from kale_ext.server.methods.common import (
    ID_PATTERN,
    HistoryParams,
    OverrideParams,
    Result,
)
from kale_ext.server.methods.run_options import run_options, with_run_options
from kale_ext.server.workspace import UNSAVED_NOTEBOOK, Workspace
from kale_ext.store.project import SNAPSHOT_FILE, ProjectStore
from kale_ext.store.run_labels import LABEL_FILE, read_label


@with_run_options("preview")
class PreviewParams(OverrideParams):
    """A notebook, values for its parameters, and the options of a dry run."""


@with_run_options("run")
class StartParams(OverrideParams):
    """A notebook, values for its parameters, and the options of a run."""


class ListParams(HistoryParams):
    limit: int = Field(50, ge=1, description="The most runs to return, besides older ones that are pinned.")
    trials: bool = Field(False, description="Whether the trials of sweeps are listed too.")


class CompareParams(HistoryParams):
    run_ids: list[str] = Field(
        default_factory=list, max_length=50, description="The runs to compare; by default the last two."
    )


class GcParams(HistoryParams):
    max_size: str | int = Field(
        history.DEFAULT_MAX_SIZE, description="What may stay in .kale: bytes, or a size such as 500MB."
    )
    dry_run: bool = Field(False, description="Only say what would be removed.")


class RunParams(HistoryParams):
    """One of a notebook's runs, by its whole id."""

    run_id: str = Field(pattern=ID_PATTERN, max_length=200, description="The id of a run.")


class WatchParams(RunParams):
    revision: str | None = Field(None, description="The revision last seen. The reply waits for another one.")
    timeout: float = Field(25, ge=0, le=60, description="The most seconds to wait.")


class VariableParams(RunParams):
    step: str | None = Field(None, description="The step after which to look; by default the run's end.")


class LogParams(RunParams):
    step: str = Field(description="The name of a step.")
    limit: int = Field(100_000, ge=1, le=10_000_000, description="How much of each stream's end to return.")


class DisplayParams(RunParams):
    step: str = Field(description="The name of a step.")
    revision: str | None = Field(None, description="The revision last seen, to be spared the same again.")


class LoadingParams(RunParams):
    step: str = Field(description="The name of a step.")
    before: bool = Field(False, description="Load what the step began with, not what it ended with.")
    trust: bool = Field(False, description="Also load a run that is not signed as this user's.")


class RunState(Result):
    """A run's record at one moment."""

    path: str = Field(description="The notebook that the run belongs to.")
    revision: str = Field(description="Changes whenever the record does.")
    run: RunRecord


class StepLog(Result):
    """The end of each stream that a step printed to."""

    stdout: str
    stderr: str


class StepDisplays(Result):
    """The rich outputs of a step at one moment."""

    revision: str
    displays: list[Display] | None = Field(
        description="The last outputs that fit. Null if the revision is the same."
    )


async def start_run(workspace: Workspace, params: StartParams) -> RunState:
    """Start a run and return at once. It goes on until it ends, is cancelled or the server stops."""
    path = params.path or UNSAVED_NOTEBOOK
    notebook = await workspace.in_thread(workspace.locate_for_running, path)
    run = await workspace.in_thread(_prepare, workspace, params)
    record = workspace.runs.start(notebook, execution_of_run(run)).record
    return RunState(path=path, revision=revision_of(record), run=record)


def preview_run(workspace: Workspace, params: PreviewParams) -> Preview:
    """A dry run: which steps would run and why, with the expected duration and peak resources."""
    workspace.locate_for_running(params.path or UNSAVED_NOTEBOOK)
    options = run_options(params, workspace.root)
    return workspace.open(params).preview(params.parameters, **options)


async def watch_run(workspace: Workspace, params: WatchParams) -> RunState:
    """The run's record, as soon as it differs from the given revision, has ended, or the time is up."""
    notebook = await workspace.in_thread(workspace.locate_with_runs, params.path)
    own = workspace.runs.find(notebook, params.run_id)
    record, revision = await next_revision(
        lambda: own,
        lambda: workspace.in_thread(history.read_run, notebook, params.run_id),
        params.revision,
        params.timeout,
    )
    if own:
        record = await workspace.in_thread(_with_label, workspace, own.started_as, record)
    return RunState(path=params.path, revision=revision, run=record)


async def cancel_run(workspace: Workspace, params: RunParams) -> bool:
    """Ask a run to stop. False if it had ended already."""
    notebook = await workspace.in_thread(workspace.locate_with_runs, params.path)
    if own := workspace.runs.find(notebook, params.run_id):
        if own.ended.is_set():
            return False
        await workspace.in_thread(own.cancel)
        return True
    record = await workspace.in_thread(history.read_run, notebook, params.run_id)
    if record.status == "running":
        raise UsageError(f"This server did not start run {record.id}. Stop it where it was started.")
    return False


async def list_runs(workspace: Workspace, params: ListParams) -> list[RunRecord]:
    """The notebook's runs, newest first."""
    notebook = await workspace.in_thread(workspace.locate_with_runs, params.path)
    stored = await workspace.in_thread(lambda: history.list_runs(notebook, trials=params.trials))
    return history.latest_and_pinned(_with_own_runs(workspace, notebook, stored), params.limit)


def get_step_log(workspace: Workspace, params: LogParams) -> StepLog:
    """The end of what a step has printed so far."""
    notebook = workspace.locate_with_runs(params.path, params.run_id)
    return StepLog.model_validate(history.read_log(notebook, params.run_id, params.step, params.limit))


def get_step_displays(workspace: Workspace, params: DisplayParams) -> StepDisplays:
    """The plots and other rich outputs that a step has made so far."""
    notebook = workspace.locate_with_runs(params.path, params.run_id)
    attempts = history.attempts_of(notebook, params.run_id, params.step)
    files = [attempt.outputs_file for attempt in attempts if attempt.outputs_file.exists()]
    revision = " ".join(f"{path.parent.name}:{path.stat().st_size}" for path in files)
    displays = None if revision == params.revision else history.displays_of(attempts)
    return StepDisplays(revision=revision, displays=displays)


def get_loading_code(workspace: Workspace, params: LoadingParams) -> str:
    """Python that, run in the notebook's kernel, puts a step's variables from a run there."""
    notebook = workspace.locate_with_runs(params.path, params.run_id)
    history.attempts_of(notebook, params.run_id, params.step)  # For a plain error, if there is no such step
    return loading_code(notebook, params.run_id, params.step, params.before, params.trust)


def compare_runs(workspace: Workspace, params: CompareParams) -> Comparison:
    """Parameters, metrics, code, statuses and times of runs, side by side."""
    notebook = workspace.locate_with_runs(params.path)
    for run in ProjectStore(notebook).folder.glob("runs/*"):
        workspace.root.check_link(run / SNAPSHOT_FILE)
    return history.compare_runs(notebook, params.run_ids)


def list_variables(workspace: Workspace, params: VariableParams) -> list[Variable]:
    """The variables that a run saved. None of them is loaded."""
    notebook = workspace.locate_with_runs(params.path, params.run_id)
    return history.list_variables(notebook, params.run_id, params.step)


def free_space(workspace: Workspace, params: GcParams) -> GcResult:
    """Shrink the .kale folder beside the notebook, the least recently used first."""

    def check_remote_store(store: str) -> None:
        if "://" not in store:
            workspace.root.check_links(
                workspace.root.locate(store, f"The store {store!r}", may_be_stored=True)
            )

    folder = workspace.locate_with_everything(params.path).parent
    return history.free_space(folder, params.max_size, params.dry_run, check_remote_store)


def _prepare(workspace: Workspace, params: StartParams) -> Run:
    options = run_options(params, workspace.root)
    run = workspace.open(params).prepare(params.parameters, **options)
    workspace.output_feeds.remember_secrets(run.record.id, run.request.secrets)
    return run


def _with_label(workspace: Workspace, notebook: Path, record: RunRecord) -> RunRecord:
    """A record from this server's memory, with the name and the pin that are stored for it."""
    folder = ProjectStore(notebook).run_folder(record.id)
    workspace.root.check_link(folder / LABEL_FILE)
    label = read_label(folder)
    return replace(record, name=label.name, pinned=label.pinned)


def _with_own_runs(workspace: Workspace, notebook: Path, stored: list[RunRecord]) -> list[RunRecord]:
    """The stored records, updated from this server's runs. A run that has just started may not be stored."""
    own = {run_id: run.record for run_id, run in workspace.runs.of(notebook).items()}
    known = [replace(own.pop(each.id, each), name=each.name, pinned=each.pinned) for each in stored]
    unstored = [record for record in reversed(own.values()) if record.status == "running"]
    return unstored + known
