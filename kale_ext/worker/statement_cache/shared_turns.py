"""Spreads a loop over a cluster: prefetchers on other workers run a share of its turns.

The loop writes its progress to its attempt's folder. If it is slow, the scheduler sends the same part to
further processes, held before any effect. Each runs the part up to the loop, and there forks one prefetcher
at a time. Two notes in the store go with a turn: who runs it, and the entries that came of it.

As on one machine, the loop runs every turn itself, and takes an entry only if its own key is the same.
"""

import ast
import os
from collections.abc import Callable, Iterator
from itertools import count
from operator import length_hint
from pathlib import Path
from time import sleep
from types import CodeType

from kale_ext.model.statement_cache import LoopProgress
from kale_ext.store.attempt import Attempt
from kale_ext.store.notes import Notes
from kale_ext.worker.statement_cache import prefetcher
from kale_ext.worker.statement_cache.cache import Tally
from kale_ext.worker.statement_cache.turn_cache import TurnCache
from kale_ext.worker.statement_cache.units import Unit
from kale_ext.worker.statement_cache.unwatched import perf_counter

_LOOP = "loop"
"""Stands for the loop itself, in the note on who runs a turn."""
_SLOW_TURN_SECONDS = 0.25
_POLL_SECONDS = 0.02
_MAX_POLL_SECONDS = 1.0
_MAX_WAIT_SHARE = 3
"""The loop waits for a turn this many times as long as the longest took. The prefetcher may have died."""
_MIN_WAIT_SECONDS = 5.0
_MAX_TIMEOUTS = 2
_MAX_QUICK_TURNS = 10
"""After so many quick turns in a row the notes cost more than they can save."""


def _notes_of(cache: TurnCache, loop: str) -> Notes:
    return Notes(Path(cache.place.task.blobs[0]), f"{cache.topic} {loop}")


class SharedTurns:
    """The loop's side, for one execution of it. Call `before_turn` before each item, and `stop` last."""

    def __init__(self, name: str, items: Iterator[object], cache: TurnCache) -> None:
        self._name = name
        self._items = items
        self._cache = cache
        self._notes = _notes_of(cache, name)
        self._began = perf_counter()
        """When the last turn began."""
        self._lead_seconds = self._began - cache.began
        self._turn = -1
        self._longest = 0.0
        self._timeouts = self._quick_turns = 0
        self._was_prefetched = self._is_stopped = False
        self._tally = Tally()
        cache.tallies.append(self._tally)
        cache.has_prefetchers = True

    def before_turn(self) -> None:
        """Claim the coming turn, or wait for the entries of the prefetcher that has."""
        if self._is_stopped:
            return
        if self._turn >= 0 and not self._still_pays():
            return self.stop()
        self._turn += 1
        self._tally.clear()
        with self._cache.place.process.tracer.own_work():
            self._report()
            self._cache.drop_entries()
            self._was_prefetched = self._is_slow and self._take_turn()
        self._began = perf_counter()
        return None

    def stop(self) -> None:
        """Have the prefetchers ended. No more are started."""
        if not self._is_stopped:
            self._is_stopped, self._cache.has_prefetchers = True, False
            self._cache.tallies[:] = [each for each in self._cache.tallies if each is not self._tally]
            self._cache.drop_entries()
            with self._cache.place.process.tracer.own_work():
                self._report()

    @property
    def _is_slow(self) -> bool:
        return self._longest >= _SLOW_TURN_SECONDS

    def _still_pays(self) -> bool:
        seconds, was_reused = perf_counter() - self._began, bool(self._tally.from_prefetcher)
        self._longest = max(self._longest, seconds, self._cache.longest_entry())
        is_quick = seconds < _SLOW_TURN_SECONDS and not was_reused
        self._quick_turns = self._quick_turns + 1 if is_quick and self._is_slow else 0
        was_in_vain = self._was_prefetched and not was_reused and not is_quick
        return not was_in_vain and self._timeouts < _MAX_TIMEOUTS and self._quick_turns < _MAX_QUICK_TURNS

    def _report(self) -> None:
        left = length_hint(self._items, -1) if type(self._items).__module__ == "builtins" else -1
        place = self._cache.place
        progress = LoopProgress(
            self._name,
            self._turn,
            left - 1 if left >= 0 else None,
            self._is_slow,
            self._is_stopped,
            self._lead_seconds,
            str(place.folder),
        )
        Attempt(Path(place.task.folder)).add_loop_progress(progress)

    def _take_turn(self) -> bool:
        """Returns whether a prefetcher has run the turn."""
        if self._notes.add(f"runner {self._turn}", _LOOP) in (_LOOP, None):
            return False
        began = perf_counter()
        while (digest := self._notes.read(f"entries {self._turn}")) is None:
            waited = perf_counter() - began
            if waited > max(_MAX_WAIT_SHARE * self._longest, _MIN_WAIT_SECONDS):
                self._timeouts += 1
                return False
            sleep(min(max(waited / 20, _POLL_SECONDS), _MAX_POLL_SECONDS))
        self._timeouts = 0
        self._cache.load_entries(digest)
        return True


def prefetch_turns(
    progress: LoopProgress,
    loop: Unit,
    items: Iterator[object],
    code: CodeType,
    cache: TurnCache,
    prepare: Callable[[Unit], list[ast.stmt]],
) -> None:
    """The other side: run those of the loop's later turns that nobody has claimed, one fork at a time."""
    place, notes, name = cache.place, _notes_of(cache, progress.loop), os.urandom(6).hex()
    attempt = Attempt(Path(place.task.folder, f".prefetcher-{name}"))

    def prepare_fork() -> list[ast.stmt]:
        cache.become_prefetcher(name)
        cache.entries.file = attempt.folder / "entries"
        return prepare(loop)

    if not prefetcher.can_fork(place):
        return
    for turn in _claimed_turns(progress, notes, name):
        pid, news = prefetcher.start(
            prefetcher.Work(loop, items, turn, code, attempt, False, prepare_fork), place
        )
        has_run = os.read(news, 1) == prefetcher.DONE
        os.close(news)
        digest, blobs = cache.save_entries(attempt.folder / "entries", progress.folder)
        notes.add(f"entries {turn}", digest, blobs)
        prefetcher.end(pid, attempt, place)
        if not has_run:
            return


def _claimed_turns(progress: LoopProgress, notes: Notes, name: str) -> Iterator[int]:
    """Claims one turn after another. Between any two, one is left to the loop, which would else only wait."""
    has_left_one = True
    for turn in count(progress.turn + 1):
        if progress.later_turns is not None and turn > progress.turn + progress.later_turns:
            return
        runner = notes.add(f"runner {turn}", name if has_left_one else _LOOP)
        if runner is None:
            return
        if runner == name:
            yield turn
        has_left_one = runner == _LOOP or (has_left_one and runner != name)
