"""Trials share the notebook's folder. One that hands itself a file must not meet another's copy there."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from kale_ext.model.handover import Manifest
from kale_ext.model.plan import Plan

_CLOCK_SLACK = 0.05


@dataclass(frozen=True, slots=True)
class FileUse:
    written: frozenset[str] = frozenset()
    read_back: frozenset[str] = frozenset()

    def clash_with(self, other: "FileUse") -> str | None:
        return min(self.read_back & (other.written | other.read_back), default=None)


def file_use(varied: list[Manifest], others: list[Manifest], folder: Path, began: float) -> FileUse:
    """`varied` are the results of a trial that depend on its parameters."""
    written = {path for manifest in varied for path in _written(manifest)}
    read = {path for manifest in (*varied, *others) for path in _read(manifest)}
    # A database is only ever opened for writing.
    writers = Counter(path for each in varied for path in {*each.files_written} - {*each.files_appended})
    read |= {path for path, count in writers.items() if count > 1}
    listed = {path for path in written if f"{os.path.dirname(path) or '.'}{os.sep}" in read}
    if any(manifest.traces is None or manifest.traces.doubt for manifest in varied):
        made_once = {path for manifest in others for path in _written(manifest)}
        written |= {path for path in read - made_once if _changed_since(folder / path, began)}
    folders = {f"{os.path.dirname(path) or '.'}{os.sep}" for path in listed}
    return FileUse(frozenset(written), frozenset(read & written | folders))


def _written(manifest: Manifest) -> set[str]:
    left = manifest.traces.left if manifest.traces else {}
    return {*manifest.files_written, *(path for path, state in left.items() if not _is_kind(state))}


def _read(manifest: Manifest) -> set[str]:
    found = manifest.traces.found if manifest.traces else {}
    seen = {
        path for path, state in found.items() if path not in manifest.files_appended and not _is_kind(state)
    }
    return {*manifest.files_read, *seen}


def _is_kind(state: str) -> bool:
    """All that was made or asked of it is that it is a folder."""
    return state.startswith("kind folder")


def _changed_since(path: Path, began: float) -> bool:
    try:
        return path.is_file() and path.stat().st_ctime >= began - _CLOCK_SLACK
    except (OSError, ValueError):
        return False


def foreseen_clash(plan: Plan, reached: set[str]) -> str | None:
    """A file with a fixed name, which a part that the parameters reach writes and a later part reads."""
    written: set[str] = set()
    for part in plan.parts:
        if found := written & (set(part.files) - set(part.overwrites)):
            return min(found)
        written.update(path for path in part.overwrites if part.id in reached and "*" not in path)
    return None
