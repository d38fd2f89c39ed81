"""Finds which of a run's statements depend on which, through variables and files."""

from collections.abc import Iterable

from kale_ext.model.report import Statement, StatementFlow
from kale_ext.reports.run_reader import PastRun


class StatementDependencies:
    """The direct and indirect dependencies among the statements that ran, by their ids.

    A set of statements is a bit mask, which keeps thousands of them quick. Each statement counts among
    its own ancestors and descendants.
    """

    def __init__(self, past: PastRun, flows: list[StatementFlow], ran: dict[int, Statement]) -> None:
        through_files = _sources_through_files(past, flows, ran)
        direct_sources = {number: [*flows[number].takes, *through_files[number]] for number in ran}
        self._ancestors: dict[int, int] = {}
        for number, sources in direct_sources.items():
            self._ancestors[number] = _union(self._ancestors, sources) | (1 << number)
        self._descendants = {number: 1 << number for number in ran}
        for number, sources in reversed(direct_sources.items()):
            for source in sources:
                self._descendants[source] |= self._descendants[number]
        self._readers: dict[tuple[int, str], list[int]] = {}
        """For a statement and a variable that it wrote, the statements that read that value."""
        for number in ran:
            for source, names in flows[number].takes.items():
                for name in names:
                    self._readers.setdefault((source, name), []).append(number)

    def sources(self, writers: list[int]) -> list[int]:
        """The statements `writers`, and all that they depend on."""
        return _members(_union(self._ancestors, writers))

    def dependents(self, variable: str, writers: list[int]) -> list[int]:
        """The statements that read the variable as `writers` left it, and all that depend on those."""
        readers = {number for writer in writers for number in self._readers.get((writer, variable), ())}
        return _members(_union(self._descendants, readers - set(writers)))


def _sources_through_files(
    past: PastRun, flows: list[StatementFlow], ran: dict[int, Statement]
) -> dict[int, list[int]]:
    """For each statement, the last statements to write the files that it used."""
    file_writers: dict[str, list[int]] = {}
    open_files: dict[int, set[str]] = {}  # The paths that a statement may hold open for writing
    sources = {}
    for number, statement in ran.items():
        used = (*statement.files_read, *statement.files_written)
        sources[number] = [writer for path in used for writer in file_writers.get(path, ())]
        # A write is seen where the file is opened, so `f.write(x)` is found by its taking `f` from there.
        inherited = {path for source in _handle_sources(past, flows, number) for path in open_files[source]}
        for path in inherited:
            file_writers[path].append(number)
        for path in statement.files_written:
            file_writers[path] = [number]
        open_files[number] = inherited.union(statement.files_written)
    return sources


def _handle_sources(past: PastRun, flows: list[StatementFlow], number: int) -> list[int]:
    """The statements of its own part from which a statement takes what may be an open file.

    Any value without a shape may be one.
    """
    flow = flows[number]
    run = past.parts.get(flow.owner)
    if not run:
        return []

    def has_shape(name: str) -> bool:
        _, shape = run.timings.values.get(name, ("", None))
        return shape is not None

    return [
        source
        for source, names in flow.takes.items()
        if flows[source].owner == flow.owner and not all(map(has_shape, names))
    ]


def _union(masks: dict[int, int], keys: Iterable[int]) -> int:
    union = 0
    for key in keys:
        union |= masks[key]
    return union


def _members(mask: int) -> list[int]:
    """The positions of the bits that are set, the lowest first."""
    return [number for number, bit in enumerate(f"{mask:b}"[::-1]) if bit == "1"]
