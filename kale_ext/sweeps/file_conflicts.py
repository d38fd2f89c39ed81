"""Finds trials that may have read each other's files.

Trials share the notebook's folder, so one that writes a file and reads it back may get another's copy.
"""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from kale_ext.model.manifest import Manifest
from kale_ext.model.plan import Plan
from kale_ext.sweeps.untracked_writes import changed_since, is_opaque, read_by, written_by

_CLOCK_SLACK = 0.05


@dataclass(frozen=True, slots=True)
class FileUse:
    """What one trial did to files, as far as that depends on its parameters."""

    written: frozenset[str] = frozenset()
    read_back: frozenset[str] = frozenset()
    untracked: frozenset[str] = frozenset()
    """The files that changed while it ran a program, which may have written them and read them back."""

    @property
    def may_conflict(self) -> bool:
        return bool(self.read_back or self.untracked)

    def conflict_with(self, others: "list[FileUse]") -> str | None:
        """Why the trial cannot be trusted after it ran beside those others, if it cannot."""
        written = {path for other in others for path in other.written}
        if path := min(self.read_back & written.union(*(other.read_back for other in others)), default=None):
            return reason_for(path)
        if others and (path := min(self.untracked - written, default=None)):
            return (
                f"Trials run one at a time, as {path} changes while they run a program, which may read "
                "it back. To run them side by side, let the program work in a temporary folder."
            )
        return None


def reason_for(path: str) -> str:
    """The notice that trials run one at a time because of this file."""
    return (
        f"Trials run one at a time, as each writes and reads {path}. To run them side by side, "
        "pass the data in a variable, or put the parameters in the file's name."
    )


def file_use(varied: list[Manifest], others: list[Manifest], folder: Path, began: float) -> FileUse:
    """A trial's use of files. `varied` are those of its results that depend on its parameters."""
    written = {path for manifest in varied for path in written_by(manifest)}
    read = {path for manifest in (*varied, *others) for path in read_by(manifest)}
    # A database is only ever opened for writing.
    writers = Counter(path for each in varied for path in {*each.files_written} - {*each.files_appended})
    read |= {path for path, count in writers.items() if count > 1}
    read |= {path for path in writers if _is_database(folder / path) and _changed_since(folder / path, began)}
    listed = {path for path in written if f"{os.path.dirname(path) or '.'}{os.sep}" in read}
    untracked: set[str] = set()
    if starts := [manifest.started for manifest in varied if is_opaque(manifest)]:
        made_once = {path for manifest in others for path in written_by(manifest)}
        written |= {path for path in read - made_once if _changed_since(folder / path, began)}
        untracked = changed_since(folder, max(min(starts), began)) - written - made_once
    folders = {f"{os.path.dirname(path) or '.'}{os.sep}" for path in listed}
    return FileUse(frozenset(written), frozenset(read & written | folders), frozenset(untracked))


def _is_database(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(16) == b"SQLite format 3\0"
    except (OSError, ValueError):
        return False


def _changed_since(path: Path, began: float) -> bool:
    try:
        return path.is_file() and path.stat().st_ctime >= began - _CLOCK_SLACK
    except (OSError, ValueError):
        return False


def predicted_conflict(plan: Plan, reached: set[str]) -> str | None:
    """A file with a fixed name, which a part that the parameters reach writes and a later part reads."""
    written: set[str] = set()
    for part in plan.parts:
        if found := written & (set(part.files) - set(part.overwrites)):
            return min(found)
        written.update(path for path in part.overwrites if part.id in reached and "*" not in path)
    return None
