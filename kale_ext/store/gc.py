"""Frees space in `.kale/`, the least recently used first, and spares all that a live run may need."""

import json
import math
import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kale_ext.model.errors import KaleError
from kale_ext.model.history import GcResult
from kale_ext.store.attempt import Attempt
from kale_ext.store.blobs import blobs_in
from kale_ext.store.cache_entries import is_own_entry, read_entry
from kale_ext.store.location import is_read_only
from kale_ext.store.project import LOCK_FILE, RUN_FILE
from kale_ext.store.trust.run_signatures import RunSignatures
from kale_ext.util.file_lock import is_held

_BLOB = re.compile(r"[0-9a-f]{32}|\.[0-9a-f]{12}\.tmp")
_CLOCK_SLACK = 0.05
"""Seconds by which a file's time may lag behind the clock."""


@dataclass(frozen=True, slots=True)
class _Holder:
    """A cached result, or the steps' folders of a run: what is removed as one."""

    run: str | None
    paths: list[Path]
    used: float
    blobs: set[str]
    store: str | None


def collect(home: Path, max_size: int, dry_run: bool, confine: Callable[[str], object] = str) -> GcResult:
    began = time.time() - _CLOCK_SLACK
    live = {lock.parent.name: _used(lock) for lock in home.glob(f"runs/*/{LOCK_FILE}") if is_held(lock)}
    # A run touches each blob and entry that it makes or takes.
    spare_since = min([began, *(started - _CLOCK_SLACK for started in live.values())])
    holders = sorted((*_runs(home, set(live)), *_entries(home)), key=lambda holder: holder.used)
    users = Counter(digest for holder in holders for digest in holder.blobs)
    usage = _Usage(home)
    before, blobs = usage.size, home / "blobs"
    if before and is_read_only(home):
        return GcResult(
            0, before, max_size, [], 0, sorted(live), [f"{home} is read-only, so it stays as it is."]
        )

    def drop_blobs(digests: list[str]) -> None:
        for path in (blobs / digest for digest in digests if not users[digest] and _BLOB.fullmatch(digest)):
            if _used(path) < spare_since and (dry_run or _remove_unless_claimed(path, spare_since)):
                usage.forget(path)

    drop_blobs([path.name for path in blobs.glob("*")])
    gone = []
    for holder in holders:
        is_broken = holder.used == -math.inf
        if (usage.size > max_size or is_broken) and (holder.run or _used(holder.paths[0]) < spare_since):
            gone.append(holder)
            for path in holder.paths:
                usage.forget(path)
                if not dry_run:
                    _remove(path)
            users.subtract(holder.blobs)
            drop_blobs(sorted(holder.blobs))

    stores = sorted({holder.store for holder in holders if holder.store})
    elsewhere, notices = (0, []) if dry_run else _sweep(stores, set(+users), spare_since, confine)
    runs = [holder.run for holder in gone if holder.run]
    freed = before - usage.size + elsewhere
    return GcResult(freed, usage.size, max_size, runs, len(gone) - len(runs), sorted(live), notices)


def _runs(home: Path, live: set[str]) -> Iterator[_Holder]:
    for folder in _folders(home / "runs"):
        paths = [path for path in folder.iterdir() if path.name != RUN_FILE]
        if (
            folder.name in live
            or not paths
            or not (folder / RUN_FILE).exists()
            or is_held(folder / LOCK_FILE)
        ):
            continue
        blobs: set[str] = set()
        store = None
        for attempt in map(Attempt, _folders(folder)):
            with suppress(OSError):
                blobs.update(blobs_in(manifest) if (manifest := attempt.manifest()) else ())
        with suppress(OSError, ValueError, AttributeError):
            store = json.loads((folder / RUN_FILE).read_bytes()).get("store")
        # Someone else's record could name any folder or bucket.
        store = store if RunSignatures(folder).cover_store(store) else None
        # By its start, so that it goes before the cached results that it made or used.
        started = min(_used(folder / LOCK_FILE), _used(folder / RUN_FILE))
        yield _Holder(folder.name, paths, started, blobs, store)


def _entries(home: Path) -> Iterator[_Holder]:
    for shelf in (shelf for notebook in _folders(home / "cache") for shelf in _folders(notebook)):
        for folder in _folders(shelf):
            if entry := read_entry(folder):
                store = entry.store if entry.store and is_own_entry(folder) else None
                yield _Holder(None, [folder], _used(folder), set(entry.blobs), store)
            else:
                yield _Holder(None, [folder], -math.inf, set(), None)


def _folders(parent: Path) -> list[Path]:
    """No link is followed, so that nothing outside `.kale/` is ever removed."""
    with suppress(OSError), os.scandir(parent) as found:
        return sorted(Path(item) for item in found if item.is_dir(follow_symlinks=False))
    return []


def _used(path: Path) -> float:
    try:
        return path.lstat().st_mtime
    except OSError:
        return math.inf


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _remove_unless_claimed(blob: Path, spare_since: float) -> bool:
    """Once it is renamed no run can claim it, and a claim made just before shows in its time."""
    try:
        doomed = blob.rename(blob.with_name(f".{os.urandom(6).hex()}.tmp"))
        if _used(doomed) >= spare_since:
            doomed.replace(blob)
            return False
        doomed.unlink()
    except OSError:
        return False
    return True


def _sweep(
    stores: list[str], keep: set[str], spare_since: float, confine: Callable[[str], object]
) -> tuple[int, list[str]]:
    freed, notices = 0, []
    for store in stores:
        from kale_ext.store.remote import sweep

        try:
            confine(store)
            freed += sweep(store, keep, spare_since)
        except (KaleError, OSError) as error:
            notices.append(str(error))
    return freed, notices


class _Usage:
    """A file with several names, as a cached step's log has, counts once and until its last name is gone."""

    def __init__(self, home: Path) -> None:
        self._files = {
            path: found for name in ("blobs", "cache", "runs") for path, found in _files_in(home / name)
        }
        self._names = Counter(self._files.values())
        self.size = sum(size for _, size in self._names)

    def forget(self, path: Path) -> None:
        for name in [name for name, _ in _files_in(path)] or [path]:
            if found := self._files.pop(name, None):
                self._names[found] -= 1
                self.size -= 0 if self._names[found] else found[1]


def _files_in(top: Path) -> Iterator[tuple[Path, tuple[int, int]]]:
    for folder, _, names in os.walk(top):
        for path in (Path(folder, name) for name in names):
            with suppress(OSError):
                found = path.lstat()
                # A trimmed log has a hole, which takes no space.
                is_log = path.suffix == ".log" and hasattr(found, "st_blocks")
                size = min(found.st_size, found.st_blocks * 512) if is_log else found.st_size
                yield path, (found.st_ino, size)
