"""The RPC methods that name, pin and delete runs."""

from pydantic import Field

from kale_ext.model.errors import UsageError
from kale_ext.model.run import RunRecord
from kale_ext.runs import history_edits
from kale_ext.server.methods.runs import RunParams
from kale_ext.server.workspace import Workspace


class LabelParams(RunParams):
    name: str | None = Field(None, max_length=10_000, description="The run's name. Empty text removes it.")
    pinned: bool | None = Field(None, description="Whether gc is to spare the run's logs and values.")


def label_run(workspace: Workspace, params: LabelParams) -> RunRecord:
    """Name, pin or unpin a run, also while it goes on. What is left out stays as it is."""
    notebook = workspace.locate_with_runs(params.path, params.run_id)
    return history_edits.label_run(notebook, params.run_id, params.name, params.pinned)


async def delete_run(workspace: Workspace, params: RunParams) -> bool:
    """Delete a run that has ended and is not pinned. Cached results and other runs stay as they are."""
    notebook = await workspace.in_thread(workspace.locate_with_runs, params.path, params.run_id)
    own = workspace.runs.find(notebook, params.run_id)
    if own and not own.ended.is_set():
        raise UsageError(f"Run {params.run_id} is still running. Cancel it first.")
    await workspace.in_thread(history_edits.delete_run, notebook, params.run_id)
    workspace.runs.forget(params.run_id)
    return True
