"""The local engine: steps run in processes on this machine."""

from typing import TYPE_CHECKING

from kale_ext.engines.registry import register
from kale_ext.runs.engine import ScheduledEngine

if TYPE_CHECKING:
    from kale_ext.executors.base import Executor
    from kale_ext.runs.request import RunRequest


@register
class LocalEngine(ScheduledEngine):
    name = "local"
    title = "This machine"

    def executor(self, request: "RunRequest") -> "Executor":
        from kale_ext.executors.local.executor import LocalExecutor
        from kale_ext.executors.privileges import kernel_for

        return LocalExecutor(
            kernel_for(request.plan, request.kernel), request.notebook.parent, request.plan.early_imports
        )
