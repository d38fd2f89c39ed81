"""Reads a run's snapshot and manifests. They are kept in memory, as an editor asks again at every key."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

from kale_ext.masking.names import is_masked
from kale_ext.model.history import PlanSnapshot
from kale_ext.model.manifest import Manifest
from kale_ext.model.plan import Part, ReplayableStatement, stored_parameters
from kale_ext.model.run import RunRecord, StepRecord
from kale_ext.store.attempt import Attempt
from kale_ext.store.project import ProjectStore
from kale_ext.store.variables import read_snapshot
from kale_ext.util.json_codec import READ_ERRORS

_MAX_SNAPSHOTS = 4
_MAX_MANIFESTS = 2048

_Content = TypeVar("_Content")
_Version = tuple[int, int, int]


@dataclass(frozen=True)
class RecordedRun:
    """A run that has ended or is under way."""

    store: ProjectStore
    record: RunRecord

    @cached_property
    def snapshot(self) -> PlanSnapshot:
        """The run's plan. It has no parts if the file is not there yet, is damaged or has been removed."""
        return _read(_snapshot_in, self.store.snapshot_file(self.record.id)) or PlanSnapshot()

    @property
    def has_secret_parameter(self) -> bool:
        """Whether any parameter of the run is a secret, also one that release 0.1 stored in clear."""
        stored = stored_parameters(self.snapshot.replayables, self.snapshot.parameters or {}, lambda text: "")
        return any(map(is_masked, stored.values()))

    @cached_property
    def steps(self) -> dict[str, StepRecord]:
        """The records of the steps and of the code outside them, by name."""
        return {step.name: step for step in self.record.all_steps}

    @cached_property
    def _attempts(self) -> dict[str, Attempt]:
        folder = self.store.run_folder(self.record.id)
        # A record may come from someone else, so only the last element of a folder's name counts.
        names = (os.path.basename(name) for step in self.steps.values() for name in step.logs)
        return {name.partition("-")[0]: Attempt(folder / name) for name in names}

    def attempt(self, part: Part) -> Attempt | None:
        """The part's last attempt, if it has begun. The name of its folder starts with its position."""
        return self._attempts.get(f"{part.position:03}")

    def manifest(self, part: Part) -> Manifest | None:
        attempt = self.attempt(part)
        return _read(_manifest_in, attempt.manifest_file) if attempt else None

    def failed_replayable(self, step: StepRecord | None) -> ReplayableStatement | None:
        """The statement of a shared cell, such as an import, in which a step's failure was raised."""
        error = step.error if step else None
        if not error:
            return None
        line = error.line or 1
        in_cell = (each for each in self.snapshot.replayables if each.span.cell == error.cell)
        return next(
            (each for each in in_cell if 0 <= line - each.span.line <= each.span.source.count("\n")), None
        )


def _read(reader: Callable[[Path, _Version], _Content], file: Path) -> _Content | None:
    try:
        status = file.stat()
        return reader(file, (status.st_ino, status.st_mtime_ns, status.st_size))
    except READ_ERRORS:
        return None


@lru_cache(maxsize=_MAX_SNAPSHOTS)
def _snapshot_in(file: Path, version: _Version) -> PlanSnapshot:
    return read_snapshot(file)


@lru_cache(maxsize=_MAX_MANIFESTS)
def _manifest_in(file: Path, version: _Version) -> Manifest | None:
    return Attempt(file.parent).manifest()
