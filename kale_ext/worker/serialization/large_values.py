"""Keeps account of the values that are too large to save, without looking into them.

Nothing is known of what such a value holds, so it is taken to hold anything that the parts which reached it
could reach or have made. After `first = orders[0]`, `first` is saved and `orders` counts as pointing into it.
"""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part
from kale_ext.model.traces import variable_state
from kale_ext.store.blobs import digest_of
from kale_ext.worker.serialization.segment_table import LoadedSegment, SegmentTable


@dataclass(slots=True)
class _History:
    """What is known of the parts that made a value."""

    seconds: dict[str, float] = field(default_factory=dict)
    """How long the code of each took."""
    is_irreplaceable: bool = False
    globals_read: dict[str, str | None] = field(default_factory=dict)
    """The names that the parts' functions may read, each with the part that had last bound it by then."""


class LargeValues:
    """One per heap. For each part: `begin`, `take` what it reaches, `end_code`, and `finish`."""

    def __init__(self, table: SegmentTable) -> None:
        self._table = table
        self._histories: dict[str, _History] = {}
        """By the id of each segment that is too large."""
        self.begin(NamespaceState())

    def begin(self, state: NamespaceState) -> None:
        self._state = state
        self._histories = {key: each for key, each in self._histories.items() if key in self._table.loaded}
        self._history = _History()
        self._names: set[str] = set()
        self._packages: set[str] = set()
        self._needs: set[str] = set()

    def rebound_globals(self, segments: Iterable[str]) -> Iterator[str]:
        """The names that a function inside these segments may read, and that have been bound since."""
        for history in filter(None, map(self._histories.get, segments)):
            read = history.globals_read.items()
            yield from (name for name, writer in read if self._state.writers.get(name) != writer)

    def take(self, reached: Iterable[LoadedSegment]) -> None:
        """Note segments that the current part can reach, and so may put into a large value."""
        for loaded in reached:
            self._names |= loaded.names
            self._packages |= loaded.packages
            self._needs |= {loaded.id, *loaded.needs}
            if history := self._histories.get(loaded.id):
                self._history.seconds |= history.seconds
                self._history.is_irreplaceable |= history.is_irreplaceable
                self._history.globals_read |= history.globals_read

    def end_code(self, manifest: Manifest, is_irreplaceable: bool) -> tuple[float, bool]:
        """The seconds that making the part's values again takes, and whether that cannot be done at all."""
        self._history.seconds[manifest.part] = manifest.code_seconds
        self._history.is_irreplaceable |= is_irreplaceable
        return sum(self._history.seconds.values()), self._history.is_irreplaceable

    def finish(self, part: Part, manifest: Manifest, as_python: Callable[[str], str]) -> None:
        """Fill in what the part's large values may hold. `as_python` translates a cell's magics."""
        loaded = self._table.loaded
        large = [loaded[key] for key, segment in manifest.segments.items() if segment.too_large]
        if not large:
            return
        for name in _read_by_functions(as_python(span.source) for span in part.code_spans):
            writer = part.id if name in manifest.names else self._state.writers.get(name)
            self._history.globals_read.setdefault(name, writer)
        near = [loaded[key] for key in (*self._needs, *manifest.segments) if key in loaded]
        self.take(each for each in near if each.id in manifest.segments)
        changeable = {each.id for each in near if each.can_change}
        for each in large:
            self._histories[each.id] = self._history
            if each.can_change:
                each.needs, each.names = changeable - {each.id}, self._names
                each.packages |= self._packages
                segment = manifest.segments[each.id]
                manifest.segments[each.id] = replace(segment, needs=tuple(sorted(each.needs)))


def note_environment(manifest: Manifest, variables: Mapping[str, str], key: str) -> None:
    """Add to a finished part's manifest what tells later whether its unsaved values would come out alike."""
    if manifest.traces:
        for name in manifest.traces.variables:
            manifest.environment[name] = digest_of(ascii((key, variable_state(name, variables))).encode())[
                :16
            ]


def _read_by_functions(sources: Iterable[str]) -> set[str]:
    """The names that are read inside the functions and lambdas of this code, less their arguments."""
    names: set[str] = set()
    for source in sources:
        with suppress(SyntaxError, ValueError, RecursionError):
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
                    arguments = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
                    used = (each for each in ast.walk(node) if isinstance(each, ast.Name))
                    names |= {each.id for each in used if isinstance(each.ctx, ast.Load)} - arguments
    return names
