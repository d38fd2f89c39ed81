"""The dask engine: steps run on the workers of a Dask cluster."""

import sys
from typing import TYPE_CHECKING

from kale_ext.engines.registry import register
from kale_ext.model.errors import UsageError
from kale_ext.runs.engine import ScheduledEngine
from kale_ext.runs.options import RunOptions

if TYPE_CHECKING:
    from kale_ext.executors.base import Executor
    from kale_ext.executors.dask.cluster_source import ClusterSource
    from kale_ext.runs.request import RunRequest


@register
class DaskEngine(ScheduledEngine):
    name = "dask"
    title = "Dask"
    package = "distributed"
    options = ScheduledEngine.options | {"scheduler", "cluster", "client", "store"}

    def needs_worker_packages(self, options: RunOptions) -> bool:
        """The workers of a cluster that exists already have a Python of their own."""
        return not options["scheduler"] and options["client"] is None

    def executor(self, request: "RunRequest") -> "Executor":
        if not self.is_installed():
            raise UsageError(f"The dask engine needs Dask: {sys.executable} -m pip install distributed")
        from kale_ext.executors.dask.executor import DaskExecutor
        from kale_ext.executors.privileges import kernel_for

        source, imports = _cluster_source(request), request.plan.early_imports
        return DaskExecutor(
            kernel_for(request.plan, request.kernel), request.notebook, imports, source, request.store
        )


def _cluster_source(request: "RunRequest") -> "ClusterSource":
    """The cluster that the run's options choose. Nothing in the notebook has a say in that."""
    from kale_ext.executors.dask.cluster_source import ClusterSource, SlurmRequest
    from kale_ext.resources.worker_needs import worker_needs

    options = request.options
    address, name, client = options["scheduler"] or None, options["cluster"] or None, options["client"]
    chosen = {"a scheduler's address": address, "a Slurm cluster": name, "a client": client}
    if len(given := [what for what, value in chosen.items() if value is not None]) > 1:
        raise UsageError(f"A run has one Dask cluster, and was given {' and '.join(given)}. Keep one.")
    if name is None:
        return ClusterSource(address, client)
    needs = worker_needs(request.plan, request.resources)
    return ClusterSource(slurm=SlurmRequest(name, request.notebook, request.kernel, needs))
