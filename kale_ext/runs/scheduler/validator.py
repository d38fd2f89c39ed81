"""The results of a run so far, checked in notebook order.

Parts run as early as the plan allows. A result is *committed* once every part above it is, and it
took exactly what those parts left. A result that took something else is stale, and must be made again.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable
from pathlib import Path

from kale_ext.model.changes import is_same_source
from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import Conflict, NamespaceState
from kale_ext.model.plan import Part, Plan, ReplayableStatement
from kale_ext.model.traces import Traces, is_in_packages
from kale_ext.util.file_state import holds


class ResultValidator:
    """Holds the results of a run, and the namespace state that the committed ones add up to."""

    def __init__(self, plan: Plan, parameters: dict[str, str], folder: Path, is_cluster: bool) -> None:
        self.results: dict[str, Manifest] = {}
        """The manifest of each part that has finished, well or not."""
        self._folder = folder
        self._is_cluster = is_cluster
        self._parts = plan.parts
        self._replayables = plan.replayables
        self._replayable_positions = [replayable.position for replayable in plan.replayables]
        self._parameters = parameters
        self._rewind()

    def _rewind(self) -> None:
        """Take back every commit. The results stay, and are checked again."""
        self.committed: dict[str, None] = {}
        """The ids of the committed parts, as an ordered set."""
        self._with_effects: list[tuple[Manifest, Traces]] = []
        self._submodules: dict[str, None] = {}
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

    def file_conflict(self, manifest: Manifest, is_cached: bool) -> Conflict | None:
        """A file that the first uncommitted part used before a part above it had finished with the file.

        The lists of paths catch a file that was read while it was being written. The states catch all else,
        such as a folder that was renamed.
        """
        traces, overlapping = manifest.traces, self._ended_after(manifest.started)
        for above, did in overlapping:
            if any(map(is_in_packages, did.output_files)):  # Reading installed files is not recorded.
                return Conflict(above.part, "the packages that it installed")
        if not traces or not (traces.input_files or traces.output_files):
            return None
        for above, did in overlapping:
            path = min(did.output_files.keys() & traces.input_files.keys(), default=None)
            if path:
                return Conflict(above.part, f"the file {path}")
            if did.unwatched and not is_cached:
                return Conflict(above.part, "the files that it may have written")
        if self._is_cluster and not overlapping:
            return None  # Its workers may have files that this machine has not.
        # A part above may also just have waited for the file, which another program writes.
        path = self.changed_file(traces, with_outputs=is_cached)
        return Conflict(overlapping[-1][0].part if overlapping else "", f"the file {path}") if path else None

    def was_written_since(self, paths: set[str], moment: float) -> bool:
        """Whether a committed part that ended after this moment wrote any of these paths."""
        return any(not paths.isdisjoint(did.output_files) for _, did in self._ended_after(moment))

    def has_written_files(self, ignored: set[str]) -> bool:
        """Whether any committed part, other than these, wrote a file."""
        return any(did.output_files and above.part not in ignored for above, did in self._with_effects)

    def _ended_after(self, moment: float) -> list[tuple[Manifest, Traces]]:
        return [(above, did) for above, did in self._with_effects if above.started + above.seconds > moment]

    def submodules_named_by(self, part: Part) -> list[str]:
        """The submodules that committed parts imported, and that this part may reach by their parents."""
        names = {name for span in part.code_spans for name in re.findall(r"\.(\w+)", span.source)}
        return [
            name
            for name in self._submodules
            if names.issuperset(name.split(".")[1:])
            and not any(f"{path}.".startswith(f"{name}.") for path in part.imported_above)
        ]

    def changed_file(self, traces: Traces, with_outputs: bool) -> str | None:
        """A path that is no longer as a part found it, or, `with_outputs`, as the part left it."""
        states = {
            path: state for path, state in traces.input_files.items() if path not in traces.output_files
        }
        if with_outputs:
            states |= traces.output_files
        changed = (path for path, state in states.items() if not holds(state, self._folder / path))
        return next((path for path in changed if not is_same_source(traces, path, self._folder)), None)

    def file_sources(self, manifest: Manifest) -> dict[str, str]:
        """The committed parts that wrote a file which this part read, each with one such file."""
        read = manifest.traces.input_files if manifest.traces else {}
        shared = ((above.part, did.output_files.keys() & read.keys()) for above, did in self._with_effects)
        return {part: min(paths) for part, paths in shared if paths}

    def commit(self) -> None:
        """Commit the first uncommitted part, which has succeeded, failed or been skipped."""
        part = self._parts[len(self.committed)]
        self.committed[part.id] = None
        if self.succeeded(part.id):
            manifest = self.results[part.id]
            self.state.extend([manifest], self._parameters)
            self._submodules |= dict.fromkeys(manifest.submodules)
            if manifest.traces and manifest.traces.has_effects:
                self._with_effects.append((manifest, manifest.traces))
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
