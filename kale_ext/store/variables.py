"""The values that a run saved, as they stood at its end or after one of its steps."""

import json
import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import UsageError
from kale_ext.model.history import PlanSnapshot, Variable
from kale_ext.model.manifest import Manifest, split_reference
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import ReplayableStatement
from kale_ext.model.run import RunRecord
from kale_ext.store.attempt import Attempt
from kale_ext.store.blobs import Blobs
from kale_ext.store.project import ProjectStore
from kale_ext.store.trust.run_signatures import TrustPolicy
from kale_ext.util.json_codec import decode

_DAMAGED = (OSError, ValueError, LookupError, TypeError, AttributeError)


def snapshot_of(home: ProjectStore, run_id: str) -> PlanSnapshot:
    return _snapshot_in(_bytes_of(home.snapshot_file(run_id)))


def _snapshot_in(text: bytes) -> PlanSnapshot:
    try:
        return decode(PlanSnapshot, json.loads(text))
    except _DAMAGED:
        return PlanSnapshot()  # Only values that refer to shared cells need it.


def _manifest_in(text: bytes, run_id: str) -> Manifest | None:
    try:
        return decode(Manifest, json.loads(text)) if text else None
    except _DAMAGED:
        raise UsageError(f"The list of values that run {run_id} saved is damaged.") from None


def _bytes_of(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:
        return b""


class _FetchedBlobs(Blobs):
    def __init__(self, folder: Path, store: str) -> None:
        super().__init__([folder])
        self._folder, self._store = folder, store

    def path(self, digest: str) -> Path:
        from kale_ext.store.remote import fetch_blobs

        fetch_blobs(self._store, [digest], self._folder)
        return super().path(digest)


@dataclass(frozen=True, slots=True)
class SavedVariables:
    record: RunRecord
    snapshot: PlanSnapshot
    state: NamespaceState
    steps: dict[str, str]
    """By part."""
    blobs: Blobs
    used: set[str] | None
    """The names that the chosen step read or bound, where that is known."""
    vouched: list[str] | None
    """The digests of the files that it was read from. None if one is not trusted: then nothing is loaded."""

    @classmethod
    def of(
        cls,
        home: ProjectStore,
        record: RunRecord,
        after: str | None = None,
        just_before: bool = False,
        trust: bool | Collection[str] = False,
    ) -> "SavedVariables":
        """`after` names a step. If it failed, or with `just_before`, this is the state that it began with.

        `trust` is True, or the `vouched` of a process that has the user's key.
        """
        records = {step.name: step for step in (*record.setup, *record.steps)}
        if after is not None and after not in records:
            raise UsageError(f"Run {record.id} has no step '{after}'. {did_you_mean(after, records)}".strip())
        policy = TrustPolicy(home.run_folder(record.id), trust)
        laid = _bytes_of(file := home.snapshot_file(record.id))
        is_trusted = (not laid or policy.covers(file, laid)) and policy.covers_store(record.store)
        manifests: list[Manifest] = []
        steps: dict[str, str] = {}
        for step in records.values():
            for name in step.logs:
                folder = home.run_folder(record.id) / Path(name).name
                if not folder.exists() and step.status in ("succeeded", "cached"):
                    raise UsageError(f"The values of run {record.id} have been removed to free space.")
                text = _bytes_of(file := Attempt(folder).manifest_file)
                if not text and step.status in ("succeeded", "cached"):
                    raise UsageError(f"The list of values that run {record.id} saved is damaged.")
                if not (manifest := _manifest_in(text, record.id)):
                    continue
                if not (manifest.failure or manifest.missing_input or policy.covers(file, text)):
                    if is_trusted and step.status not in ("succeeded", "cached"):
                        continue  # The run has not seen it yet, or was killed before it did.
                    is_trusted = False
                manifests.append(manifest)
                steps[manifest.part] = step.name
        if after is not None and not records[after].logs:
            raise UsageError(f"Step '{after}' did not run in run {record.id}.")
        # A folder's name starts with its part's position, also where a crash left no manifest.
        places = [int(name.partition("-")[0]) for name in records[after].logs] if after else [math.inf]
        end = min(places) - 1 if just_before else max(places)
        snapshot = _snapshot_in(laid)
        good = (manifest for manifest in manifests if not manifest.failure and not manifest.missing_input)
        entries: list[ReplayableStatement | Manifest] = [*snapshot.replayables, *good]
        above = [entry for entry in entries if entry.position <= end]
        own = [manifest for manifest in manifests if steps[manifest.part] == after]
        used = {name for manifest in own for name in (*manifest.read_names, *manifest.names)} if own else None
        blobs = _FetchedBlobs(home.blobs, record.store) if record.store else Blobs([home.blobs])
        view = NamespaceState.of(above, snapshot.parameters or {})
        return cls(record, snapshot, view, steps, blobs, used, policy.digests if is_trusted else None)

    def require_trust(self) -> list[str]:
        if self.vouched is None:
            raise UsageError(
                f"Run {self.record.id} is not signed as yours, and loading its values would run code from "
                f"it. If you trust it, pass trust=True, or run: kale-ext trust {self.record.notebook}"
            )
        return self.vouched

    def variables(self) -> list[Variable]:
        """Those that steps made, and that can be loaded."""
        found = []
        for name in sorted(filter(str.isidentifier, self.state.writers)):
            if self.state.names.get(name) and not self.obstacle(name):
                key, number = split_reference(self.state.names[name])
                segment = self.state.segments.get(key)
                kind = segment.type if segment and number == 0 else ""
                found.append(
                    Variable(name, self.steps[self.state.writers[name]], kind, self.state.size_of([name]))
                )
        return found

    def obstacle(self, name: str) -> str:
        """Why a variable cannot be loaded, if it cannot."""
        view, remedy = self.state, f"To have it saved, run again with --keep {name}."
        if name not in view.names or not name.isidentifier():
            hint = did_you_mean(name, filter(str.isidentifier, view.names))
            return f"Run {self.record.id} has no variable '{name}' at that point. {hint}".strip()
        if not view.names[name]:
            return f"'{name}' was not saved, as no later step reads it. {remedy}"
        for key in view.reach([name]):
            if (move := view.moves.get(key)) and move.table is None:
                changer = self.steps[move.part]
                return f"'{name}' was not saved after step '{changer}' changed it. {remedy}"
            if not move and key not in view.segments:
                return f"'{name}' refers to a shared cell, of which run {self.record.id} has no copy."
            if not move and view.segments[key].unpicklable_reason:
                return f"'{name}' holds {view.segments[key].unpicklable_reason}, which cannot be saved."
        return ""
