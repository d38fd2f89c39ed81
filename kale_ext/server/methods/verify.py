"""The RPC method that compares a pipeline with Run All."""

from kale_ext.server.methods.common import NotebookParams
from kale_ext.server.methods.run_options import run_options, with_run_options
from kale_ext.server.workspace import UNSAVED_NOTEBOOK, Workspace
from kale_ext.verify.models import Verdict


@with_run_options("verify")
class VerifyParams(NotebookParams):
    """A notebook, and the run options that choose the engine and the kernel."""


async def verify(workspace: Workspace, params: VerifyParams) -> Verdict:
    """Run the notebook in a kernel and as a pipeline, and compare. Outside effects happen twice or more."""

    def compare() -> Verdict:
        workspace.locate_for_running(params.path or UNSAVED_NOTEBOOK)
        return workspace.open(params).verify(**run_options(params, workspace.root))

    return await workspace.in_slow_thread(compare)
