"""One trial's share of the executor that a sweep's trials have in common."""

from collections.abc import Callable, Iterable

from kale_ext.executors.base import ExecutorContext, Process
from kale_ext.model.changes import Change
from kale_ext.model.resources import Allocation, Capacity
from kale_ext.model.traces import Traces
from kale_ext.sweeps.shared_execution import SharedExecution
from kale_ext.sweeps.trial_hooks import TrialHooks

_SECONDS_TO_END = 10.0


class TrialExecutor:
    """Starts a trial's processes on the shared executor. Closing it ends only those, and leaves that open."""

    def __init__(self, shared: SharedExecution, hooks: TrialHooks) -> None:
        self._shared = shared
        self._hooks = hooks
        self._processes: list[Process] = []

    def wait_for_machines(self, notice: Callable[[str], None], gives_up: Callable[[], bool]) -> bool:
        return True  # The sweep has waited.

    def capacity(self) -> Capacity:
        return self._shared.executor.capacity()

    def interpreter(self) -> str:
        return self._shared.executor.interpreter()

    def packages(self, search_path: tuple[str, ...]) -> dict[str, str]:
        return self._shared.executor.packages(search_path)

    def library_change(self, traces: Traces) -> Change | None:
        return self._shared.executor.library_change(traces)

    def claim_blobs(self, digests: Iterable[str]) -> dict[str, int]:
        return self._shared.executor.claim_blobs(digests)

    def open(self, context: ExecutorContext) -> None:
        """The shared executor has a context of its own, which reports to every trial."""
        self._shared.open_executor()

    def start(self, allocation: Allocation) -> Process:
        process = self._shared.executor.start(allocation)
        self._processes.append(process)
        return process

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.close()
        for process in self._processes:
            process.ended.wait(_SECONDS_TO_END)
        self._shared.remove(self._hooks, self._hooks.keeper, self._hooks.mask)
