"""Reuses or saves each unit as the cell's code reaches it, and counts what that saved."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from types import FunctionType

from kale_ext.model.manifest import Manifest
from kale_ext.model.run import StatementNote
from kale_ext.model.statement_cache import StatementCacheOptions, StatementEntry
from kale_ext.worker.serialization.stdlib import UnpicklableError
from kale_ext.worker.statement_cache.execution import Execution, Workplace
from kale_ext.worker.statement_cache.hashing import Deadline, TooSlowError
from kale_ext.worker.statement_cache.lookup_budget import MAX_SAVING_SHARE, SLOW_SECONDS, Budget
from kale_ext.worker.statement_cache.refusal import RefusedError
from kale_ext.worker.statement_cache.units import Unit
from kale_ext.worker.statement_cache.unwatched import perf_counter

_MIN_OWN_SHARE = 0.2
"""A unit gets no entry if those inside it cover all but this share of its time."""
_MIN_SAVING_SECONDS = 0.1
_MAX_TURN_COST_SHARE = 0.02
"""Turns that build on each other are saved one by one if that costs no more than this share of their time."""
_NO_REASON = RefusedError()


@dataclass(slots=True)
class Running:
    """A unit that has begun."""

    unit: Unit
    entered: float
    began: float = 0.0
    imported: float = 0.0
    """How long imports had taken when it began."""
    execution: Execution | None = None
    """None if the unit is only timed."""
    reason: RefusedError = _NO_REASON
    """Why it was not reused."""
    covered: float = 0.0
    """How much of its time went to units inside it that were saved or reused."""
    explained: float = 0.0
    """How much went to those that have a note of their own."""


@dataclass(slots=True)
class Tally:
    """What the slow units have done since somebody began to count, as in one turn of a loop."""

    saved: int = 0
    reused: int = 0
    from_prefetcher: int = 0
    changed_variables: set[str] = field(default_factory=set)

    def clear(self) -> None:
        self.saved = self.reused = self.from_prefetcher = 0
        self.changed_variables.clear()


class StatementCache:
    """One per part. Each unit calls `enter`, and then either `leave` or `take_value`."""

    def __init__(self, place: Workplace, options: StatementCacheOptions, budget: Budget) -> None:
        self._place = place
        self._options = options
        self._budget = budget
        self._tracer = place.process.tracer
        self._stack: list[Running] = []
        self._value: object = None
        self._slow_code: set[str] | None = None
        self._reused: list[float] = []
        self._notes: defaultdict[tuple[Unit, str, str], float] = defaultdict(float)
        self.prefetcher = ""
        """In a prefetcher, its name. Elsewhere that of the one which has run the present turn."""
        self.is_prefetcher = False
        self.has_prefetchers = False
        """Whether a loop has prefetchers. Those inside it then get none."""
        self.tallies: list[Tally] = []
        budget.begin_part(self._earlier_seconds)

    def _earlier_seconds(self, unit: Unit) -> float:
        if self._slow_code is None:
            self._slow_code = self._place.entries.slow_code()
        latest = self._slow_code and unit.code in self._slow_code and self._place.entries.latest(unit.code)
        return latest.seconds if latest else 0.0

    def is_likely_slow(self, unit: Unit) -> bool:
        """Whether the unit was slow, has such a name, or calls a function of the notebook's."""
        values = map(self._place.variables.get, unit.reads)
        calls_own = any(type(each) is FunctionType and each.__module__ == "__main__" for each in values)
        with self._tracer.own_work():
            return calls_own or unit.has_slow_name or self._budget.was_slow(unit)

    def enter(self, unit: Unit) -> bool:
        """Whether the unit must run. If not, all that it would do has been done."""
        self.unwind(unit.parent)
        running = Running(unit, perf_counter())
        if not self._budget.is_given_up(unit):
            with self._tracer.own_work():
                if self._reuse_or_watch(running):
                    self.add_covered_time(perf_counter() - running.entered)
                    return False
        self._stack.append(running)
        running.began, running.imported = perf_counter(), self._place.surroundings.import_seconds()
        return True

    def take_value(self) -> object:
        """The value of the expression that was just reused."""
        value, self._value = self._value, None
        return value

    def leave(self, unit: Unit, value: object) -> None:
        """End a unit that has run, and save it if that is worth while and safe."""
        ended = perf_counter()
        self.unwind(unit)
        if not self._stack:
            return
        running = self._stack.pop()
        imports = self._place.surroundings.import_seconds() - running.imported
        seconds = ended - running.began - imports
        is_slow = seconds - running.covered >= max(SLOW_SECONDS, seconds * _MIN_OWN_SHARE)
        is_saved = False
        if is_slow or running.execution or running.reason.code:
            with self._tracer.own_work():
                is_saved = self._end(running, value, seconds if is_slow else 0.0)
        if self._stack:
            whole = perf_counter() - running.entered - imports
            self._stack[-1].covered += whole if is_saved else running.covered + whole - seconds
            self._stack[-1].explained += whole if is_slow and running.reason.code else running.explained

    def is_at_top_level(self) -> bool:
        """Whether no loop is running. One that has a magic in it cannot be reused."""
        return not any(running.unit.is_loop for running in self._stack)

    def add_covered_time(self, seconds: float) -> None:
        """Note time that is not the running unit's own."""
        if self._stack:
            self._stack[-1].covered += seconds

    def unwind(self, up_to: Unit | None = None) -> None:
        """Forget the units inside this one that have not ended, as an exception has left them."""
        while self._stack and self._stack[-1].unit is not up_to:
            if execution := self._stack.pop().execution:
                with self._tracer.own_work():
                    self._tracer.windows.drop()
                execution.release()

    def become_prefetcher(self, name: str) -> None:
        """Start afresh in a forked process. The objects of the running units stay, and are never freed."""
        self._left_behind, self._stack, self.tallies = self._stack, [], []
        self.prefetcher, self.is_prefetcher = name, True

    def report(self, manifest: Manifest) -> None:
        manifest.reused, manifest.reused_seconds = len(self._reused), sum(self._reused)
        manifest.reuse_notes = [
            StatementNote(unit.cell, unit.line, unit.source, round(seconds, 4), code, reason)
            for (unit, code, reason), seconds in self._notes.items()
        ]

    def _reuse_or_watch(self, running: Running) -> bool:
        """Returns whether the unit was reused."""
        unit, budget = running.unit, self._budget
        seconds = budget.seconds_for(unit, self.is_likely_slow(unit) or unit.is_loop)
        if seconds <= 0:
            return False
        may_have_entry = budget.was_slow(unit) or bool(self.prefetcher and self._earlier_seconds_now(unit))
        execution = None
        try:
            execution = Execution(unit, self._place, Deadline(seconds), looks_afresh=may_have_entry)
            found = execution.find(self._accepts) if may_have_entry else _NO_REASON
        except Exception as error:
            found = _refusal_for(error, "its inputs hold", "its inputs are too large to check")
            if execution:
                execution.release()
                execution = None
        if isinstance(found, RefusedError):
            running.reason, running.execution = found, execution
            if execution:
                execution.watch()
            return False
        entry, result = found
        assert execution
        execution.repeat(entry, result)
        execution.release()
        self._value = result.value
        budget.note_useful(unit, entry.seconds)
        if entry.run != self._options.run:
            self._reused.append(entry.seconds)
        for tally in self.tallies:
            tally.reused += 1
            tally.from_prefetcher += entry.run == self._options.run
        return True

    def _earlier_seconds_now(self, unit: Unit) -> float:
        self._slow_code = None  # A prefetcher may just have found the unit to be slow.
        return self._earlier_seconds(unit)

    def _accepts(self, entry: StatementEntry) -> bool:
        """In one run a statement runs as often as Run All runs it, here or in its turn's prefetcher."""
        if entry.run == self._options.run:
            return bool(entry.prefetcher) and entry.prefetcher == self.prefetcher and not self.is_prefetcher
        return self._options.uses_earlier_runs

    def _end(self, running: Running, value: object, slow_seconds: float) -> bool:
        """Returns whether the unit was saved."""
        unit, execution, began = running.unit, running.execution, perf_counter()
        latest = StatementEntry(
            self._options.run, slow_seconds, self.prefetcher if self.is_prefetcher else ""
        )
        is_saved = False
        if execution and not slow_seconds:
            self._tracer.windows.drop()
        elif execution:
            traces = execution.traces()
            cost = running.began - running.entered
            deadline = Deadline(max(slow_seconds * MAX_SAVING_SHARE - cost, _MIN_SAVING_SECONDS))
            try:
                latest = execution.with_key(latest)
                changed = execution.save(value, traces, latest, deadline)
                is_saved = True
            except Exception as error:
                running.reason = _refusal_for(error, "it leaves", "to save its result would take too long")
        if execution:
            execution.release()
        if slow_seconds:
            self._budget.note_slow(unit, slow_seconds)
            with suppress(OSError):
                self._place.entries.set_latest(unit.code, latest)
            if running.reason.code and slow_seconds - running.explained >= SLOW_SECONDS:
                self._notes[unit, running.reason.code, running.reason.reason] += slow_seconds
        cost = running.began - running.entered + perf_counter() - began
        if is_saved:
            if cost > slow_seconds * _MAX_TURN_COST_SHARE and self._is_saved_with_its_loop(changed):
                self._budget.note_useless(unit, cost, was_refused=True)
            else:
                self._budget.note_useful(unit, slow_seconds)
            for tally in self.tallies:
                tally.saved += 1
                tally.changed_variables |= changed
        elif execution or running.reason.code:
            self._budget.note_useless(unit, cost, was_refused=slow_seconds > 0)
        return is_saved

    def _is_saved_with_its_loop(self, changed: set[str]) -> bool:
        """Whether the unit that has just ended builds on earlier turns, in a loop that is likely to be saved.

        An entry for each epoch of a training loop is then of use only if the loop itself changes. If it does,
        the loop is known to be slow by then, and its turns are saved.
        """
        loop = next((each for each in reversed(self._stack) if each.execution), None)
        if (
            not loop
            or not loop.unit.is_loop
            or changed <= loop.unit.binds
            or self._budget.was_slow(loop.unit)
        ):
            return False
        return self._tracer.windows.is_repeatable_so_far()


def _refusal_for(error: Exception, holds: str, too_slow: str) -> RefusedError:
    """Why a unit is not cached. Whatever has gone wrong here, the notebook goes on without the cache."""
    if isinstance(error, RefusedError):
        return RefusedError(error.code, error.reason)  # Without the traceback, which holds on to values
    if isinstance(error, TooSlowError):
        return RefusedError("cost", too_slow)
    if isinstance(error, UnpicklableError):
        return RefusedError("unsaveable", f"{holds} {error}, which cannot be saved")
    return RefusedError("error", f"the cache failed for it ({type(error).__name__}: {error})")
