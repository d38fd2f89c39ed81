"""The RPC methods that start, follow and read sweeps."""

import asyncio
from dataclasses import fields
from pathlib import Path

from kale_ext.model.errors import UsageError
from kale_ext.model.sweep import SweepRecord
from kale_ext.server.background import Background, Work
from kale_ext.server.long_poll import next_revision, revision_of
from kale_ext.server.methods.run_options import run_options
from kale_ext.server.methods.sweep_messages import (
    ListSweepsParams,
    SeriesParams,
    StartSweepParams,
    SweepOutcome,
    SweepParams,
    SweepState,
    TableParams,
    TrialSeries,
    TrialTable,
    WatchSweepParams,
)
from kale_ext.server.workspace import UNSAVED_NOTEBOOK, Workspace
from kale_ext.store.project import ProjectStore
from kale_ext.store.sweeps import Sweeps
from kale_ext.sweeps import history
from kale_ext.sweeps.sweep import Sweep


async def sweep(workspace: Workspace, params: StartSweepParams) -> SweepOutcome:
    """Search as katib_metadata says, and return when the sweep has ended."""
    started = await _start(workspace, params)
    await started.ended.wait()
    values = {field.name: getattr(started.record, field.name) for field in fields(SweepRecord)}
    return SweepOutcome(**values, table=history.trial_table(started.record))


async def start_sweep(workspace: Workspace, params: StartSweepParams) -> SweepState:
    """Start or resume a sweep and return at once. It goes on until it ends, or the server stops."""
    record = (await _start(workspace, params)).record
    return _state(params.path or UNSAVED_NOTEBOOK, record, revision_of(record))


async def watch_sweep(workspace: Workspace, params: WatchSweepParams) -> SweepState:
    """The sweep's record, as soon as it differs from the given revision, has ended, or the time is up."""
    notebook = await workspace.in_thread(_locate, workspace, params.path)
    record, revision = await next_revision(
        lambda: _underway(workspace, notebook).get(params.sweep_id),
        lambda: _read(workspace, notebook, params.sweep_id),
        params.revision,
        params.timeout,
    )
    return _state(params.path, record, revision)


async def cancel_sweep(workspace: Workspace, params: SweepParams) -> bool:
    """Ask a sweep to stop. It can be resumed. False if it had ended already."""
    notebook = await workspace.in_thread(_locate, workspace, params.path)
    if own := _underway(workspace, notebook).get(params.sweep_id):
        own.cancel()
        return True
    if (await _read(workspace, notebook, params.sweep_id)).status == "running":
        raise UsageError(f"This server did not start sweep {params.sweep_id}. Stop it where it was started.")
    return False


async def list_sweeps(workspace: Workspace, params: ListSweepsParams) -> list[SweepRecord]:
    """The notebook's sweeps, newest first."""
    notebook = await workspace.in_thread(_locate, workspace, params.path)
    return (await _known(workspace, notebook))[: params.limit]


async def get_trial_table(workspace: Workspace, params: TableParams) -> TrialTable:
    """A row for each trial, in Katib's column order."""
    table = history.trial_table((await _find(workspace, params))[1])
    return TrialTable(table=table, csv=history.csv_of(table))


async def get_trial_series(workspace: Workspace, params: SeriesParams) -> TrialSeries:
    """One trial's metrics over time, also while it runs."""
    notebook, record = await _find(workspace, params)

    def read() -> TrialSeries:
        for run in (trial.run for trial in record.trials if trial.name == params.trial and trial.run):
            workspace.root.check_links(ProjectStore(notebook).run_folder(run))
        points = history.points_of(notebook, record, params.trial)
        table = history.series(points, record.spec.objective)
        return TrialSeries(table=table, csv=history.csv_of(table), points=points)

    return await workspace.in_thread(read)


def _locate(workspace: Workspace, path: str) -> Path:
    notebook = workspace.locate_with_runs(path)
    workspace.root.check_links(ProjectStore(notebook).folder / "sweeps", depth=2)
    return notebook


async def _start(workspace: Workspace, params: StartSweepParams) -> Background[SweepRecord]:
    def prepare() -> Sweep:
        options = run_options(params, workspace.root)
        return workspace.open(params).prepare_sweep(
            params.parameters, resume=params.resume, seed=params.seed, **options
        )

    def fail(reason: str) -> None:
        record.status, record.reason = "failed", f"It could not go on: {reason}"

    notebook = await workspace.in_thread(workspace.locate_for_running, params.path or UNSAVED_NOTEBOOK)
    prepared = await workspace.in_thread(prepare)
    record = prepared.record
    record.status, record.reason = "running", ""  # Else a resumed one would seem to be over.
    try:
        return workspace.sweeps.start(notebook, Work(record, prepared.execute, prepared.cancel, fail))
    except UsageError:
        await asyncio.to_thread(prepared.discard)
        raise


def _underway(workspace: Workspace, notebook: Path) -> dict[str, Background[SweepRecord]]:
    """For one that has ended the disk knows better: the command line may have resumed it."""
    return {name: own for name, own in workspace.sweeps.of(notebook).items() if not own.ended.is_set()}


async def _read(workspace: Workspace, notebook: Path, sweep_id: str) -> SweepRecord:
    try:
        return await workspace.in_thread(Sweeps(notebook).read, sweep_id)
    except UsageError:
        if own := workspace.sweeps.of(notebook).get(sweep_id):
            return own.record
        raise


async def _known(workspace: Workspace, notebook: Path) -> list[SweepRecord]:
    """A sweep that has only just started may have no record on disk yet."""
    own = _underway(workspace, notebook)
    stored = {record.id: record for record in await workspace.in_thread(history.list_sweeps, notebook)}
    records = stored | {name: each.record for name, each in own.items()}
    return sorted(records.values(), key=lambda record: record.started, reverse=True)


async def _find(workspace: Workspace, params: TableParams) -> tuple[Path, SweepRecord]:
    notebook = await workspace.in_thread(_locate, workspace, params.path)
    if params.sweep_id:
        own = _underway(workspace, notebook).get(params.sweep_id)
        return notebook, own.record if own else await _read(workspace, notebook, params.sweep_id)
    if known := await _known(workspace, notebook):
        return notebook, known[0]
    raise UsageError(f"{notebook.name} has no sweep yet.")


def _state(path: str, record: SweepRecord, revision: str) -> SweepState:
    return SweepState(path=path, revision=revision, sweep=record, table=history.trial_table(record))
