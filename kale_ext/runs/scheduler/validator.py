"""The results of a run so far, checked in notebook order.

Parts run as early as the plan allows. A result is *committed* once every part above it is, and it
took exactly what those parts left. A result that took something else is stale, and must be made again.
"""

from bisect import bisect_left
from collections.abc import Iterable

from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import Conflict, NamespaceState, file_conflict
from kale_ext.model.plan import Part, Plan, ReplayableStatement


class ResultValidator:
    """Holds the results of a run, and the namespace state that the committed ones add up to."""

    def __init__(self, plan: Plan, parameters: dict[str, str]) -> None:
        self.results: dict[str, Manifest] = {}
        """The manifest of each part that has finished, well or not."""
        self._parts = plan.parts
        self._replayables = plan.replayables
        self._replayable_positions = [replayable.position for replayable in plan.replayables]
        self._parameters = parameters
        self._rewind()

    def _rewind(self) -> None:
        """Take back every commit. The results stay, and are checked again."""
        self.committed: dict[str, None] = {}
        """The ids of the committed parts, as an ordered set."""
        self._with_files: list[Manifest] = []
        self.state = NamespaceState.of(
            self._replayables_between(0, self.next.position if self.next else 0), self._parameters
        )
        """The state above the first uncommitted part."""

    @property
    def next(self) -> Part | None:
        """The first uncommitted part."""
        return self._parts[len(self.committed)] if len(self.committed) < len(self._parts) else None

    def _replayables_between(self, start: int, end: int) -> tuple[ReplayableStatement, ...]:
        return self._replayables[
            bisect_left(self._replayable_positions, start) : bisect_left(self._replayable_positions, end)
        ]

    def replayables_above(self, part: Part) -> tuple[ReplayableStatement, ...]:
        return self._replayables_between(0, part.position)

    def succeeded(self, part: str) -> bool:
        manifest = self.results.get(part)
        return manifest is not None and not manifest.failure and not manifest.missing_input

    def conflicts(self, manifest: Manifest) -> Iterable[Conflict]:
        """How the first uncommitted part's result disagrees with what the parts above it left."""
        if found := self.state.conflict(manifest):
            yield found
        yield from filter(None, (file_conflict(earlier, manifest) for earlier in self.file_users(manifest)))

    def ended_after(self, manifest: Manifest) -> list[str]:
        """The committed parts that had not ended when this one began."""
        above = (self.results[part] for part in self.committed if self.succeeded(part))
        return [other.part for other in above if other.started + other.seconds > manifest.started]

    def file_users(self, manifest: Manifest) -> list[Manifest]:
        """The committed results that may have a file in common with this one."""
        return self._with_files if manifest.files_read or manifest.files_written else []

    def commit(self) -> None:
        """Commit the first uncommitted part, which has succeeded, failed or been skipped."""
        part = self._parts[len(self.committed)]
        self.committed[part.id] = None
        if self.succeeded(part.id):
            manifest = self.results[part.id]
            self.state.extend([manifest], self._parameters)
            if manifest.files_read or manifest.files_written:
                self._with_files.append(manifest)
        if self.next:
            self.state.extend(self._replayables_between(part.position, self.next.position), self._parameters)

    def discard(self, part: str) -> None:
        """Forget a part's result."""
        self.results.pop(part, None)
        if part in self.committed:
            self._rewind()

    def state_for(
        self, part: Part, needed: Iterable[str], assumed: dict[str, Manifest]
    ) -> NamespaceState | None:
        """The best guess at the state above a part; None if a result that it needs looks stale."""
        if self.next is None or part.id == self.next.id:
            return self.state
        state, position = self.state.copy(), self.next.position
        for above in self._parts[len(self.committed) :]:
            state.extend(self._replayables_between(position, above.position), self._parameters)
            position = above.position
            if above.id == part.id:
                break
            if above.id in assumed:
                state.extend([assumed[above.id]], self._parameters)
            elif self.succeeded(above.id):
                if state.conflict(self.results[above.id]) is None:
                    state.extend([self.results[above.id]], self._parameters)
                elif above.id in needed:
                    return None
        return state
