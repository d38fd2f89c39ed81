"""The variables that a run saved, as they stood at its end or after one of its steps."""

import json
import math
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from kale_ext.masking.secrets import Secrets
from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import UsageError
from kale_ext.model.history import PlanSnapshot, Variable
from kale_ext.model.manifest import SAME_NUMBERS, Manifest, split_reference
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import ReplayableStatement, title_of
from kale_ext.model.run import RunRecord
from kale_ext.store.attempt import Attempt
from kale_ext.store.blobs import Blobs
from kale_ext.store.project import ProjectStore
from kale_ext.store.trust.run_signatures import TrustPolicy
from kale_ext.store.trust.signing import digest_key
from kale_ext.util.json_codec import READ_ERRORS, decode


def snapshot_of(store: ProjectStore, run_id: str) -> PlanSnapshot:
    """A run's plan snapshot. It is empty if the file is missing or damaged."""
    return read_snapshot(store.snapshot_file(run_id))


def read_snapshot(file: Path) -> PlanSnapshot:
    return _snapshot_in(_bytes_of(file))


def _snapshot_in(text: bytes) -> PlanSnapshot:
    try:
        return decode(PlanSnapshot, json.loads(text))
    except READ_ERRORS:
        return PlanSnapshot()  # Only values that refer to shared cells need it.


def _manifest_in(text: bytes, run_id: str) -> Manifest | None:
    try:
        return decode(Manifest, json.loads(text)) if text else None
    except READ_ERRORS:
        raise UsageError(f"The list of values that run {run_id} saved is damaged.") from None


