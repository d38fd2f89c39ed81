"""What the trials of a sweep share: one executor, one resource pool, and the list of work in flight."""

import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from kale_ext.executors.base import Executor, ExecutorContext
from kale_ext.runs.hooks import SchedulerHooks, Wakeup, WakeupQueue
from kale_ext.runs.resource_pool import ResourcePool
from kale_ext.store.claims import ClaimBoard
from kale_ext.sweeps.trial_claims import (
    ClaimKeeper,
    addresses_in,
)

Computation = tuple[str, frozenset[tuple[str, str]]]
"""A job's first part with the stamps of its inputs. Two trials with the same one compute the same result."""


class SharedExecution:
    """What the trials of one sweep have in common. A trial's scheduler holds `lock` while it works."""

    def __init__(self, executor: Executor, folder: Path, swept: Iterable[str], notebook: Path) -> None:
        """`folder` is the sweep's own, and `swept` has the names of the parameters in which trials differ."""
        self.executor = executor
        self.swept = frozenset(swept)
        self.notebook = notebook
        self.lock = threading.Lock()
        self.resources: ResourcePool | None = None
        self.runs: set[str] = set()
        """The run ids of all the sweep's trials so far."""
        self.in_flight: dict[Computation, SchedulerHooks] = {}
        """What is being computed, and by which trial."""
        self.computed: set[Computation] = set()
        self.board = ClaimBoard(folder / "claims")
        self.changed_servers: set[str] = set()
        """The addresses to which code that each trial runs has connected."""
        self.blocked: set[SchedulerHooks] = set()
        """The trials that have found nothing to do since the last news."""
        self._wakeups: dict[SchedulerHooks, WakeupQueue] = {}
        self._context = ExecutorContext(folder, self.broadcast, self.broadcast)
        self._is_open = False

    def open_executor(self) -> None:
        """Open the executor, unless another trial has."""
        if not self._is_open:
            self.executor.open(self._context)
            self._is_open = True

    def add(self, trial: SchedulerHooks, run_id: str, wakeups: WakeupQueue) -> None:
        """Register a trial that has started. The caller holds the lock."""
        self.runs.add(run_id)
        self._wakeups[trial] = wakeups

    def is_deadlocked(self) -> bool:
        """Whether each running trial waits for another. The caller holds the lock."""
        return bool(self._wakeups) and self.blocked.issuperset(self._wakeups)

    def remove(self, trial: SchedulerHooks, keeper: ClaimKeeper | None, mask: Callable[[str], str]) -> None:
        """Release all that an ended trial held, and wake the others, which may have waited for it."""
        with self.lock:
            self.in_flight = {work: owner for work, owner in self.in_flight.items() if owner is not trial}
            self._wakeups.pop(trial, None)
            if self.resources:
                self.resources.release_all(trial)
            self.broadcast(None)
            if keeper:
                self.changed_servers |= addresses_in(keeper.claims)
                keeper.close(mask)

    def broadcast(self, wakeup: Wakeup) -> None:
        """Wake every trial's scheduler, from any thread. Each ignores a process that is not its own."""
        self.blocked.clear()
        for wakeups in self._wakeups.copy().values():
            wakeups.put(wakeup)
