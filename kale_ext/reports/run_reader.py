"""A run as it lies on disk, part by part."""

from dataclasses import dataclass
from pathlib import Path

from kale_ext.model.history import PlanSnapshot
from kale_ext.model.manifest import Manifest
from kale_ext.model.plan import Part
from kale_ext.model.run import RunRecord, StepRecord
from kale_ext.store.attempt import Attempt
from kale_ext.store.project import ProjectStore
from kale_ext.store.timings import Timings, timings_of
from kale_ext.store.variables import snapshot_of


@dataclass(frozen=True, slots=True)
class PartRun:
    part: Part
    step: StepRecord
    attempt: Attempt
    manifest: Manifest | None
    """None if its process ended first, or the file is damaged."""
    timings: Timings
    began: float
    ended: float
    """In Unix time, on the engine's clock."""

    @property
    def handed_over(self) -> Manifest | None:
        """Its manifest, unless it failed."""
        return self.manifest if self.manifest and not self.manifest.failure else None


@dataclass(frozen=True, slots=True)
class PastRun:
    record: RunRecord
    snapshot: PlanSnapshot
    parts: dict[str, PartRun]
    """The last attempt of each that ran or was cached, in notebook order."""
    lacks: str
    """Why there are none, if that is so."""


def read_past_run(home: ProjectStore, record: RunRecord) -> PastRun:
    snapshot = snapshot_of(home, record.id)
    by_position = {f"{part.position:03}": part for part in snapshot.parts}
    runs, is_thinned = [], False
    for step in (*record.setup, *record.steps):
        for name, (began, ended) in zip(step.logs, step.spans, strict=False):
            # A record may come from someone else, so only the last element of a folder's name counts.
            attempt = Attempt(home.run_folder(record.id) / Path(name).name)
            is_thinned |= step.status in ("succeeded", "cached") and not attempt.folder.exists()
            if (part := by_position.get(name.partition("-")[0])) and attempt.folder.exists():
                runs.append(
                    PartRun(part, step, attempt, _manifest_of(attempt), timings_of(attempt), began, ended)
                )
    runs.sort(key=lambda run: run.part.position)
    lacks = ""
    if is_thinned:
        lacks = f"The details of run {record.id} have been removed to free space."
    elif not snapshot.parts:
        lacks = (
            f"Run {record.id} has no details: an earlier version of kale-ext made it, or they were removed."
        )
    return PastRun(record, snapshot, {run.part.id: run for run in runs}, lacks)


def _manifest_of(attempt: Attempt) -> Manifest | None:
    try:
        return attempt.manifest()
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
