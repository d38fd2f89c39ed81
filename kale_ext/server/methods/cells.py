"""The RPC method that says how far each cell got in a run."""

from kale_ext.model.run import StepStatus
from kale_ext.runs import history
from kale_ext.runs.freshness.cell_statuses import cell_statuses
from kale_ext.runs.freshness.recorded_run import RecordedRun
from kale_ext.server.methods.runs import RunParams
from kale_ext.server.workspace import Workspace
from kale_ext.store.project import ProjectStore


async def get_cell_statuses(workspace: Workspace, params: RunParams) -> dict[str, StepStatus]:
    """The status of each cell that has code, by its id in the run. Empty if the run has no details."""
    notebook = await workspace.in_thread(workspace.locate_with_runs, params.path, params.run_id)
    # The record on disk lags behind that of a run in this server.
    own = workspace.runs.find(notebook, params.run_id)
    record = own.record if own else await workspace.in_thread(history.read_run, notebook, params.run_id)
    return await workspace.in_thread(cell_statuses, RecordedRun(ProjectStore(notebook), record))
