"""Every way in which an entry can fail to stand for a run of its part, each with the reason to give."""

import glob
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kale_ext.executors.base import Executor
from kale_ext.executors.local.packages import UNVERSIONED
from kale_ext.model.cache import CacheEntry
from kale_ext.model.manifest import UNSAVED, Manifest, describe, split_reference
from kale_ext.model.namespace_state import MOVED, NamespaceState
from kale_ext.model.plan import Part, Plan
from kale_ext.model.traces import EVERY_VARIABLE, TODAY, Traces
from kale_ext.runs.cache.keys import CHANGES, Keys, is_quiet
from kale_ext.runs.selection import StepSelection
from kale_ext.util.file_state import ABSENT, has_only_grown, holds

_OF_VARIABLES = {
    EVERY_VARIABLE: "the environment changed",
    TODAY: "a module reads the date, and that changed",
}


@dataclass(frozen=True, slots=True)
class Miss:
    reason: str
    is_final: bool = True
    """False if a step above may yet put it right, by what it gives or by the files that it writes."""


@dataclass(frozen=True, slots=True)
class EntryChecker:
    plan: Plan
    folder: Path
    keys: Keys
    selection: StepSelection
    executor: Executor
    is_read: Callable[[str], bool]
    """Whether some part is known to read this file."""

    def of(
        self, entry: CacheEntry, part: Part, state: NamespaceState, key: dict[str, str], vouched: bool = False
    ) -> Iterator[Miss]:
        """The cheap checks come first, so take only as many as are needed."""
        traces = entry.manifest.traces or Traces(uncacheable_reason="left no traces")
        yield from (Miss(CHANGES[aspect]) for aspect in key if key[aspect] != entry.key.get(aspect))
        if traces.uncacheable_reason and not vouched and not self.plan.options_of(part).cache:
            yield Miss(doubt_reason(part, traces.uncacheable_reason))
        yield from self._imports(entry, part)
        yield from self._inputs(entry.manifest, part, state)
        yield from self._outputs(entry, part, state)
        for name, value in entry.variables.items():
            if self.keys.variable(name) != value:
                yield Miss(_OF_VARIABLES.get(name, f"the environment variable {name} changed"))
        installed = self.executor.packages(tuple(traces.search_path))
        for module, release in entry.packages.items():
            if (now := installed.get(module, "")) != release and module.startswith("$"):
                yield Miss(f"the workers' environment variable {module[1:]} changed")
            elif now != release and UNVERSIONED in now + release:
                yield Miss(f"an import of {module} would now find another file")
            elif now != release:
                yield Miss(f"the package {module} changed, from {release or 'absent'} to {now or 'absent'}")
        yield from self._files(entry.manifest, traces)

    def _imports(self, entry: CacheEntry, part: Part) -> Iterator[Miss]:
        now = self.keys.imports(part)
        # The last part has every import above it, so it proves that a new one works.
        proves = part.id == self.plan.parts[-1].id
        for path in sorted(set(now).symmetric_difference(entry.imports)):
            if path not in now or proves or not is_quiet(path):
                yield Miss(f"the import of {path} was {'added' if path in now else 'removed'} above it")

    def _inputs(self, manifest: Manifest, part: Part, state: NamespaceState) -> Iterator[Miss]:
        for key, stamp in manifest.read_segments.items():
            segment = state.segments.get(key)
            # Of the recipes, only a parameter keeps its id when its value changes.
            if segment and not segment.part and segment.digest != stamp and not stamp.startswith(MOVED):
                yield Miss(f"the parameter {describe(segment.name)} changed")
        if conflict := state.conflict(manifest):
            if conflict.writer:
                owner = "its input " if conflict.subject.startswith("'") else ""
                yield Miss(f"{owner}{conflict.subject} changed", is_final=False)
            else:
                yield Miss(f"the definition of {conflict.subject} changed")
        for name in (*part.reads, *(state.names if part.reads_all else ())):
            if name in state.names and name.isidentifier() and name not in manifest.read_names:
                yield Miss(f"it now reads {describe(name)}")

    def _outputs(self, entry: CacheEntry, part: Part, state: NamespaceState) -> Iterator[Miss]:
        manifest = entry.manifest
        for name, variable in part.metrics.items():
            if entry.metrics.get(name) != variable:
                yield Miss(f"it now has the metric '{name}'")
        for name in manifest.names if part.saves_all else part.saves:
            if manifest.names.get(name) == UNSAVED:
                yield Miss(f"{describe(name)} is needed now, and was not saved")
        dropped = [key for key, move in manifest.moves.items() if move.table is None]
        for key in (
            state.wanted_after(part, manifest, dropped, self.selection.dead_variables(part, state))
            if dropped
            else ()
        ):
            yield Miss(f"its change to {describe(state.segments[key].name)} is needed now, and was not saved")
        for name, target in manifest.names.items() if manifest.keep_alive else ():
            segment = manifest.segments.get(split_reference(target)[0]) if target else None
            if segment and segment.unpicklable_reason and self.selection.is_read_outside_job(name, part):
                yield Miss(f"{describe(name)} holds {segment.unpicklable_reason}, which cannot be saved")

    def _files(self, manifest: Manifest, traces: Traces) -> Iterator[Miss]:
        # What is only ever appended to is a log. That it has grown since is no reason to run.
        logs = {path for path in manifest.files_appended if path not in manifest.files_read}
        logs = {path for path in logs if path in traces.input_files and not self.is_read(path)}
        for path, recorded in traces.output_files.items():
            if not (has_only_grown if path in logs else holds)(recorded, self.folder / path):
                what = "is gone" if holds(ABSENT, self.folder / path) else "changed"
                yield Miss(f"its output {path} {what}" if recorded != ABSENT else f"{path} is back", False)
        for path, recorded in traces.input_files.items():
            if path not in logs and not holds(recorded, self.folder / path):
                yield Miss(_change_of(path, recorded, self.folder / path), False)


def _change_of(name: str, state: str, path: Path) -> str:
    if state.startswith("tree") and glob.has_magic(name):
        return f"the files that match {name} changed"
    kind = "module" if name.endswith(".py") else "folder" if path.is_dir() or "listing" in state else "file"
    what = "has appeared" if ABSENT in state else "changed" if path.exists() else "is gone"
    return f"the {kind} {name} {what}"


def doubt_reason(part: Part, doubt: str) -> str:
    remedy = "tag it" if part.kind == "step" else "move that code to a step, and tag it"
    return f"it {doubt}, so it is never cached; to cache it anyway, {remedy} cache:enabled"
