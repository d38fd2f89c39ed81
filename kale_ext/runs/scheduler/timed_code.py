"""Which parts would compute something else if they ran early, or were held, because they measure time."""

import re
from collections.abc import Iterable
from functools import cached_property

from kale_ext.model.clocks import ClockNames
from kale_ext.model.plan import Part, Plan
from kale_ext.runs.cache.cache import Cache

_FILE_TIME = re.compile(r"mtime|ctime")


class TimedCode:
    """Answers from the notebook's text, which is searched only when a part is to run ahead."""

    def __init__(self, plan: Plan, cache: Cache) -> None:
        """`cache` knows the stopwatches in the user's own modules."""
        self._cache = cache
        self._plan = plan
        self._continues: dict[str, bool] = {}

    @cached_property
    def _sources(self) -> list[str]:
        spans = [replayable.span for replayable in self._plan.replayables]
        spans += [span for part in self._plan.parts for span in part.code_spans]
        return [span.source for span in spans]

    @cached_property
    def _names(self) -> ClockNames:
        names = ClockNames()
        names.learn(self._sources)
        return names

    @cached_property
    def reads_file_times(self) -> bool:
        """Whether the notebook asks when a file was written."""
        return any(map(_FILE_TIME.search, self._sources))

    def continues_measurement(self, part: Part) -> bool:
        """Whether a part is timed by, or compares a clock with, a reading that a part above it took."""
        if self._cache.is_timed_from_above(part):
            return True
        if part.id not in self._continues:
            names = self._names
            given = names.readings.union(names.instances).intersection(part.reads)
            lines = (line for span in part.code_spans for line in span.source.splitlines())
            self._continues[part.id] = bool(given) and any(map(names.measures, lines))
        return self._continues[part.id]

    def is_timed(self, part: Part, cell: str | None, line: int | None) -> bool:
        """Whether a stopwatch that is kept runs during the statement that begins at this line."""
        stretches = (each for each in self._cache.measured(part) if each[0] == cell)
        return any(line is None or first <= line <= last for _, first, last in stretches)

    def measures_after(self, part: Part, cell: str | None, line: int | None, timers: Iterable[str]) -> bool:
        """Whether a part measures time in the statement that begins at this line, or further down.

        `timers` are the names in the user's modules that measure time.
        """
        names = self._names
        if not names.timers.issuperset(timers):
            names.timers.update(timers)
            names.learn(self._sources)
        for span in reversed(part.code_spans):
            is_held_here = span.cell == cell and line is not None and line >= span.line
            first = line - span.line if is_held_here and line else 0
            if any(map(names.measures, span.source.splitlines()[first:])):
                return True
            if is_held_here:
                break
        return False
