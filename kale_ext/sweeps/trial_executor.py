"""One trial's share of the executor that a sweep's trials have in common."""

from collections.abc import Callable

from kale_ext.executors.borrowed import BorrowedExecutor
from kale_ext.sweeps.shared_execution import SharedExecution
from kale_ext.sweeps.trial_hooks import TrialHooks


class TrialExecutor(BorrowedExecutor):
    """Starts a trial's processes on the shared executor, whose own context reports to every trial."""

    def __init__(self, shared: SharedExecution, hooks: TrialHooks) -> None:
        super().__init__(shared.executor, lambda context: shared.open_executor())
        self._shared = shared
        self._hooks = hooks

    def wait_for_machines(self, notice: Callable[[str], None], gives_up: Callable[[], bool]) -> bool:
        return True  # The sweep has waited.

    def close(self) -> None:
        super().close()
        self._shared.remove(self._hooks, self._hooks.keeper, self._hooks.mask)
