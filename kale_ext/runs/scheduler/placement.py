"""Chooses the process in which a part runs.

A value that cannot be saved, or a library's state, exists in one process only, which *owns* it. A part that
needs the value runs there. No part may ever need values of two owners: one side would have to be made again,
and its outside effects would happen twice. So a part does not get to become a second owner of anything that
a later part may need together with the first owner's. It is moved to that owner instead, before its first
effect.
"""

import re
from collections.abc import Callable, Iterable

from kale_ext.executors.base import Process
from kale_ext.model.manifest import LIBRARY, Manifest, Segment, is_variable
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part
from kale_ext.model.resources import Allocation
from kale_ext.resources.names import GPU
from kale_ext.runs.scheduler.process_pool import ProcessPool, SentTask
from kale_ext.runs.scheduler.ready_queue import ReadyQueue

_WORD = re.compile(r"""'[^'\n]*'|"[^"\n]*"|#.*|\.\w+|(\w+)""")
"""Its group is a name that is no attribute, and is outside strings and comments."""


class Placement:
    """Knows which process owns what, and which parts belong on the main line."""

    def __init__(
        self,
        queue: ReadyQueue,
        processes: ProcessPool,
        has_main_line: bool,
        last_result: Callable[[Part], Manifest | None],
    ) -> None:
        """`last_result` gives a part's manifest from an earlier run, if its code was the same."""
        self._queue = queue
        self._processes = processes
        self._has_main_line = has_main_line
        self._last_result = last_result
        self._moved: dict[str, str] = {}
        """For each part that is to run in another's process, that other part."""

    def belongs_on_main_line(self, allocation: Allocation) -> bool:
        """Whether a part with this allocation runs on the main line, as all do that have no limits."""
        has_limits = (
            allocation.variables
            or allocation.memory_limit
            or allocation.runtime_limit
            or allocation.amounts.get(GPU)
        )
        return self._has_main_line and not has_limits

    def move(self, part: str, owner: str) -> None:
        """Have a part run in the process of `owner`, in its turn."""
        self._moved[part] = owner
        self._queue.wait_for_turn.add(part)

    def owners_for(self, part: Part, state: NamespaceState) -> set[str]:
        """The parts in whose process this one must run, as it needs what they left there."""
        owners = {segment.part for segment in state.unpicklable_segments(state.input_names(part)).values()}
        owners.update(segment.part for segment in state.large_segments(state.input_names(part)).values())
        owners |= self._owners_of_dropped(part, state)
        return owners | {self._moved[part.id]} if part.id in self._moved else owners

    def _owners_of_dropped(self, part: Part, state: NamespaceState) -> set[str]:
        """The parts that left something open, and bound a name that this part may bind anew or delete.

        In a kernel that closes the file or removes the folder, which only their process can do.
        """
        results = self._queue.validator.results
        left = {key for key, each in results.items() if each.left_open and self._processes.process_of(key)}
        if not left:
            return set()
        words = {word for span in part.code_spans for word in _WORD.findall(span.source)}
        dropped = words.difference(part.reads).union(part.rebinds, part.deletes)
        return {
            key
            for key in left
            for name in dropped & set(results[key].left_names)
            if state.writers.get(name) == key
        }

    def must_avoid_main_line(self, part: Part) -> bool:
        """Whether another process owns something and the main line nothing.

        The main line cannot be held, so a part could not be kept from making it a second owner.
        """
        owned = self.owned_values(part, self._queue.validator.state).values()
        owners = {self._processes.process_of(segment.part) for segment in owned} - {None}
        return bool(owners) and self._processes.main not in owners

    def owned_values(self, part: Part, state: NamespaceState) -> dict[str, Segment]:
        """What exists only in a process, and may be needed by this part or one below it, by name."""
        owned = state.large_segments(state.names) | state.unpicklable_segments(state.names)
        return {name: each for name, each in owned.items() if self._readers([name], part.position - 1)}

    def rival_owner(self, task: SentTask, taken: Manifest) -> str | None:
        """The owner to which a part must be moved before its first effect. `taken` has the part's inputs.

        What the part will leave is not known yet, unless an earlier run shows it.
        """
        part = task.part
        last = self._last_result(part)
        if last:
            return self.rival_of_result(task, last)
        names = [name for name in part.saves if is_variable(name)]
        if taken.uses_unknown_libraries or part.sets_up or part.saves_all or task.place == "ahead":
            names.append(LIBRARY)
        return self._rival(task, names)

    def rival_of_result(self, task: SentTask, manifest: Manifest) -> str | None:
        """The owner in whose process a part should have run, given what the part has left in its own."""
        return self._rival(task, self.left_in_process(task.part, manifest))

    def left_in_process(self, part: Part, manifest: Manifest) -> list[str]:
        """The names of what a part left that exists only in its process, and that a later part may need."""
        after = NamespaceState(manifest.values_given(), segments=manifest.segments, moves=manifest.moves)
        names = {
            each.name for each in manifest.segments.values() if each.unpicklable_reason or each.too_large
        }
        names.update(after.unpicklable_segments(after.names))
        return [name for name in sorted(names) if self._readers([name], part.position)]

    def _rival(self, task: SentTask, names: list[str]) -> str | None:
        """A part in another process that owns something which a later part needs together with `names`."""
        readers = self._readers(names, task.part.position)
        if not readers:
            return None
        for name, segment in self.owned_values(task.part, self._queue.validator.state).items():
            owner = self._processes.process_of(segment.part)
            is_elsewhere = owner is not None and owner is not task.process
            if is_elsewhere and (
                task.place == "ahead" or readers & self._readers([name], task.part.position)
            ):
                return segment.part
        return None

    def has_other_owner(self, part: Part, process: Process | None) -> bool:
        """Whether something that this part or a later one may need is owned by another process than this."""
        owned = self.owned_values(part, self._queue.validator.state).values()
        return any(self._processes.process_of(segment.part) not in (None, process) for segment in owned)

    def _readers(self, names: Iterable[str], below: int) -> set[str]:
        """The parts below a position that may need any of these names."""
        wanted = set(names)
        if not wanted:
            return set()
        by_all = not all(map(is_variable, wanted))
        return {
            part.id
            for part in self._queue.parts.values()
            if part.position > below
            and ((by_all and part.kind != "metrics") or part.reads_all or not wanted.isdisjoint(part.reads))
        }
