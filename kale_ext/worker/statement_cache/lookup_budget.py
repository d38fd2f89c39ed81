"""Decides how much time a unit's lookup may take, so that a first run is about as fast as Run All.

A unit's inputs must be hashed before it runs, when nobody knows yet whether it is slow. A unit that proves
slow is remembered, and gets more time in the next turn or the next run.
"""

from collections.abc import Callable
from dataclasses import dataclass

from kale_ext.worker.statement_cache.units import Unit
from kale_ext.worker.statement_cache.unwatched import perf_counter

SLOW_SECONDS = 0.1
"""A unit that takes longer than this is worth an entry."""
MAX_SAVING_SHARE = 0.25
"""Hashing and saving may take this share of the time that the unit took."""

_FIRST_SECONDS = 0.15
_SHARE_OF_RUN = 0.02
"""Lookups that prove useless may take `_FIRST_SECONDS`, and this share of the process's time."""
_MAX_GUESS_SECONDS = 0.03
_MIN_LIKELY_SECONDS = 0.05
_MAX_USELESS = 2
"""A unit in a loop is only timed after so many useless lookups in a row."""


@dataclass(slots=True)
class _Past:
    """How a unit has fared in this part."""

    seconds: float
    """Its time when it was last slow, in this run or an earlier one; else zero."""
    useless: int = 0
    was_refused: bool = False


class Budget:
    """One per process."""

    def __init__(self) -> None:
        self._began = perf_counter()
        self._wasted = 0.0
        self._past: dict[Unit, _Past] = {}

    def begin_part(self, earlier_seconds: Callable[[Unit], float]) -> None:
        """`earlier_seconds` gives the time that a unit took in an earlier run, if it was slow."""
        self._earlier_seconds = earlier_seconds
        self._past = {}

    def _past_of(self, unit: Unit) -> _Past:
        if unit not in self._past:
            self._past[unit] = _Past(self._earlier_seconds(unit))
        return self._past[unit]

    def was_slow(self, unit: Unit) -> bool:
        return self._past_of(unit).seconds > 0

    def is_given_up(self, unit: Unit) -> bool:
        return unit in self._past and self._past[unit].useless >= _MAX_USELESS

    def seconds_for(self, unit: Unit, is_likely_slow: bool) -> float:
        """How long hashing the unit's inputs may take. Zero or less if it is not worth trying."""
        left = _FIRST_SECONDS + _SHARE_OF_RUN * (perf_counter() - self._began) - self._wasted
        if seconds := self._past_of(unit).seconds:
            return max(seconds * MAX_SAVING_SHARE, left, _MIN_LIKELY_SECONDS)
        return max(left, _MIN_LIKELY_SECONDS) if is_likely_slow else min(left, _MAX_GUESS_SECONDS)

    def note_useful(self, unit: Unit, seconds: float) -> None:
        """Note that a unit, which takes this long, was saved or reused."""
        self._past[unit] = _Past(seconds)

    def note_useless(self, unit: Unit, cost: float, was_refused: bool) -> None:
        """Note a lookup that cost this long and led to nothing, as the unit was quick or cannot be saved."""
        past = self._past_of(unit)
        past.useless += 1
        past.was_refused |= was_refused
        self._wasted += cost

    def note_slow(self, unit: Unit, seconds: float) -> None:
        """Note that a unit was slow. If it was given up for being quick, it gets another try."""
        past = self._past_of(unit)
        past.seconds = seconds
        if not past.was_refused:
            past.useless = 0
