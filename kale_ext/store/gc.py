"""Garbage collection: frees space in `.kale/`, the least recently used first.

It takes no lock, and spares all that a live run may need.
"""

import json
import logging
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
from kale_ext.util.atomic_write import temporary_name
from kale_ext.util.file_lock import is_held

_LOG = logging.getLogger(__name__)

_BLOB_NAME = re.compile(r"[0-9a-f]{32}|\.[0-9a-f]{12}\.tmp")
_CLOCK_SLACK = 0.05
"""Seconds by which a file's time may lag behind the clock."""


@dataclass(frozen=True, slots=True)
class _Item:
    """What is removed as one: a cache entry, or all of a run's folder but its record."""

    run: str | None
    """The run's id. None for a cache entry."""
    paths: list[Path]
    last_used: float
    """Unix time. -inf for a cache entry that cannot be read, which is always removed."""
    blobs: set[str]
    store: str | None
    """The location of the remote store that has the item's blobs, if this user signed for it."""


def collect(root: Path, max_size: int, dry_run: bool, confine: Callable[[str], object] = str) -> GcResult:
    """Shrink the `.kale/` folder at `root` to `max_size` bytes, and drop unused blobs from remote stores.

    `confine` raises KaleError for a remote store that may not be touched.
    """
    began = time.time() - _CLOCK_SLACK
    live = {lock.parent.name: _last_used(lock) for lock in root.glob(f"runs/*/{LOCK_FILE}") if is_held(lock)}
    # A run touches each blob and entry that it makes or takes.
    spare_since = min([began, *(started - _CLOCK_SLACK for started in live.values())])
    items = sorted((*_run_items(root, set(live)), *_cache_items(root)), key=lambda item: item.last_used)
    reference_counts = Counter(digest for item in items for digest in item.blobs)
    usage = _DiskUsage(root)
    before = usage.size
    blobs = root / "blobs"
    if before and is_read_only(root):
        notice = f"{root} is read-only, so it stays as it is."
        return GcResult(0, before, max_size, [], 0, sorted(live), [notice])

    def drop_blobs(digests: list[str]) -> None:
        for digest in digests:
            if reference_counts[digest] or not _BLOB_NAME.fullmatch(digest):
                continue
            path = blobs / digest
            if _last_used(path) < spare_since and (dry_run or _remove_unless_claimed(path, spare_since)):
                usage.forget(path)

    drop_blobs([path.name for path in blobs.glob("*")])
    removed = []
    for item in items:
        is_broken = item.last_used == -math.inf
        if usage.size <= max_size and not is_broken:
            continue
        # An entry's time is read again, as a live run may have taken it meanwhile.
        if item.run or _last_used(item.paths[0]) < spare_since:
            _LOG.debug("%s %s", "Would remove" if dry_run else "Removing", item.run or item.paths[0])
            removed.append(item)
            for path in item.paths:
                usage.forget(path)
                if not dry_run:
                    _remove(path)
            reference_counts.subtract(item.blobs)
            drop_blobs(sorted(item.blobs))

    stores = sorted({item.store for item in items if item.store})
    in_use = {digest for digest, count in reference_counts.items() if count > 0}
    freed_remotely, notices = (0, []) if dry_run else _collect_remote(stores, in_use, spare_since, confine)
    runs = [item.run for item in removed if item.run]
    freed = before - usage.size + freed_remotely
    return GcResult(freed, usage.size, max_size, runs, len(removed) - len(runs), sorted(live), notices)


def _run_items(root: Path, live: set[str]) -> Iterator[_Item]:
    """An item for each run that has ended, and still has more than its record."""
    for folder in _subfolders(root / "runs"):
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
        for attempt in map(Attempt, _subfolders(folder)):
            with suppress(OSError):
                if manifest := attempt.manifest():
                    blobs.update(blobs_in(manifest))
        with suppress(OSError, ValueError, AttributeError):
            store = json.loads((folder / RUN_FILE).read_bytes()).get("store")
        if not RunSignatures(folder).is_store_signed(store):
            store = None  # Someone else's record could name any folder or bucket.
        # A run is dated by its start, so that it goes before the cached results that it made or used.
        started = min(_last_used(folder / LOCK_FILE), _last_used(folder / RUN_FILE))
        yield _Item(folder.name, paths, started, blobs, store)


def _cache_items(root: Path) -> Iterator[_Item]:
    parts = [part for notebook in _subfolders(root / "cache") for part in _subfolders(notebook)]
    for part in parts:
        for folder in _subfolders(part):
            if entry := read_entry(folder):
                store = entry.store if entry.store and is_own_entry(folder) else None
                yield _Item(None, [folder], _last_used(folder), set(entry.blobs), store)
            else:
                yield _Item(None, [folder], -math.inf, set(), None)


def _subfolders(parent: Path) -> list[Path]:
    """The folders in `parent`. No link is followed, so that nothing outside `.kale/` is ever removed."""
    with suppress(OSError), os.scandir(parent) as entries:
        return sorted(Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False))
    return []


def _last_used(path: Path) -> float:
    """A path's modification time. A path that is missing counts as new, and so is spared."""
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
    """Remove a blob unless a run has claimed it meanwhile. Returns whether it was removed.

    Once the blob is renamed no run can claim it, and a claim made just before shows in its time.
    """
    try:
        renamed = blob.rename(blob.with_name(temporary_name()))
        if _last_used(renamed) >= spare_since:
            renamed.replace(blob)
            return False
        renamed.unlink()
    except OSError:
        return False
    return True


def _collect_remote(
    stores: list[str], keep: set[str], spare_since: float, confine: Callable[[str], object]
) -> tuple[int, list[str]]:
    """Remove unused blobs from remote stores. Returns the bytes freed, and a notice for each failure."""
    freed = 0
    notices = []
    for store in stores:
        from kale_ext.store.remote import collect_garbage

        try:
            confine(store)
            freed += collect_garbage(store, keep, spare_since)
        except (KaleError, OSError) as error:
            notices.append(str(error))
    return freed, notices


class _DiskUsage:
    """The size of the store's blobs, cache and runs, kept up to date as paths are removed.

    A file with several hard links, as a cached step's log has, counts once, and until its last link is gone.
    """

    def __init__(self, root: Path) -> None:
        self._files = {
            path: file for name in ("blobs", "cache", "runs") for path, file in _files_in(root / name)
        }
        self._link_counts = Counter(self._files.values())
        self.size = sum(size for _, size in self._link_counts)

    def forget(self, path: Path) -> None:
        """Stop counting a file, or all the files below a folder."""
        for name in [name for name, _ in _files_in(path)] or [path]:
            if file := self._files.pop(name, None):
                self._link_counts[file] -= 1
                if not self._link_counts[file]:
                    _, size = file
                    self.size -= size


def _files_in(top: Path) -> Iterator[tuple[Path, tuple[int, int]]]:
    """Each file below a folder, with its inode and the bytes that it takes."""
    for folder, _, names in os.walk(top):
        for path in (Path(folder, name) for name in names):
            with suppress(OSError):
                status = path.lstat()
                # A trimmed log has a hole, which takes no space.
                is_log = path.suffix == ".log" and hasattr(status, "st_blocks")
                size = min(status.st_size, status.st_blocks * 512) if is_log else status.st_size
                yield path, (status.st_ino, size)
