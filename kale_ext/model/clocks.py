"""Finds, by its text, the code whose result depends on how much time passes: stopwatches and timeouts.

Such code must not be held half-way, and must not read its clock before the steps above it have taken their
time. The search errs towards finding too much, which only costs a step its head start.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

_CLOCKS = frozenset(
    {"time", "time_ns", "perf_counter", "perf_counter_ns", "monotonic", "monotonic_ns", "default_timer"}
    | {"now", "utcnow"}
)
_DEADLINE = re.compile(r"(?i)timeout|deadline|time_(limit|budget)|%time|\b(await|asyncio|alarm|setitimer)\b")
_COMPARISON = re.compile(r"(?<!->)(?<!-)[<>]|-(?!>)")
_DEFINITION = re.compile(r"(\s*)(?:async +)?(def|class) +(\w+)")
_TARGET = re.compile(r"(\w+)(?:\[[^=]*\])?\s*(?::[^=]+)?=(?!=)|\bas +(\w+)")
_ALIAS = re.compile(r"\b(\w+) +as +(\w+)")
_CALL = re.compile(r"(\w+)\(")
_WORD = re.compile(r"\w+")


@dataclass(slots=True)
class ClockNames:
    """The names through which some code reads and compares clocks."""

    clocks: set[str] = field(default_factory=lambda: set(_CLOCKS))
    """The functions that give the time."""
    readings: set[str] = field(default_factory=set)
    """The variables and attributes that are assigned the time."""
    timers: set[str] = field(default_factory=set)
    """The functions, classes and instances that measure time or have a deadline."""
    instances: set[str] = field(default_factory=set)
    """Those of `timers` that are instances, and so may have taken a reading already."""
    _classes: set[str] = field(default_factory=set)

    def learn(self, sources: Iterable[str]) -> None:
        """Add the names that these sources define."""
        lines = [line for source in sources for line in source.splitlines() if _is_code(line)]
        before = None
        while before != (found := (len(self.clocks), len(self.readings), len(self.timers))):
            before = found
            self._learn_once(lines)

    def measures(self, line: str) -> bool:
        """Whether a line of code compares times, has a deadline, or uses something that does."""
        if not _is_code(line) or line.lstrip().startswith(("import ", "from ")):
            return False
        words = _WORD.findall(line)
        if _DEADLINE.search(line) or not self.timers.isdisjoint(words):
            return True
        has_time = self._calls_clock(line) or not self.readings.isdisjoint(words)
        return has_time and _COMPARISON.search(line) is not None

    def _calls_clock(self, line: str) -> bool:
        return not self.clocks.isdisjoint(_CALL.findall(line))

    def _learn_once(self, lines: list[str]) -> None:
        enclosing: list[tuple[int, str]] = []
        for line in lines:
            indent = len(line) - len(line.lstrip())
            if not line.lstrip().startswith(")"):  # The end of a long signature
                enclosing = [(depth, name) for depth, name in enclosing if depth < indent]
            if definition := _DEFINITION.match(line):
                enclosing.append((indent, definition[3]))
                if definition[2] == "class":
                    self._classes.add(definition[3])
            if "import " in line:
                for names in (self.clocks, self.timers):
                    names.update([alias for name, alias in _ALIAS.findall(line) if name in names])
                continue
            target = _TARGET.search(line)
            targets = {target[1] or target[2]} if target else set()
            owners = {name for _, name in enclosing if not name.startswith("__")}
            if self.measures(line):
                self.timers |= owners
                if not (self._classes & self.timers).isdisjoint(_CALL.findall(line)):
                    self.timers |= targets
                    self.instances |= targets
            elif self._calls_clock(line):
                self.readings |= targets
                if "return " in line:
                    self.clocks |= owners


def _is_code(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")
