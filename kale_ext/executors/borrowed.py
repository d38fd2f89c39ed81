"""One run's use of an executor that outlives the run, so that several runs start one cluster between them."""

from collections.abc import Callable, Iterable

from kale_ext.executors.base import Executor, ExecutorContext, Process
from kale_ext.model.changes import Change
from kale_ext.model.resources import Allocation, Capacity
from kale_ext.model.traces import Traces

_SECONDS_TO_END = 10.0


class BorrowedExecutor:
    """Starts a run's processes on another executor. Closing it ends only those, and leaves that one open.

    An executor is opened once, so `on_open` stands in for that: the owner passes reports on to the run.
    """

    def __init__(self, executor: Executor, on_open: Callable[[ExecutorContext], None]) -> None:
        self._executor = executor
        self._on_open = on_open
        self._processes: list[Process] = []

    def wait_for_machines(self, notice: Callable[[str], None], gives_up: Callable[[], bool]) -> bool:
        return self._executor.wait_for_machines(notice, gives_up)

    def capacity(self) -> Capacity:
        return self._executor.capacity()

    def interpreter(self) -> str:
        return self._executor.interpreter()

    def packages(self, search_path: tuple[str, ...]) -> dict[str, str]:
        return self._executor.packages(search_path)

    def library_change(self, traces: Traces) -> Change | None:
        return self._executor.library_change(traces)

    def claim_blobs(self, digests: Iterable[str]) -> dict[str, int]:
        return self._executor.claim_blobs(digests)

    def open(self, context: ExecutorContext) -> None:
        self._on_open(context)

    def start(self, allocation: Allocation) -> Process:
        process = self._executor.start(allocation)
        self._processes.append(process)
        return process

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.close()
        for process in self._processes:
            process.ended.wait(_SECONDS_TO_END)
