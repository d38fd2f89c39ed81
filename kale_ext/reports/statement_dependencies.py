"""Which of a run's statements rest on which, through variables and files."""

from collections.abc import Iterable

from kale_ext.model.report import Flow, Statement
from kale_ext.reports.run_reader import PastRun


class StatementDependencies:
    """Sets of statements are the bits of an integer, which keeps thousands of them quick."""

    def __init__(self, past: PastRun, flows: list[Flow], ran: dict[int, Statement]) -> None:
        by_file = _takes_by_file(past, flows, ran)
        takes = {number: [*flows[number].takes, *by_file[number]] for number in ran}
        self._above: dict[int, int] = {}
        for number, sources in takes.items():
            self._above[number] = _joined(self._above, sources) | 1 << number
        self._below = {number: 1 << number for number in takes}
        for number, sources in reversed(takes.items()):
            for source in sources:
                self._below[source] |= self._below[number]
        self._readers: dict[tuple[int, str], list[int]] = {}
        for number in ran:
            for source, names in flows[number].takes.items():
                for name in names:
                    self._readers.setdefault((source, name), []).append(number)

    def sources(self, makers: list[int]) -> list[int]:
        """The makers themselves, and all that they rest on."""
        return _members(_joined(self._above, makers))

    def dependents(self, variable: str, makers: list[int]) -> list[int]:
        """The statements that took the variable from its makers, and all that rests on them."""
        readers = {number for maker in makers for number in self._readers.get((maker, variable), ())}
        return _members(_joined(self._below, readers - set(makers)))


def _takes_by_file(past: PastRun, flows: list[Flow], ran: dict[int, Statement]) -> dict[int, list[int]]:
    """For each statement, the last ones to write the files that it used."""
    writers: dict[str, list[int]] = {}
    held: dict[int, set[str]] = {}
    takes = {}
    for number, statement in ran.items():
        used = (*statement.files_read, *statement.files_written)
        takes[number] = [writer for path in used for writer in writers.get(path, ())]
        # A write is seen where the file is opened, so `f.write(x)` is found by its taking `f` from there.
        held[number] = {path for each in _handles(past, flows, number) for path in held[each]}
        for path in held[number]:
            writers[path].append(number)
        writers |= {path: [number] for path in statement.files_written}
        held[number].update(statement.files_written)
    return takes


def _handles(past: PastRun, flows: list[Flow], number: int) -> list[int]:
    """The statements from which this one takes what may be an open file: nothing that has a shape."""
    flow = flows[number]
    if not (run := past.parts.get(flow.owner)):
        return []
    values = run.timings.values
    return [
        source
        for source, names in flow.takes.items()
        if flows[source].owner == flow.owner and any(values.get(n, ("", None))[1] is None for n in names)
    ]


def _joined(sets: dict[int, int], members: Iterable[int]) -> int:
    bits = 0
    for member in members:
        bits |= sets[member]
    return bits


def _members(bits: int) -> list[int]:
    return [number for number, bit in enumerate(f"{bits:b}"[::-1]) if bit == "1"]
