"""Spreads a loop over the cores: prefetchers run its later turns early, only to fill the statement cache.

The loop itself still runs every turn, in order, and finds the slow statements in the cache. So its outputs,
effects and variables are a kernel's. Nobody has to prove that the turns are independent: if they are not, a
prefetcher's inputs differ from the loop's, and its entries are never used.
"""

import ast
import os
import select
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from operator import length_hint
from pathlib import Path
from types import CodeType

from kale_ext.store.attempt import Attempt
from kale_ext.worker.statement_cache import prefetcher
from kale_ext.worker.statement_cache.cache import StatementCache, Tally
from kale_ext.worker.statement_cache.execution import Workplace
from kale_ext.worker.statement_cache.lookup_budget import SLOW_SECONDS
from kale_ext.worker.statement_cache.units import Unit
from kale_ext.worker.statement_cache.unwatched import perf_counter, process_time

_POLL_SECONDS = 0.25
_MAX_IDLE_SHARE = 1.5
"""A prefetcher that uses no CPU is given up once it is this much older than the longest turn."""
_MAX_BUSY_SHARE = 10
"""And one that is at work, this much. On a wrong state, code may never end."""


@dataclass(slots=True)
class _Prefetcher:
    pid: int
    news: int
    """The pipe on which it says how it ended."""
    attempt: Attempt
    began: float
    cpu_ticks: int = -1
    has_ended: bool = False


class TurnsAhead:
    """The prefetchers of one execution of a loop. Call `before_turn` before each item, and `stop` last."""

    def __init__(
        self,
        loop: Unit,
        items: Iterator[object],
        code: CodeType,
        place: Workplace,
        cache: StatementCache,
        spare_cores: int,
        prepare: Callable[[Unit], list[ast.stmt]],
    ) -> None:
        """`code` is that of the loop's statement. In a new prefetcher, `prepare` gives the body."""
        self._prepare = prepare
        self._began = self._cpu = 0.0
        """The time and the processor time at which the last turn began."""
        self._loop = loop
        self._items = items
        self._code = code
        self._place = place
        self._cache = cache
        self._spare_cores = spare_cores
        self._prefetchers: dict[int, _Prefetcher] = {}
        """By the turn that each runs."""
        self._turn = -1
        self._last_turn = float("inf")
        self._longest = 0.0
        self._tally = Tally()
        self._is_stopped = cache.has_prefetchers
        self._outer_prefetcher = cache.prefetcher
        cache.tallies.append(self._tally)

    def before_turn(self) -> None:
        """Start prefetchers if that pays, and wait for the one that runs the coming turn."""
        if self._is_stopped:
            return
        began = perf_counter()
        with self._place.process.tracer.own_work():
            is_first = self._turn < 0
            pays = self._cache.is_likely_slow(self._loop) if is_first else self._judge_last_turn()
            self._turn += 1
            if pays and not self._is_stopped:
                self._start_prefetchers(must_watch=is_first)
            self._wait()
        self._cache.add_covered_time(perf_counter() - began)
        self._tally.clear()
        self._began, self._cpu = perf_counter(), process_time()

    def stop(self) -> None:
        """End the prefetchers. No more are started."""
        self._is_stopped = True
        with self._place.process.tracer.own_work():
            for turn in list(self._prefetchers):
                self._drop(turn)
        self._cache.tallies[:] = [each for each in self._cache.tallies if each is not self._tally]
        self._cache.prefetcher = self._outer_prefetcher

    def _judge_last_turn(self) -> bool:
        """Whether more prefetchers would pay. If it shows that none ever will, they are stopped."""
        seconds, tally = perf_counter() - self._began, self._tally
        had_prefetcher = self._turn in self._prefetchers
        if had_prefetcher:
            self._drop(self._turn)
        if tally.from_prefetcher:
            return True
        if seconds < SLOW_SECONDS or (tally.reused and not tally.saved):
            for turn in list(self._prefetchers) if not self._longest else ():
                self._drop(turn)
            return False
        self._longest = max(self._longest, seconds)
        uses_other_cores = process_time() - self._cpu > prefetcher.MAX_CORES_USED * seconds
        builds_on_last_turn = not tally.changed_variables <= self._loop.binds
        if had_prefetcher or uses_other_cores or builds_on_last_turn or not tally.saved:
            self.stop()
        return True

    def _start_prefetchers(self, must_watch: bool = False) -> None:
        if remaining := length_hint(self._items) if type(self._items).__module__ == "builtins" else 0:
            self._last_turn = min(self._last_turn, self._turn + remaining - 1)
        is_waiting = self._turn in self._prefetchers and not self._prefetchers[self._turn].has_ended
        turn = max([self._turn, *self._prefetchers]) + 1
        while (
            turn <= min(self._last_turn, self._turn + 4 * self._spare_cores)
            and sum(not each.has_ended for each in self._prefetchers.values())
            < self._spare_cores + is_waiting
        ):
            with suppress(OSError):  # The system is short of memory or of processes.
                if prefetcher.can_fork(self._place):
                    self._prefetchers[turn] = self._fork(turn, must_watch)
            if turn not in self._prefetchers:
                self._last_turn = self._turn
                return
            self._cache.has_prefetchers = True
            turn += 1

    def _fork(self, turn: int, must_watch: bool) -> _Prefetcher:
        attempt = Attempt(Path(self._place.task.folder, f"prefetcher-{os.urandom(4).hex()}"))

        def prepare() -> list[ast.stmt]:
            self._cache.become_prefetcher(attempt.folder.name)
            return self._prepare(self._loop)

        work = prefetcher.Work(
            self._loop, self._items, turn - self._turn, self._code, attempt, must_watch, prepare
        )
        pid, news = prefetcher.start(work, self._place)
        return _Prefetcher(pid, news, attempt, perf_counter())

    def _wait(self) -> None:
        awaited = self._prefetchers.get(self._turn)
        while awaited and not awaited.has_ended:
            running = {each.news: turn for turn, each in self._prefetchers.items() if not each.has_ended}
            waiting = select.poll()
            for news in running:
                waiting.register(news, select.POLLIN)
            ready = waiting.poll(_POLL_SECONDS * 1000)
            for news, _ in ready:
                self._note_end(running[news])
            if not ready and self._is_stuck(awaited):
                self.stop()
                return
            self._start_prefetchers()
        self._cache.prefetcher = awaited.attempt.folder.name if awaited else self._outer_prefetcher

    def _note_end(self, turn: int) -> None:
        ended = self._prefetchers[turn]
        ended.has_ended = True
        if os.read(ended.news, 1) == prefetcher.DONE:
            self._longest = max(self._longest, perf_counter() - ended.began)
        else:  # There is no such turn, or no prefetcher can run it.
            self._last_turn = min(self._last_turn, turn)

    def _is_stuck(self, awaited: _Prefetcher) -> bool:
        """Whether to give a prefetcher up. A lock that another thread held at the fork stays locked in it."""
        before, awaited.cpu_ticks = awaited.cpu_ticks, prefetcher.cpu_ticks(awaited.pid)
        share = _MAX_IDLE_SHARE if before == awaited.cpu_ticks else _MAX_BUSY_SHARE
        return perf_counter() - awaited.began > share * self._longest + 1

    def _drop(self, turn: int) -> None:
        dropped = self._prefetchers.pop(turn)
        prefetcher.end(dropped.pid, dropped.attempt, self._place)
        with suppress(OSError):
            os.close(dropped.news)
        self._cache.has_prefetchers = bool(self._prefetchers)
