"""The values that a run saved, as they stood at its end or after one of its steps."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.encoding import decode
from kale_ext.model.errors import UsageError
from kale_ext.model.handover import Manifest, split_reference
from kale_ext.model.history import Groundwork, Variable
from kale_ext.model.plan import Recipe
from kale_ext.model.run import RunRecord
from kale_ext.model.view import View
from kale_ext.store.attempt import Attempt
from kale_ext.store.blobs import Blobs
from kale_ext.store.home import Home


def groundwork_of(home: Home, run_id: str) -> Groundwork:
    try:
        return decode(Groundwork, json.loads(home.groundwork_file(run_id).read_bytes()))
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return Groundwork()  # Only values that refer to shared cells need it.


class _FetchedBlobs(Blobs):
    def __init__(self, folder: Path, store: str) -> None:
        super().__init__([folder])
        self._folder, self._store = folder, store

    def path(self, digest: str) -> Path:
        from kale_ext.store.remote import fetch_blobs

        fetch_blobs(self._store, [digest], self._folder)
        return super().path(digest)


@dataclass(frozen=True, slots=True)
class Saved:
    record: RunRecord
    groundwork: Groundwork
    view: View
    steps: dict[str, str]
    """By part."""
    blobs: Blobs
    used: set[str] | None
    """The names that the chosen step read or bound, where that is known."""

    @classmethod
    def of(
        cls, home: Home, record: RunRecord, after: str | None = None, just_before: bool = False
    ) -> "Saved":
        """`after` names a step. If it failed, or with `just_before`, this is the state that it began with."""
        records = {step.name: step for step in (*record.setup, *record.steps)}
        if after is not None and after not in records:
            raise UsageError(f"Run {record.id} has no step '{after}'. {did_you_mean(after, records)}".strip())
        manifests: list[Manifest] = []
        steps: dict[str, str] = {}
        for step in records.values():
            for name in step.logs:
                folder = home.run_folder(record.id) / Path(name).name
                if not folder.exists() and step.status in ("succeeded", "cached"):
                    raise UsageError(f"The values of run {record.id} have been removed to free space.")
                if manifest := Attempt(folder).manifest():
                    manifests.append(manifest)
                    steps[manifest.part] = step.name
        if after is not None and not records[after].logs:
            raise UsageError(f"Step '{after}' did not run in run {record.id}.")
        # A folder's name starts with its part's position, also where a crash left no manifest.
        places = [int(name.partition("-")[0]) for name in records[after].logs] if after else [math.inf]
        end = min(places) - 1 if just_before else max(places)
        groundwork = groundwork_of(home, record.id)
        good = (manifest for manifest in manifests if not manifest.failure and not manifest.need)
        entries: list[Recipe | Manifest] = [*groundwork.recipes, *good]
        above = [entry for entry in entries if entry.position <= end]
        own = [manifest for manifest in manifests if steps[manifest.part] == after]
        used = {name for manifest in own for name in (*manifest.read_names, *manifest.names)} if own else None
        blobs = _FetchedBlobs(home.blobs, record.store) if record.store else Blobs([home.blobs])
        return cls(record, groundwork, View.of(above, groundwork.parameters or {}), steps, blobs, used)

    def variables(self) -> list[Variable]:
        """Those that steps made, and that can be loaded."""
        found = []
        for name in sorted(filter(str.isidentifier, self.view.writers)):
            if self.view.names.get(name) and not self.obstacle(name):
                key, number = split_reference(self.view.names[name])
                segment = self.view.segments.get(key)
                kind = segment.type if segment and number == 0 else ""
                found.append(
                    Variable(name, self.steps[self.view.writers[name]], kind, self.view.size_of([name]))
                )
        return found

    def obstacle(self, name: str) -> str:
        """Why a variable cannot be loaded, if it cannot."""
        view, remedy = self.view, f"To have it saved, run again with --keep {name}."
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
            if not move and view.segments[key].held:
                return f"'{name}' holds {view.segments[key].held}, which cannot be saved."
        return ""
