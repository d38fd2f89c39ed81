"""Finding, using and keeping the results of parts."""

from dataclasses import replace

from kale_ext.executors.base import Backend
from kale_ext.model.cache import Entry
from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import View
from kale_ext.model.plan import Part
from kale_ext.model.resources import Allotment
from kale_ext.model.run import RunRecord
from kale_ext.runs.cache.invalidation import Miss, Staleness
from kale_ext.runs.cache.keys import Keys, digest
from kale_ext.runs.request import Request
from kale_ext.runs.selection import Extent
from kale_ext.store.attempt import Attempt
from kale_ext.store.blobs import blobs_in
from kale_ext.store.cache_entries import Entries
from kale_ext.sweeps.shared_execution import Alone

_FOREIGN = Miss("its earlier result is not signed as yours; if you trust it, see `kale-ext trust`")


class Cache:
    def __init__(
        self,
        request: Request,
        extent: Extent,
        entries: Entries,
        backend: Backend,
        allotted: dict[str, Allotment],
        company: Alone,
    ) -> None:
        self._company = company
        self.entries = entries
        self._search_path: list[str] = []
        self._request, self._backend, self._allotted = request, backend, allotted
        self._keys = Keys(request, backend.interpreter())
        self._staleness = Staleness(
            request.plan, request.notebook.parent, self._keys, extent, backend, self._is_read
        )

    def key(self, part: Part, view: View, before_in_job: str) -> dict[str, str]:
        """`before_in_job` names the entry of the part that ran before it in its process, if any did."""
        return self._keys.of(part, view, self._allotted[part.id], before_in_job)

    def find(self, part: Part, view: View, before_in_job: str) -> Entry | Miss:
        off = None if self._request.cache else Miss("the cache is off for this run")
        if not off and self._request.plan.options_of(part).cache is False:
            off = Miss("caching is disabled for it")
        if self._company.is_shared:
            self.entries.look_again(part.id)
        elif off:
            return off
        key = self.key(part, view, before_in_job)
        latest, miss = self.entries.latest(part.id), None
        for entry in self.entries.of(part.id, digest(key)):
            vouched = self._company.vouches_for(entry, part, view)
            if off and not vouched:
                continue
            fault = next(self._staleness.of(entry, part, view, key, vouched), None)
            if fault is None and self._backend.claim_blobs(entry.blobs) == entry.blobs:
                return entry
            if entry is latest:
                miss = fault or Miss("its saved values are gone or damaged")
        if latest and not miss and not off:
            miss = next(self._staleness.of(latest, part, view, key), None)
        if not miss and not off and self.entries.passed_over(part.id):
            return _FOREIGN
        return miss or off or Miss("it has no earlier result")

    def use(self, entry: Entry, part: Part, attempt: Attempt) -> Manifest:
        """Fill the attempt's folder as a run of the part would. Raises OSError if the entry has gone."""
        cells = zip(entry.cells, _cells_with_code(part), strict=False)
        moved = {old[0]: (new[0], int(new[1])) for old, new in cells if old != new}
        self.entries.use(entry).copy_to(attempt, moved)
        attempt.write_manifest(manifest := as_of_now(entry, part))
        return manifest

    def keep(
        self, part: Part, key: dict[str, str], manifest: Manifest, attempt: Attempt, run: RunRecord
    ) -> str:
        """Returns the entry's name. What cannot be vouched for is kept too, for its time and its reason."""
        traces = manifest.traces
        assert traces
        self._search_path = traces.search_path
        installed = self._backend.packages(tuple(traces.search_path))
        variables = {name: self._keys.variable(name) for name in traces.variables}
        packages = {module: installed.get(module, "") for module in traces.modules}
        inputs = (manifest.read_names, manifest.read_segments, traces.found, variables, packages)
        name = f"{digest(key)}-{digest(*(sorted(table.items()) for table in inputs))}"
        digests = blobs_in(manifest)
        sizes = dict.fromkeys(digests, -1) | self._backend.claim_blobs(digests)
        imports, cells = self._keys.imports(part), _cells_with_code(part)
        entry = Entry(name, run.id, manifest, key, imports, part.metrics, cells, variables, packages, sizes)
        self._company.offer(manifest, lambda: self.entries.add(replace(entry, store=run.store), attempt))
        return name

    def installed(self) -> dict[str, str]:
        """The releases that supply each module, as far as a step has ever told where its Python looks."""
        latest = (self.entries.latest(part.id) for part in self._request.plan.parts)
        paths = (entry.manifest.traces.search_path for entry in latest if entry and entry.manifest.traces)
        search_path = self._search_path or next(paths, [])
        return self._backend.packages(tuple(search_path)) if search_path else {}

    def _is_read(self, path: str) -> bool:
        latest = (self.entries.latest(part.id) for part in self._request.plan.parts)
        return any(path in entry.manifest.files_read for entry in latest if entry)


def as_of_now(entry: Entry, part: Part) -> Manifest:
    """The entry's manifest, for the part as it now stands in the notebook."""
    manifest = entry.manifest
    return replace(
        manifest,
        position=part.position,
        metrics={name: value for name, value in manifest.metrics.items() if name in part.metrics},
        metric_flags={name: flag for name, flag in manifest.metric_flags.items() if name in part.metrics},
    )


def _cells_with_code(part: Part) -> list[list[str]]:
    return [[piece.cell, str(piece.count)] for piece in part.pieces if piece.has_code]
