"""The RPC methods that follow a run's outputs, for the notebook's cells and for a step's details."""

import asyncio
import os
import time
from pathlib import Path

from pydantic import Field

from kale_ext.masking.secrets import Secrets
from kale_ext.model.errors import UsageError
from kale_ext.model.run import RunRecord
from kale_ext.runs import history
from kale_ext.runs.freshness.matching import matched_cells
from kale_ext.runs.freshness.recorded_run import RecordedRun
from kale_ext.runs.outputs.changes import OutputChange
from kale_ext.runs.outputs.reader import OutputList, OutputReader
from kale_ext.server.methods.common import ID_PATTERN, NotebookParams, Result
from kale_ext.server.methods.runs import WatchParams
from kale_ext.server.output_feeds import OutputFeed
from kale_ext.server.workspace import UNSAVED_NOTEBOOK, Workspace
from kale_ext.store.project import ProjectStore
from kale_ext.store.trust.signing import digest_key


class StepOutputsParams(WatchParams):
    step: str = Field(description="The name of a step.")


class MatchParams(NotebookParams):
    """A notebook as it is in the editor, and one of its runs."""

    run_id: str = Field(pattern=ID_PATTERN, max_length=200, description="The id of a run.")


class MatchedCell(Result):
    """A cell of a run that is still in the notebook."""

    target: str = Field(description="The id that the cell had in the run.")
    id: str = Field(description="The id that it has now.")
    source: str = Field(description="The text that it had in the run.")


class OutputChanges(Result):
    """What has changed in a run's outputs since the caller's revision."""

    revision: str | None = Field(description="For the next call. Null once nothing more can change.")
    changes: list[OutputChange]


async def watch_cell_outputs(workspace: Workspace, params: WatchParams) -> OutputChanges:
    """The changes to the outputs under the cells, as soon as there are any. Secrets are put back."""
    notebook = await workspace.in_thread(workspace.locate_with_runs, params.path, params.run_id)
    folder = ProjectStore(notebook).run_folder(params.run_id)
    feed = workspace.output_feeds.take(params.revision, folder)
    if not feed:
        secrets = workspace.output_feeds.secrets_of(params.run_id)
        if secrets is None:
            secrets = Secrets(notebook.parent, os.environ, digest_key())
        feed = OutputFeed(folder, OutputReader(folder, secrets).by_cell)
    return await _next_changes(workspace, notebook, feed, params)


async def watch_step_outputs(workspace: Workspace, params: StepOutputsParams) -> OutputChanges:
    """The changes to all that a step has put out, as soon as there are any. Secrets stay masked."""
    notebook = await workspace.in_thread(workspace.locate_with_runs, params.path, params.run_id)
    folder = ProjectStore(notebook).run_folder(params.run_id)
    reader, name = OutputReader(folder), params.step

    def read(record: RunRecord) -> dict[str, OutputList]:
        for step in record.all_steps:
            if step.name == name:
                return {name: reader.of_step(record, step)}
        raise UsageError(f"Run {record.id} has no step '{name}'.")

    feed = workspace.output_feeds.take(params.revision, (folder, name)) or OutputFeed((folder, name), read)
    return await _next_changes(workspace, notebook, feed, params)


def match_run_cells(workspace: Workspace, params: MatchParams) -> list[MatchedCell]:
    """Which of the editor's cells is which of a run's, also without cell ids. `skip` cells are left out."""
    notebook = workspace.locate_with_runs(params.path or UNSAVED_NOTEBOOK, params.run_id)
    run = RecordedRun(ProjectStore(notebook), history.read_run(notebook, params.run_id))
    document = workspace.open(params).document
    ids_in_run = matched_cells(document, run)
    cells = (cell.id for cell in document.own_cells() if cell.role != "skip" and cell.id in ids_in_run)
    return [
        MatchedCell(target=ids_in_run[cell], id=cell, source=run.snapshot.cells.get(ids_in_run[cell], ""))
        for cell in cells
    ]


async def _next_changes(
    workspace: Workspace, notebook: Path, feed: OutputFeed, params: WatchParams
) -> OutputChanges:
    deadline = time.monotonic() + params.timeout
    own = workspace.runs.find(notebook, params.run_id)
    folder = ProjectStore(notebook).run_folder(params.run_id)
    was_there = folder.exists()
    while True:
        await asyncio.sleep(feed.pause())
        if workspace.output_feeds.is_closed:
            raise UsageError("The server is stopping.")
        record = own.record if own else await workspace.in_thread(history.read_run, notebook, params.run_id)
        changes = await workspace.in_thread(feed.changes, record)
        if was_there and not folder.exists():  # The run has moved. The next call gets all from its new place.
            return OutputChanges.model_construct(revision="moved", changes=[])
        if record.status != "running":
            return OutputChanges.model_construct(revision=None, changes=changes)
        if changes or time.monotonic() >= deadline:
            return OutputChanges.model_construct(revision=workspace.output_feeds.keep(feed), changes=changes)
