"""Finds, uses and adds the cached results of parts."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial

from kale_ext.executors.base import Executor
from kale_ext.model.cache import CacheEntry
from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import CodeSpan, Part
from kale_ext.model.resources import Allocation
from kale_ext.model.run import RunRecord
from kale_ext.model.statement_cache import StatementCacheOptions
from kale_ext.model.traces import Traces, is_in_packages
from kale_ext.runs.cache.imports import ImportChecker
from kale_ext.runs.cache.invalidation import EntryChecker, Miss
from kale_ext.runs.cache.keys import CacheKeys, digest
from kale_ext.runs.cache.moved_entries import MovedEntries
from kale_ext.runs.cache.output_files import Restoration, keep_copies, outputs_to_restore
from kale_ext.runs.cache.timed_by_modules import Stretch, TimedByModules
from kale_ext.runs.cache.unused_modules import with_unused_modules_of
from kale_ext.runs.hooks import SchedulerHooks
from kale_ext.runs.request import RunRequest
from kale_ext.runs.selection import StepSelection
from kale_ext.store.attempt import Attempt
from kale_ext.store.blobs import blobs_in
from kale_ext.store.cache_entries import CacheEntries
from kale_ext.store.statement_entries import STATEMENTS_FOLDER, StatementEntries
from kale_ext.store.trust.run_signatures import RunSignatures
from kale_ext.util.installed_files import forget_states
from kale_ext.worker.cell_filenames import cell_filename

_CACHE_OFF = Miss("cache-off", "the cache is off for this run")
_FOREIGN = Miss(
    "unsigned", "its earlier result is not signed as yours; if you trust it, see `kale-ext trust`"
)


class Cache:
    """A notebook's cache entries, as one run sees them."""

    def __init__(
        self,
        request: RunRequest,
        selection: StepSelection,
        entries: CacheEntries,
        executor: Executor,
        allocated: dict[str, Allocation],
        hooks: SchedulerHooks,
        is_cluster: bool,
    ) -> None:
        self._hooks = hooks
        self.entries = entries
        self._search_path: list[str] = []
        self._request = request
        self._executor = executor
        self._allocated = allocated
        self._keys = CacheKeys(request, executor.interpreter())
        self._imports = ImportChecker(selection.plan, entries)
        self._folder = request.notebook.parent
        self._is_cluster = is_cluster
        self._moves = MovedEntries(request, is_cluster)
        # Other trials use the same files meanwhile, and a cluster's workers may have other disks.
        self._restores_files = not hooks.is_shared and not is_cluster
        self._checker = EntryChecker(
            request.plan, self._folder, self._keys, self._imports, selection, executor, self._restores_files
        )

    def key(self, part: Part, state: NamespaceState, previous_entry: str) -> dict[str, str]:
        """The part's cache key. `previous_entry` is that of the part before it in its process, if any."""
        return self._keys.of(part, state, self._allocated[part.id], previous_entry)

    @cached_property
    def _timed_by_modules(self) -> TimedByModules:
        found = TimedByModules(self._request.plan, self._folder)
        for traces in self._latest_traces():
            found.note(traces)
        return found

    def _latest_traces(self) -> Iterator[Traces]:
        """The traces of each part's latest entry, with the paths that they would have now."""
        for latest in filter(None, (self.entries.latest(part.id) for part in self._request.plan.parts)):
            entry = self._moves.adapted(latest)
            if isinstance(entry, CacheEntry) and entry.manifest.traces:
                yield entry.manifest.traces

    def measured(self, part: Part) -> tuple[Stretch, ...]:
        """`Part.measured`, with what the stopwatches in the user's own modules add to it."""
        return part.measured + self._timed_by_modules.stretches_in(part)

    def is_timed_from_above(self, part: Part) -> bool:
        """`ClockUse.is_timed_from_above`, with what the stopwatches in the user's own modules add to it."""
        return part.clocks.is_timed_from_above or self._timed_by_modules.is_timed_from_above(part)

    def statement_options(
        self, part: Part, run: str, spare_cores: int, topic: str = ""
    ) -> StatementCacheOptions | None:
        """How a part that runs is to reuse its statements. None if it is not to.

        On a cluster a part reuses only what its prefetchers make, so it needs a `topic` for their notes.
        """
        request = self._request
        is_off = request.plan.options_of(part).cache is False or request.options["sample"]
        if is_off or part.kind == "metrics" or not (topic or request.options["engine"] == "local"):
            return None
        folder = str(request.project_store().cache / STATEMENTS_FOLDER)
        key = self._keys.of_statements(part, self._allocated[part.id])
        key["imports"] = digest(self._imports.changing_libraries(part))
        origin = None if topic else self._moves.origin
        return StatementCacheOptions(folder, run, key, request.uses_cache, spare_cores, topic, origin=origin)

    def find(
        self,
        part: Part,
        state: NamespaceState,
        previous_entry: str,
        expected_files: Mapping[str, str] | None = None,
    ) -> CacheEntry | Miss:
        """An entry that the part can be taken from, or why the latest one will not do.

        A look ahead gives the `expected_files`: those that the cached parts above will have put back.
        """
        disabled = self._why_disabled(part)
        if self._hooks.is_shared:
            self.entries.refresh(part.id)  # The hooks may accept an entry although the cache is off.
        elif disabled:
            return disabled
        if self._timed_by_modules.stretches_in(part) and not self._request.plan.options_of(part).cache:
            return Miss("uncacheable", "it is timed by a stopwatch in one of your modules")
        key = self.key(part, state, previous_entry)
        latest, latest_miss = self.entries.latest(part.id), None
        for stored in self.entries.of(part.id, digest(key)):
            if not self._may_reuse(stored):
                continue
            entry = self._moves.adapted(with_unused_modules_of(state, stored))
            if isinstance(entry, Miss):
                if latest and stored.name == latest.name and not disabled:
                    latest_miss = entry
                continue
            is_accepted = self._hooks.can_reuse(entry, part, state)
            if disabled and not is_accepted:
                continue
            miss = next(self._checker.misses(entry, part, state, key, is_accepted, expected_files), None)
            miss = miss or self._moves.miss(stored, entry, part, self.entries.path_of(entry))
            if miss is None and self._executor.claim_blobs(entry.blobs) == entry.blobs:
                return entry
            if latest and entry.name == latest.name:
                latest_miss = miss or Miss("values-lost", "its saved values are gone or damaged")
        if found := latest_miss or disabled:
            return found
        if latest and not self._may_reuse(latest):
            return _CACHE_OFF
        if latest and (miss := next(self._checker.misses(latest, part, state, key), None)):
            return miss
        return (
            _FOREIGN if self.entries.has_unsigned(part.id) else Miss("no-entry", "it has no earlier result")
        )

    def use(self, entry: CacheEntry, part: Part, attempt: Attempt) -> Manifest:
        """Fill the attempt's folder as a run of the part would. Raises OSError if the entry has gone."""
        cells = zip(entry.cells, _cells_with_code(part), strict=False)
        moved = {old[0]: (new[0], int(new[1])) for old, new in cells if old != new}
        stored = self.entries.use(entry)
        self._moves.installed.save()
        stored.copy_to(attempt, moved)
        if stored.outputs_digest() == entry.outputs_digest:
            RunSignatures(attempt.folder.parent).add(attempt.outputs_file)
        manifest = manifest_for(part, entry)
        attempt.write_manifest(manifest)
        return manifest

    def files_to_restore(self, entry: CacheEntry) -> list[str]:
        """The outputs that must be put back if an entry that `find` gave is used."""
        return outputs_to_restore(entry, self._folder) if self._restores_files else []

    def restore_files(self, entry: CacheEntry, names: list[str], attempt: Attempt) -> Restoration:
        """Put these of an entry's outputs back. Raises OSError if that cannot be done."""
        restoration = Restoration(entry, self._folder, self.entries.path_of(entry), attempt.folder)
        restoration.restore(names)
        return restoration

    def add(
        self,
        part: Part,
        key: dict[str, str],
        manifest: Manifest,
        attempt: Attempt,
        run: RunRecord,
        is_reusable: bool,
    ) -> str:
        """Add an entry, and return its name. An uncacheable result is added too, for its time and reason."""
        traces = manifest.traces
        assert traces
        self._search_path = traces.search_path
        self._timed_by_modules.note(traces)
        if any(map(is_in_packages, traces.output_files)):
            forget_states()
        installed = self._executor.packages(tuple(traces.search_path))
        variables = {name: self._keys.variable(name) for name in traces.variables}
        packages = {module: installed.get(module, "") for module in traces.modules}
        inputs = (manifest.read_names, manifest.read_segments, traces.input_files, variables, packages)
        origin = self._moves.origin
        name = f"{digest(key)}-{digest(origin.folder, *(sorted(table.items()) for table in inputs))}"
        digests = blobs_in(manifest)
        sizes = dict.fromkeys(digests, -1) | self._executor.claim_blobs(digests)
        imports, cells = self._imports.above(part), _cells_with_code(part)
        entry = CacheEntry(
            name, run.id, manifest, key, imports, part.metrics, cells, variables, packages, sizes
        )
        entry.code_files = [cell_filename(span) for span in part.code_spans if span.has_code]
        entry.outputs_digest = attempt.outputs_digest()
        entry.origin = origin
        if not self._is_cluster:
            self._note_installed_contents(manifest)
        keep = (
            partial(keep_copies, manifest, self._folder, self._request.secrets)
            if is_reusable and self._restores_files
            else None
        )
        self._hooks.publish(
            manifest, partial(self.entries.add, replace(entry, store=run.store), attempt, keep)
        )
        return name

    def _note_installed_contents(self, manifest: Manifest) -> None:
        """Let the results of a part and of its statements outlive a new install of the same packages."""
        statements = StatementEntries(self._request.project_store().cache / STATEMENTS_FOLDER)
        made = (entry.traces for entry in statements.changed_since(manifest.started))
        for traces in filter(None, (manifest.traces, *made)):
            self._moves.installed.note(traces.installed_files)
        self._moves.installed.save()

    def installed_packages(self) -> dict[str, str]:
        """The releases that supply each module, as far as a step has ever told where its Python looks."""
        paths = (traces.search_path for traces in self._latest_traces())
        search_path = self._search_path or next(paths, [])
        return self._executor.packages(tuple(search_path)) if search_path else {}

    def _may_reuse(self, entry: CacheEntry) -> bool:
        return not self._request.reusable_runs or entry.run in self._request.reusable_runs

    def _why_disabled(self, part: Part) -> Miss | None:
        if not self._request.uses_cache and not self._request.reusable_runs:
            return _CACHE_OFF
        if self._request.plan.options_of(part).cache is False:
            return Miss("disabled", "caching is disabled for it")
        return None


