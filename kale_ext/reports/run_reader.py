"""Reads a past run from the project store, part by part."""

import logging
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
from kale_ext.util.json_codec import READ_ERRORS

_LOG = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class PartRun:
    """What a run recorded of one part's last attempt."""

    part: Part
    step: StepRecord
    attempt: Attempt
    manifest: Manifest | None
    """None if the part's process ended before writing it, or the file is damaged."""
    timings: Timings
    began: float
    ended: float
    """Like `began`, in Unix time on the scheduler's clock."""

    @property
    def is_cached(self) -> bool:
        """Whether the part came from the cache, so that its timings are an earlier run's."""
        return self.step.status == "cached" or self.attempt.folder.name in self.step.cached_logs

    @property
    def successful_manifest(self) -> Manifest | None:
        """The part's manifest, or None if the part failed."""
        return self.manifest if self.manifest and not self.manifest.failure else None


@dataclass(frozen=True, slots=True)
class PastRun:
    """A run's record, with the plan that it followed and the details of its parts."""

    record: RunRecord
    snapshot: PlanSnapshot
    parts: dict[str, PartRun]
    """The parts that ran or were cached, by id and in notebook order."""
    missing_details: str
    """A notice that says why the parts' details are missing. Empty if they are there."""


def read_past_run(store: ProjectStore, record: RunRecord) -> PastRun:
    """Reads the plan snapshot, manifests and timings of the run that `record` describes."""
    snapshot = snapshot_of(store, record.id)
    # The name of an attempt's folder starts with its part's position.
    parts_by_prefix = {f"{part.position:03}": part for part in snapshot.parts}
    part_runs = []
    folders_removed = False
    for step in record.all_steps:
        for name, (began, ended) in zip(step.logs, step.spans, strict=False):
            # A record may come from someone else, so only the last element of a folder's name counts.
            attempt = Attempt(store.run_folder(record.id) / Path(name).name)
            part = parts_by_prefix.get(name.partition("-")[0])
            if not attempt.folder.exists():
                folders_removed |= step.status in ("succeeded", "cached")
            elif part:
                manifest = _read_manifest(attempt)
                part_runs.append(PartRun(part, step, attempt, manifest, timings_of(attempt), began, ended))
    part_runs.sort(key=lambda run: run.part.position)
    notice = ""
    if folders_removed:
        notice = f"The details of run {record.id} have been removed to free space."
    elif not snapshot.parts:
        notice = (
            f"Run {record.id} has no details: an earlier version of kale-ext made it, or they were removed."
        )
    return PastRun(record, snapshot, {run.part.id: run for run in part_runs}, missing_details=notice)


def _read_manifest(attempt: Attempt) -> Manifest | None:
    try:
        return attempt.manifest()
    except READ_ERRORS as error:
        _LOG.debug("Cannot read the manifest in %s: %s", attempt.folder, type(error).__name__)
        return None
