"""The kfp-local engine: the compiled Kubeflow package runs on this machine, under the SDK's local runner."""

from typing import TYPE_CHECKING

from kale_ext.engines.registry import register
from kale_ext.runs.engine import Engine, Runner
from kale_ext.runs.options import RunOptions

if TYPE_CHECKING:
    from kale_ext.runs.request import RunRequest


@register
class KfpLocalEngine(Engine):
    name = "kfp-local"
    title = "Kubeflow package, locally"
    package = "kfp"
    uses_pods = True

    def needs_worker_packages(self, options: RunOptions) -> bool:
        """A package's tasks start their own workers, and report what those lack."""
        return False

    def runner(self, request: "RunRequest") -> Runner:
        from kale_ext.kubeflow.local_runner import KfpLocalRunner

        return KfpLocalRunner(request)
