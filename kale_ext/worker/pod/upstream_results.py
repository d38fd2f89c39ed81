"""The results of the jobs before this one. Each task's output holds them all, so direct inputs are enough."""

import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kale_ext.masking.secrets import Secrets
from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import ReplayableStatement, stored_parameters
from kale_ext.model.run import PartKind
from kale_ext.model.sweep import Point
from kale_ext.model.traces import Traces
from kale_ext.util.atomic_write import write_record
from kale_ext.util.json_codec import decode

_FILE = "history.json"


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a result that Kubeflow may cache was made, and what else than its key it depends on."""

    run: str
    reason: str
    """Why no other run may use the result, as a clause about the part. Empty if one may."""
    remedy: str
    """What the user can do about the `reason`."""
    variables: dict[str, str]
    """A digest of each environment variable that the part looked up and found, and that no key holds."""
    day_ends: float
    """When the date that the part read is over, in its pod's time zone. Zero if it read none."""


@dataclass(slots=True)
class UpstreamResult:
    """What one part did: its manifest, and what later pods need to check their files against."""

    manifest: Manifest
    title: str
    """The part, as a message names it."""
    step: str
    kind: PartKind
    job: str
    after: tuple[str, ...]
    """The jobs that the part's job waited for."""
    files: dict[str, str] = field(default_factory=dict)
    """How the part left each file that it changed."""
    python: str = f"{sys.version_info.major}.{sys.version_info.minor}"
    edited: tuple[str, ...] = ()
    """Those of `files` that the part may have added to, and did not write anew."""
    points: tuple[Point, ...] = ()
    """What the part gave to `log_metric`. A task that Kubeflow takes from its cache has no log."""
    origin: Origin | None = None
    """None if Kubeflow does not cache the part's task."""

    @property
    def traces(self) -> Traces:
        return self.manifest.traces or Traces()


@dataclass(frozen=True, slots=True)
class _SavedResults:
    results: tuple[UpstreamResult, ...]
    parameters: dict[str, str]
    relayed: tuple[str, ...]


class UpstreamResults:
    """The results in a task's inputs, to which the task adds those of its own parts."""

    def __init__(
        self, replayables: Sequence[ReplayableStatement], inputs: Iterable[Path], secrets: Secrets
    ) -> None:
        self._secrets = secrets
        self.replayables = replayables
        self.results: dict[str, UpstreamResult] = {}
        self.parameters: dict[str, str] = {}
        """The overridden parameters.

        A value from an earlier job may point into a parameter that this job is not given. A secret one is
        passed on only as a digest.
        """
        self.relayed: set[str] = set()
        """Segments that changed unforeseen. No edge leads from their job to their readers."""
        for folder in filter(Path.is_dir, inputs):
            saved = decode(_SavedResults, json.loads((folder / _FILE).read_bytes()))
            self.results |= {result.manifest.part: result for result in saved.results}
            self.parameters |= saved.parameters
            self.relayed.update(saved.relayed)

    @property
    def stored_parameters(self) -> dict[str, str]:
        """The parameters as a namespace state takes them."""
        return stored_parameters(self.replayables, self.parameters, self._secrets.digest)

    def save(self, folder: Path) -> None:
        overrides = {name: text for name, text in self.stored_parameters.items() if name in self.parameters}
        write_record(folder / _FILE, _SavedResults(self.in_order(), overrides, tuple(sorted(self.relayed))))

    def in_order(self) -> tuple[UpstreamResult, ...]:
        return tuple(sorted(self.results.values(), key=lambda result: result.manifest.position))

    def manifests(self) -> list[Manifest]:
        return [result.manifest for result in self.in_order()]

    def entries(self) -> list[ReplayableStatement | Manifest]:
        """The replayable statements and the manifests, in notebook order."""
        entries: list[ReplayableStatement | Manifest] = [*self.replayables, *self.manifests()]
        return sorted(entries, key=lambda entry: entry.position)

    def state_above(self, position: int) -> NamespaceState:
        """The namespace state that Run All has just before this position."""
        return NamespaceState.of(
            (entry for entry in self.entries() if entry.position < position), self.stored_parameters
        )

    def waited_for(self, later: UpstreamResult, earlier: UpstreamResult) -> bool:
        """Whether the job of `later` is that of `earlier`, or waited for it, directly or not."""
        after = {result.job: result.after for result in self.results.values()}
        pending, seen = [later.job], {later.job}
        while pending:
            fresh = set(after.get(pending.pop(), ())) - seen
            seen |= fresh
            pending += fresh
        return earlier.job in seen
