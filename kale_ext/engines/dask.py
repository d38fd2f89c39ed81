"""The dask engine: steps run on the workers of a Dask cluster."""

import sys
from typing import TYPE_CHECKING

from kale_ext.engines.registry import register
from kale_ext.model.errors import UsageError
from kale_ext.runs.engine import ScheduledEngine
from kale_ext.runs.options import RunOptions

if TYPE_CHECKING:
    from kale_ext.executors.base import Executor
    from kale_ext.runs.request import RunRequest


@register
class DaskEngine(ScheduledEngine):
    name = "dask"
    title = "Dask"
    package = "distributed"
    options = ScheduledEngine.options | {"scheduler", "store"}

    def needs_worker_packages(self, options: RunOptions) -> bool:
        """The workers of a cluster that exists already have a Python of their own."""
        return not options["scheduler"]

    def executor(self, request: "RunRequest") -> "Executor":
        if not self.is_installed():
            raise UsageError(f"The dask engine needs Dask: {sys.executable} -m pip install distributed")
        from kale_ext.executors.dask.cluster_source import ClusterSource
        from kale_ext.executors.dask.executor import DaskExecutor
        from kale_ext.executors.privileges import kernel_for

        source, imports = ClusterSource(address=request.options["scheduler"]), request.plan.early_imports
        return DaskExecutor(
            kernel_for(request.plan, request.kernel), request.notebook, imports, source, request.store
        )