def _bytes_of(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:
        return b""


def not_remade(name: str, reason: str, is_large: bool = True) -> str:
    """The message for a variable that was not saved, and cannot be made again."""
    state = "too large to save" if is_large else "not saved"
    return (
        f"'{name}' was {state}, and cannot be made again: {reason}. "
        f"To have it saved, run again with --keep {name}."
    )


class _FetchedBlobs(Blobs):
    """Blobs that are fetched from a remote store when they are first needed."""

    def __init__(self, folder: Path, location: str, secrets: Secrets) -> None:
        super().__init__([folder], secrets)
        self._folder = folder
        self._location = location

    def path(self, digest: str) -> Path:
        from kale_ext.store.remote import fetch_blobs

        fetch_blobs(self._location, [digest], self._folder)
        return super().path(digest)


@dataclass(frozen=True, slots=True)
class SavedVariables:
    """The namespace at one point of a past run, with what is needed to load its values.

    Listing the variables unpickles nothing. `worker/load_variables.py` does the loading.
    """

    record: RunRecord
    snapshot: PlanSnapshot
    state: NamespaceState
    steps: dict[str, str]
    """The name of each part's step, by the part's id."""
    blobs: Blobs
    used: set[str] | None
    """The names that the chosen step read or bound, where that is known."""
    trusted_digests: list[str] | None
    """The digests of the files that this was read from. None if one is not trusted: nothing loads."""
    manifests: list[Manifest]
    """Those that `state` is made of, in notebook order."""
    replayables: list[ReplayableStatement]
    """Likewise."""
    notebook_name: str = "NOTEBOOK"
    """The name that the notebook has now."""
    attempts: dict[str, Attempt] = field(default_factory=dict)
    """The folder of each manifest, by the part's id."""

    @classmethod
    def of(
        cls,
        store: ProjectStore,
        record: RunRecord,
        after: str | None = None,
        just_before: bool = False,
        trust: bool | Collection[str] = False,
    ) -> "SavedVariables":
        """Read the namespace at the end of a run, or after the step that `after` names.

        If that step failed, or with `just_before`, the namespace is the one that the step began with.

        `trust` accepts files that this user has not signed. It is True for all of them, or else the
        `trusted_digests` of a process that has the user's key.
        """
        records = {step.name: step for step in record.all_steps}
        if after is not None and after not in records:
            raise UsageError(f"Run {record.id} has no step '{after}'. {did_you_mean(after, records)}".strip())
        policy = TrustPolicy(store.run_folder(record.id), trust)
        snapshot_file = store.snapshot_file(record.id)
        snapshot_text = _bytes_of(snapshot_file)
        is_snapshot_trusted = not snapshot_text or policy.covers(snapshot_file, snapshot_text)
        is_trusted = is_snapshot_trusted and policy.covers_store(record.store)
        manifests: list[Manifest] = []
        steps: dict[str, str] = {}
        attempts: dict[str, Attempt] = {}
        for step in records.values():
            has_result = step.status in ("succeeded", "cached")
            for name in step.logs:
                folder = store.run_folder(record.id) / Path(name).name
                if not folder.exists() and has_result:
                    raise UsageError(f"The values of run {record.id} have been removed to free space.")
                file = Attempt(folder).manifest_file
                text = _bytes_of(file)
                if not text and has_result:
                    raise UsageError(f"The list of values that run {record.id} saved is damaged.")
                manifest = _manifest_in(text, record.id)
                if not manifest:
                    continue
                if not (manifest.failure or manifest.missing_input or policy.covers(file, text)):
                    if is_trusted and not has_result:
                        continue  # The run has not signed it yet, or was killed before it did.
                    is_trusted = False
                manifests.append(manifest)
                steps[manifest.part], attempts[manifest.part] = step.name, Attempt(folder)
        if after is not None and not records[after].logs:
            raise UsageError(f"Step '{after}' did not run in run {record.id}.")
        # A folder's name starts with its part's position, also where a crash left no manifest.
        positions = [int(name.partition("-")[0]) for name in records[after].logs] if after else [math.inf]
        end = min(positions) - 1 if just_before else max(positions)
        snapshot = _snapshot_in(snapshot_text)
        good = (manifest for manifest in manifests if not manifest.failure and not manifest.missing_input)
        above = sorted((each for each in good if each.position <= end), key=lambda each: each.position)
        replayables = [each for each in snapshot.replayables if each.position <= end]
        own = [manifest for manifest in manifests if steps[manifest.part] == after]
        used = {name for manifest in own for name in (*manifest.read_names, *manifest.names)} if own else None
        secrets = Secrets(store.notebook_folder, os.environ, digest_key())
        blobs = (
            _FetchedBlobs(store.blobs, record.store, secrets)
            if record.store
            else Blobs([store.blobs], secrets)
        )
        state = NamespaceState.of([*replayables, *above], snapshot.parameters or {})
        digests = policy.digests if is_trusted else None
        return cls(
            record,
            snapshot,
            state,
            steps,
            blobs,
            used,
            digests,
            above,
            replayables,
            store.notebook.name,
            attempts,
        )

    def require_trust(self) -> list[str]:
        """Raise UsageError unless the values may be loaded. Returns `trusted_digests`."""
        if self.trusted_digests is None:
            raise UsageError(
                f"Run {self.record.id} is not signed as yours, and loading its values would run code from "
                f"it. If you trust it, pass trust=True, or run: kale-ext trust {self.notebook_name}"
            )
        return self.trusted_digests

    def variables(self) -> list[Variable]:
        """The variables that steps made, and that can be loaded or made again."""
        found = []
        for name in sorted(filter(str.isidentifier, self.state.writers)):
            if self.state.names.get(name) and not self.why_unloadable(name):
                key, number = split_reference(self.state.names[name])
                while (move := self.state.moves.get(key)) and move.table == SAME_NUMBERS:
                    key = move.into[0]
                segment = self.state.segments.get(key)
                kind = segment.type if segment and number == 0 else ""
                found.append(
                    Variable(name, self.steps[self.state.writers[name]], kind, self.state.size_of([name]))
                )
        return found

    def why_unloadable(self, name: str) -> str:
        """Why a variable cannot be loaded, as a message. Empty if it can."""
        state = self.state
        remedy = f"To have it saved, run again with --keep {name}."
        if name not in state.names or not name.isidentifier():
            hint = did_you_mean(name, filter(str.isidentifier, state.names))
            return f"Run {self.record.id} has no variable '{name}' at that point. {hint}".strip()
        if not state.names[name]:
            return f"'{name}' was not saved, as no later step reads it. {remedy}"
        for key in state.reach([name], for_loading=True):
            move = state.moves.get(key)
            if move and move.table is None:
                changer = self.steps[move.part]
                return f"'{name}' was not saved after step '{changer}' changed it. {remedy}"
            if not move and key not in state.segments:
                return f"'{name}' refers to a shared cell, of which run {self.record.id} has no copy."
            if not move and state.segments[key].unpicklable_reason:
                return f"'{name}' holds {state.segments[key].unpicklable_reason}, which cannot be saved."
        reason = self.why_unrepeatable(self.makers_of([name]))
        return reason and not_remade(name, reason)

    def why_unrepeatable(self, makers: list[Manifest]) -> str:
        """Why one of these parts must not run again, as a clause. Empty if all may."""
        for maker in makers:
            title, traces = title_of(self.steps[maker.part]), maker.traces
            if not traces or traces.has_effects:
                return f"{title} changed files or other things outside the notebook"
            if traces.uncacheable_reason:
                return f"{title} {self.snapshot.with_cell_titles(traces.uncacheable_reason)}"
        return ""

    def makers_of(self, names: Collection[str], parts: Collection[str] = ()) -> list[Manifest]:
        """The parts that must run again, in order, for what of these variables was too large to save.

        `parts` are to run again in any case, and so need their large inputs too.
        """
        state = self.state
        large = state.large_segments(names, for_loading=True)
        needed = {
            key for key in state.reach(large) if key in state.segments and state.segments[key].too_large
        }
        makers: list[Manifest] = []
        for manifest in reversed(self.manifests if large or parts else ()):
            # A part that ran without such a value may still have changed an object inside it.
            earlier = {each.part for each in self.manifests if each.position < manifest.position}
            alive = (
                state.segments[key]
                for key in needed
                if key not in state.moves or state.moves[key].part not in earlier
            )
            inside = {key for each in alive if each.part in earlier for key in each.needs}
            updates = (items for key in inside for items in state.segments[key].updates)
            changes_inside = inside & manifest.moves.keys() or manifest.segments.keys() & updates
            if changes_inside or manifest.part in parts or not needed.isdisjoint(manifest.segments):
                makers.append(manifest)
                taken = manifest.read_segments.keys() & state.segments.keys()
                needed |= {key for key in taken if state.segments[key].too_large}
        return makers[::-1]