def manifest_for(part: Part, entry: CacheEntry) -> Manifest:
    """The entry's manifest, for the part as it now stands in the notebook."""
    manifest = entry.manifest
    return replace(
        manifest,
        position=part.position,
        metrics={name: value for name, value in manifest.metrics.items() if name in part.metrics},
        metric_flags={name: flag for name, flag in manifest.metric_flags.items() if name in part.metrics},
    )


def moved_code(part: Part, entry: CacheEntry) -> dict[str, tuple[CodeSpan, ...]]:
    """The part's code that may define functions and has other lines now, by the file name that it had."""
    moved: dict[str, tuple[CodeSpan, ...]] = {}
    for old, span in zip(entry.code_files, (span for span in part.code_spans if span.has_code), strict=False):
        if old != cell_filename(span) and ("def" in span.source or "lambda" in span.source):
            moved[old] = (*moved.get(old, ()), span)
    return moved


def restorable_states(entry: CacheEntry) -> dict[str, str]:
    """The state in which using an entry leaves each output that it can put back."""
    outputs = entry.manifest.traces.output_files if entry.manifest.traces else {}
    return {name: outputs[name] for name in entry.restorable}


def _cells_with_code(part: Part) -> list[list[str]]:
    """The id and the execution count of each cell."""
    return [[span.cell, str(span.count)] for span in part.code_spans if span.has_code]
