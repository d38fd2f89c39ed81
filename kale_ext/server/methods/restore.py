"""The RPC methods for a restore. The caller runs the cells in the kernel: the server runs none."""

from pydantic import Field

from kale_ext.model.restore import Restore
from kale_ext.runs.restore.plan import hash_seed_variable
from kale_ext.server.methods.common import OverrideParams, Params
from kale_ext.server.workspace import UNSAVED_NOTEBOOK, Workspace


class RestoreParams(OverrideParams):
    cell: str | None = Field(None, description="The id of the cell to end after; by default the last.")
    cache: bool = Field(True, description="Whether earlier results may be reused.")


class KernelParams(Params):
    kernel_id: str = Field(max_length=200, description="The id of one of this server's kernels.")


def plan_restore(workspace: Workspace, params: RestoreParams) -> Restore:
    """The code that brings a new kernel to the state after a cell, and the effects that it repeats."""
    workspace.locate_for_running(params.path or UNSAVED_NOTEBOOK)
    return workspace.open(params).plan_restore(params.parameters, cell=params.cell, cache=params.cache)


async def set_hash_seed(workspace: Workspace, params: KernelParams) -> bool:
    """Give a kernel the hash seed of a run from its next restart on. False if there is no such kernel."""
    kernels = workspace.kernels
    if kernels is None or params.kernel_id not in kernels or not hasattr(kernels, "update_env"):
        return False
    kernels.update_env(kernel_id=params.kernel_id, env=hash_seed_variable())
    return True
