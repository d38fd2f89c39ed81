"""Works out what each part does with the clock: which readings are only printed, and which code is timed."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kale_ext.analysis.ir.cell import digest, lower_cell
from kale_ext.analysis.library_timings import timed_modules
from kale_ext.model.clock_flow import ClockFlow
from kale_ext.model.clock_readings import MAY_READ_A_CLOCK, Function, Readings, Scope, Site
from kale_ext.model.plan import ClockUse, CodeSpan, Part, ReplayableStatement

_Place = tuple[int, int]
"""The number of a span, and a line counted from its start."""
_Stretches = tuple[tuple[str, int, int], ...]
"""See `Part.measured`."""
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


def with_clock_use(parts: Sequence[Part], replayables: Sequence[ReplayableStatement]) -> tuple[Part, ...]:
    """The parts, with their `measured` and `clocks` filled in."""
    pieces: list[tuple[Part | ReplayableStatement, CodeSpan]] = [(each, each.span) for each in replayables]
    pieces += [(part, span) for part in parts for span in part.code_spans]
    pieces.sort(key=lambda piece: piece[0].position)
    sources = [span.source for _, span in pieces]
    modules = timed_modules(sources)
    if not modules and not any(map(MAY_READ_A_CLOCK.search, sources)):
        return tuple(parts)
    stopwatches = _Stopwatches(pieces, logs_are_kept=False)
    with_logs = _Stopwatches(pieces, logs_are_kept=True) if stopwatches.has_logs else None
    return tuple(
        stopwatches.fill(part, modules, with_logs.measured(part) if with_logs else ()) for part in parts
    )


class _Stopwatches:
    """The flow of clock readings through the whole notebook."""

    def __init__(
        self, pieces: list[tuple[Part | ReplayableStatement, CodeSpan]], logs_are_kept: bool
    ) -> None:
        self._spans = [span for _, span in pieces]
        self._statements = [lower_cell(span.source).nodes for span in self._spans]
        self._numbers: dict[str, list[int]] = {}
        for number, (owner, _) in enumerate(pieces):
            self._numbers.setdefault(owner.id, []).append(number)
        self._given: dict[str, dict[str, Readings]] = {}
        """For each part, the readings in the variables that it takes from above."""
        self._left: dict[str, list[Readings]] = {}
        """For each part, the readings in the variables at its end."""
        self._flow = flow = ClockFlow(logs_are_kept)
        size = -1
        while size != (size := flow.size()):
            flow.module = Scope()
            for number, (owner, _) in enumerate(pieces):
                self._walk(number, owner)
        self.has_logs = flow.has_logs
        # The user may load any step's variables after the run.
        for found in set[Readings]().union(*self._left.values()):
            if unused := {each for each in found if each.site not in flow.printed}:
                flow.kept.update(each.site for each in unused)
                flow.keep(each for each in unused if each.form == "duration")
        for given in self._given.values():
            for readings in given.values():
                if not self._clock_to_restart(readings):
                    flow.kept.update(each.site for each in readings if each.form in ("instant", "number"))
        lines = ((self._spans[number], line) for number, line in sorted(flow.printed_lines()))
        self._printed = tuple((span.cell, span.line + line - 1) for span, line in lines)
        self._printed += tuple(sorted(self._printed_in_functions()))
        self._durations: list[tuple[_Place, _Place]] = []
        """The stretches whose length the notebook works out. The others only lie between two time stamps."""
        self._stretches = _merged(sorted(self._timed_stretches()))

    def _walk(self, number: int, owner: Part | ReplayableStatement) -> None:
        flow, numbers = self._flow, self._numbers[owner.id]
        if not isinstance(owner, Part):
            return flow.walk(number, self._statements[number])
        if number == numbers[0]:
            self._given[owner.id] = {n: found for n in owner.reads if (found := flow.module.variables.get(n))}
        flow.walk(number, self._statements[number], prints_are_kept=owner.kind == "metrics")
        if number == numbers[-1]:
            self._left[owner.id] = list(flow.module.variables.values())
            for variable in owner.metrics.values():
                flow.keep(flow.module.variables.get(variable, ()))
        return None

    def _printed_in_functions(self) -> Iterator[tuple[str, int]]:
        """Those lines by function, for a helper process, to which cloudpickle sends no file name."""
        printed = self._flow.printed_lines()
        offsets: dict[str, set[int]] = {}
        for number, body in enumerate(self._statements if any(self._flow.definition_of.values()) else ()):
            for node in (each for top in body for each in ast.walk(top) if isinstance(each, Function)):
                first = min((node.lineno, *(each.lineno for each in node.decorator_list)))
                own = {
                    line - first
                    for line in range(first, (node.end_lineno or 0) + 1)
                    if (number, line) in printed
                }
                offsets[node.name] = offsets.get(node.name, own) & own
        return ((f"def {name}", offset) for name, found in offsets.items() for offset in found)

    def _clock_to_restart(self, readings: Readings) -> str | None:
        """The clock whose own value a variable is sure to have, if there is one."""
        clocks = {self._flow.clocks[each.site] if each.form == "instant" else None for each in readings}
        return clocks.pop() if len(clocks) == 1 else None

    def _timed_stretches(self) -> Iterator[tuple[_Place, _Place]]:
        """The first and the last place of each stretch between two readings that may be compared."""
        stored: list[_Place] = []  # Where an instant goes where it cannot be followed
        late: list[_Place] = []  # Where a kept value may be the difference to such an instant
        timers: set[str] = set()
        for readings, number, line, definition in self._flow.kept_together:
            places = {(each.taken.source, each.taken.line) for each in readings if each.taken}
            is_instant = any(each.form == "instant" for each in readings)
            is_alone = len({each[:2] for each in readings}) == 1
            if is_alone and all(each.form == "text" for each in readings):
                continue
            if definition:
                stored += places
                homes = {self._flow.definition_of[each.site] for each in readings}
                if is_instant or places or is_alone or self._may_pause(definition) or len(homes) > 1:
                    timers.add(definition)
                continue
            if places and not is_alone:
                self._durations.append(self._whole_statements(min(places), max(places), (number, line)))
            if is_instant:
                stored += places
            elif is_alone:
                late += places
            timers.update(self._flow.definition_of[each.site] for each in readings if not each.taken)
        yield from self._durations
        uses = [place for statement in self._uses_of(timers) for place in statement]
        if uses or (stored and late):
            self._durations.append((min(stored + uses), max(uses + late)))
        stored += uses
        if stored:
            yield self._whole_statements(min(stored), max(*stored, *late, min(stored)), None)

    def _may_pause(self, definition: str) -> bool:
        """Whether other code may run between two readings in a definition, as in a context manager."""
        nodes = (
            node for body in self._statements for node in body if getattr(node, "name", "") == definition
        )
        return any(isinstance(each, ast.Yield | ast.ClassDef) for node in nodes for each in ast.walk(node))

    def _uses_of(self, timers: set[str]) -> Iterator[tuple[_Place, _Place]]:
        """The statements that use one of these functions or classes, or something that was made from one."""
        timers = timers - {""}
        classes = {node.name for body in self._statements for node in body if isinstance(node, ast.ClassDef)}
        for number, body in enumerate(self._statements):
            if timers.isdisjoint(re.findall(r"\w+", self._spans[number].source)):
                continue
            for node in body:
                used = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)} & timers
                if used and isinstance(node, Function | ast.ClassDef):
                    timers.add(node.name)
                elif used:
                    yield (number, node.lineno), (number, node.end_lineno or node.lineno)
                    if used & classes and isinstance(node, ast.Assign):
                        timers.update(each.id for each in node.targets if isinstance(each, ast.Name))

    def _whole_statements(self, first: _Place, last: _Place, kept: _Place | None) -> tuple[_Place, _Place]:
        """A stretch, widened to the loops in which the time between two turns is measured too."""
        for place in (first, last):
            for loop in (node for top in self._statements[place[0]] for node in ast.walk(top)):
                if isinstance(loop, _LOOPS):
                    start, end = (place[0], loop.lineno), (place[0], loop.end_lineno or loop.lineno)
                    is_within_a_turn = kept is not None and start < first and last <= kept <= end
                    if start <= place <= end and not is_within_a_turn:
                        first, last = min(first, start), max(last, end)
        return first, last

    def measured(self, part: Part) -> _Stretches:
        return tuple(each for number in self._numbers.get(part.id, []) for each in self._measured_in(number))

    def fill(self, part: Part, timed_modules: tuple[str, ...], logged: _Stretches) -> Part:
        flow, numbers = self._flow, self._numbers.get(part.id, [])
        measured = self.measured(part)
        given = self._given.get(part.id, {})
        restartable = {
            name: clock
            for name, readings in given.items()
            if (clock := self._clock_to_restart(readings)) and any(r.site not in flow.kept for r in readings)
        }
        verdicts = [str(site in flow.kept) for site in sorted(flow.clocks) if site.source in numbers]
        definitions = tuple(sorted(self._kept_for_callers(max(numbers, default=0))))
        verdicts += (*definitions, *timed_modules, *["measured"] * bool(measured), *["logged"] * bool(logged))
        summary = digest(*verdicts) if verdicts else ""
        is_inside = any(
            first[0] < number <= last[0] for number in numbers[:1] for first, last in self._durations
        )
        use = ClockUse(self._printed, restartable, timed_modules, definitions, logged, summary, is_inside)
        return replace(part, measured=measured, clocks=use)

    def _kept_for_callers(self, last: int) -> set[str]:
        """The definitions down to a span with a reading that is kept, but need not be in another notebook."""
        flow = self._flow
        inside: set[Site] = {
            each.site
            for readings, _, _, definition in flow.kept_together
            for each in readings
            if definition == flow.definition_of[each.site]
        }
        return {flow.definition_of[site] for site in flow.kept - inside if site.source <= last} - {""}

    def _measured_in(self, number: int) -> Iterator[tuple[str, int, int]]:
        span = self._spans[number]
        for first, last in self._stretches:
            if first[0] <= number <= last[0] and span.has_code:
                start = first[1] if first[0] == number else 1
                end = last[1] if last[0] == number else len(span.source.splitlines())
                yield span.cell, span.line + start - 1, span.line + end - 1


def _merged(stretches: list[tuple[_Place, _Place]]) -> list[tuple[_Place, _Place]]:
    """Sorted stretches without overlaps, and without those that are only one reading."""
    merged: list[tuple[_Place, _Place]] = []
    for first, last in stretches:
        if merged and first <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        elif first != last:
            merged.append((first, last))
    return merged
