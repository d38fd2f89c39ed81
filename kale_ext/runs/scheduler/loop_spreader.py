"""Starts prefetchers on a cluster's other workers while the part whose turn it is runs a slow loop.

A prefetcher's process is sent the same part, is never released, and has no result. All that it leaves are
entries in the store, which the loop may use: see `worker/statement_cache/shared_turns.py`.
"""

import logging
import os
import re
import shutil
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from kale_ext.executors.base import Executor, Process
from kale_ext.model.plan import Part
from kale_ext.model.resources import Allocation
from kale_ext.model.statement_cache import LoopProgress
from kale_ext.model.task import Task
from kale_ext.resources.names import CPU, GPU
from kale_ext.runs.resource_pool import ResourcePool
from kale_ext.runs.scheduler.process_pool import SentTask
from kale_ext.store.attempt import Attempt

_LOG = logging.getLogger(__name__)
_LOOP = re.compile(r"^[ \t]*for\b", re.MULTILINE)
_POLL_SECONDS = 0.1
_SLOW_SECONDS = 0.4
"""A loop gets prefetchers once it has run for this long, in one turn or in slow ones."""
_MIN_SHARE_OF_LEAD = 0.5
"""And for this share of the time that the code above it took, which each prefetcher must run again."""
_MAX_PREFETCHERS = 16
_PRIORITY = -(1 << 30)


@dataclass(eq=False, slots=True)
class _Prefetcher:
    process: Process
    folder: str

    def is_over(self) -> bool:
        """Whether it has ended, has met an effect above the loop, or could not load its inputs."""
        has_manifest = Attempt(Path(self.folder)).manifest_file.exists()
        return self.process.ended.is_set() or self.process.is_held or has_manifest


@dataclass(slots=True)
class _Loop:
    """The loop that is being watched. Times are by `time.monotonic`."""

    sent: SentTask
    progress: LoopProgress
    began: float
    turn_began: float
    started: int = 0
    """How many prefetchers it has had."""


def may_spread(part: Part, allocation: Allocation) -> bool:
    """Whether a part may have a loop to spread. A fork cannot use a GPU, and a wait counts as run time."""
    has_loop = any(_LOOP.search(span.source) for span in part.code_spans)
    return has_loop and not allocation.amounts.get(GPU) and not allocation.runtime_limit


class LoopSpreader:
    """Call `update` when the scheduler wakes, `start_prefetchers` before it waits, and `close` last."""

    def __init__(self, executor: Executor, resources: ResourcePool, wake: Callable[[], None]) -> None:
        self._executor = executor
        self._resources = resources
        self._wake = wake
        self._is_due_to_wake = False
        self._loop: _Loop | None = None
        self._running: list[_Prefetcher] = []
        self._stopped: list[_Prefetcher] = []

    def update(self, sent: SentTask | None) -> None:
        """Follow the part whose turn it is, and end the prefetchers that are of no more use."""
        progress = sent.attempt.loop_progress() if sent and sent.spreadable and sent.held_at is None else None
        now, loop = time.monotonic(), self._loop
        if not sent or not progress or progress.has_ended:
            self._loop = None
        elif not loop or loop.sent is not sent or loop.progress.loop != progress.loop:
            self._loop = _Loop(sent, progress, now, now)
        elif loop.progress.turn != progress.turn:
            loop.progress, loop.turn_began = progress, now
        for each in list(self._running):
            if self._loop is not loop or each.is_over():
                self._stop(each)
        self._remove_folders([each for each in self._stopped if each.process.ended.is_set()])

    def start_prefetchers(self, sent: SentTask | None) -> None:
        """Give a slow loop of the part whose turn it is the resources that no part has taken."""
        loop, now = self._loop, time.monotonic()
        if sent and sent.spreadable and not self._is_due_to_wake:
            self._is_due_to_wake = True
            timer = threading.Timer(_POLL_SECONDS, self._look_again)
            timer.daemon = True
            timer.start()
        if not loop or loop.sent is not sent or not loop.sent.spreadable:
            return
        progress, (task, allocation) = loop.progress, loop.sent.spreadable
        is_slow = progress.is_slow or now - loop.turn_began >= _SLOW_SECONDS
        if not is_slow or now - loop.began < max(_SLOW_SECONDS, _MIN_SHARE_OF_LEAD * progress.lead_seconds):
            return
        most = _MAX_PREFETCHERS if progress.later_turns is None else progress.later_turns
        while loop.started < min(most, _MAX_PREFETCHERS) and self._start(task, allocation, progress):
            loop.started += 1

    def close(self) -> None:
        """Remove what the prefetchers have printed."""
        self._stopped += self._running
        self._running = []
        self._remove_folders(list(self._stopped))

    def _look_again(self) -> None:
        self._is_due_to_wake = False
        self._wake()

    def _start(self, task: Task, allocation: Allocation, progress: LoopProgress) -> bool:
        part, folder = task.part.id, f"{task.folder}.prefetcher-{os.urandom(4).hex()}"
        if self._resources.spare_cores() < allocation.amounts.get(CPU, 1):
            return False
        if not self._resources.acquire(part, allocation, None, owner=folder):
            return False
        _LOG.debug("%s gets a prefetcher, at turn %d of a loop", part, progress.turn)
        process = self._executor.start(allocation)
        self._running.append(_Prefetcher(process, folder))
        assert task.statement_cache
        options = replace(task.statement_cache, prefetch=progress)
        process.send(replace(task, folder=folder, hold=True, priority=_PRIORITY, statement_cache=options))
        return True

    def _stop(self, prefetcher: _Prefetcher) -> None:
        prefetcher.process.kill()
        prefetcher.process.close()
        self._resources.release_all(prefetcher.folder)
        self._running.remove(prefetcher)
        self._stopped.append(prefetcher)

    def _remove_folders(self, ended: list[_Prefetcher]) -> None:
        for each in ended:
            shutil.rmtree(each.folder, ignore_errors=True)
            self._stopped.remove(each)
