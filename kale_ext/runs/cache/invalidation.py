"""Every way in which a cache entry can be out of date, each with its code and the reason to give."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from kale_ext.executors.base import Executor
from kale_ext.executors.installed_packages import UNVERSIONED
from kale_ext.model.cache import CacheEntry
from kale_ext.model.changes import file_changes
from kale_ext.model.manifest import UNSAVED, Manifest, describe, is_variable, split_reference
from kale_ext.model.namespace_state import MOVED, NamespaceState
from kale_ext.model.plan import Part, Plan
from kale_ext.model.traces import EVERY_VARIABLE, TODAY, Traces
from kale_ext.resources.quantities import seconds_in
from kale_ext.runs.cache.imports import ImportChecker
from kale_ext.runs.cache.keys import REASONS, CacheKeys
from kale_ext.runs.cache.output_files import can_restore
from kale_ext.runs.selection import StepSelection

_SPECIAL_VARIABLE_REASONS = {
    EVERY_VARIABLE: "the environment changed",
    TODAY: "it reads the date, and that changed",
}


@dataclass(frozen=True, slots=True)
class Miss:
    """Why a part cannot be taken from the cache."""

    code: str
    """Such as "input", "file", or the aspect of the cache key that differs."""
    reason: str
    """For the user, as a clause about the step."""
    is_final: bool = True
    """False if a step above may yet put it right, by what it gives or by the files that it writes."""


@dataclass(frozen=True, slots=True)
class EntryChecker:
    """Compares a cache entry with the notebook, the files and the environment as they are now."""

    plan: Plan
    folder: Path
    keys: CacheKeys
    imports: ImportChecker
    selection: StepSelection
    executor: Executor
    restores_files: bool
    """Whether an output that has changed may be put back from its copy."""

    def misses(
        self,
        entry: CacheEntry,
        part: Part,
        state: NamespaceState,
        key: dict[str, str],
        accept_uncacheable: bool = False,
        expected_files: Mapping[str, str] | None = None,
    ) -> Iterator[Miss]:
        """Each reason not to use the entry. The cheap checks come first, so take only as many as needed."""
        traces = entry.manifest.traces or Traces(uncacheable_reason="left no traces")
        yield from (Miss(aspect, REASONS[aspect]) for aspect in key if key[aspect] != entry.key.get(aspect))
        if entry.manifest.is_never_cached or (
            traces.uncacheable_reason and not accept_uncacheable and not self.plan.options_of(part).cache
        ):
            yield uncacheable(part, entry.manifest, traces.uncacheable_reason)
        if traces.uncacheable_reason and not accept_uncacheable:
            yield from self._age(entry.manifest, part, traces.uncacheable_reason)
        yield from (Miss("import", reason) for reason in self.imports.changes(entry, part))
        yield from self._inputs(entry.manifest, part, state)
        yield from self._outputs(entry, part, state)
        yield from self._unpicklable_outputs(entry.manifest, part)
        yield from self._environment(entry)
        yield from self._packages(entry, traces)
        yield from self._files(entry, traces, expected_files)

    def _age(self, manifest: Manifest, part: Part, reason: str) -> Iterator[Miss]:
        """A result that cannot be vouched for lasts as long as its tag says, from when the part began."""
        age = self.plan.options_of(part).cache_age
        if age and not 0 <= time.time() - manifest.started < seconds_in(age):
            yield Miss("too-old", f"it {reason}, and its result is too old for cache:{age}")

    def _inputs(self, manifest: Manifest, part: Part, state: NamespaceState) -> Iterator[Miss]:
        for key, stamp in manifest.read_segments.items():
            segment = state.segments.get(key)
            # Of the replayable statements, only a parameter keeps its id when its value changes.
            if (
                segment
                and not segment.part
                and segment.digest != stamp
                and not stamp.startswith(MOVED)
                and not segment.updates
            ):
                yield Miss("parameter", f"the parameter {describe(segment.name)} changed")
        conflict = state.conflict(manifest)
        if conflict and conflict.writer:
            subject = conflict.subject
            if conflict.name is not None and is_variable(conflict.name):
                subject = f"its input {subject}"
            yield Miss("input", f"{subject} changed", is_final=False)
        elif conflict:
            yield Miss("definition", f"the definition of {conflict.subject} changed")
        read_now = (*part.reads, *state.names) if part.reads_all else part.reads
        taken = manifest.read_names.keys() | manifest.updates.keys()
        for name in read_now:
            if name in state.names and name.isidentifier() and name not in taken:
                yield Miss("new-input", f"it now reads {describe(name)}")

    def _outputs(self, entry: CacheEntry, part: Part, state: NamespaceState) -> Iterator[Miss]:
        """What is wanted of the part now, and was not saved when the entry was made."""
        manifest = entry.manifest
        for name, variable in part.metrics.items():
            if entry.metrics.get(name) != variable:
                yield Miss("new-metric", f"it now has the metric '{variable}'")
        wanted = manifest.names if part.saves_all else part.saves
        for name in wanted:
            if manifest.names.get(name) == UNSAVED:
                yield Miss("unsaved-output", f"{describe(name)} is needed now, and was not saved")
        unsaved_changes = [key for key, move in manifest.moves.items() if move.table is None]
        if unsaved_changes:
            dead = self.selection.dead_variables(part, state)
            for key in state.segments_to_save(part, manifest, unsaved_changes, dead):
                name = describe(state.segments[key].name)
                yield Miss("unsaved-output", f"its change to {name} is needed now, and was not saved")

    def _unpicklable_outputs(self, manifest: Manifest, part: Part) -> Iterator[Miss]:
        """Values that another job reads, and that existed only in the process that made the entry."""
        if not manifest.keep_alive:
            return
        for name, target in manifest.values_given().items():
            segment = manifest.segments.get(split_reference(target)[0])
            if segment and segment.unpicklable_reason and self.selection.is_read_outside_job(name, part):
                reason = f"{describe(name)} holds {segment.unpicklable_reason}, which cannot be saved"
                yield Miss("unpicklable-output", reason)

    def _environment(self, entry: CacheEntry) -> Iterator[Miss]:
        for name, value in entry.variables.items():
            if self.keys.variable(name) != value:
                reason = _SPECIAL_VARIABLE_REASONS.get(name, f"the environment variable {name} changed")
                yield Miss("environment", reason)

    def _packages(self, entry: CacheEntry, traces: Traces) -> Iterator[Miss]:
        installed = self.executor.packages(tuple(traces.search_path))
        for module, release in entry.packages.items():
            now = installed.get(module, "")
            if now == release:
                continue
            if module.startswith("$"):  # Dask reports its workers' environment among their packages.
                yield Miss("environment", f"the workers' environment variable {module[1:]} changed")
            elif UNVERSIONED in now + release:
                yield Miss("package", f"an import of {module} would now find another file")
            else:
                change = f"from {release or 'absent'} to {now or 'absent'}"
                yield Miss("package", f"the package {module} changed, {change}")

    def _files(self, entry: CacheEntry, traces: Traces, expected: Mapping[str, str] | None) -> Iterator[Miss]:
        if change := self.executor.library_change(traces):
            yield Miss(change.code, change.reason)
        for change in file_changes(traces, self.folder, expected):
            is_output = change.code == "output-file"
            if not (is_output and self.restores_files and can_restore(entry, change.path, self.folder)):
                yield Miss(change.code, change.reason, is_final=not change.path)


def uncacheable(part: Part, manifest: Manifest, reason: str) -> Miss:
    """The miss of a part that did something that no trace records, such as using the network."""
    if manifest.is_never_cached:
        return Miss("uncacheable", f"it {reason}, so it is never cached")
    remedy = "tag it" if part.kind == "step" else "move that code to a step, and tag it"
    return Miss(
        "uncacheable",
        f"it {reason}, so it is never cached; to cache it anyway, {remedy} cache:enabled or cache:1h",
    )
