"""Garbage collection: frees space in `.kale/`, the least recently used first.

It takes no lock, and spares pinned runs, and all that a live run may need.
"""

import logging
import math
import re
import shutil
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kale_ext.model.errors import KaleError
from kale_ext.model.history import GcResult
from kale_ext.store.disk_usage import DiskUsage
from kale_ext.store.gc_items import Item, cache_items, journal_items, last_used, run_items
from kale_ext.store.location import is_read_only
from kale_ext.store.project import LOCK_FILE
from kale_ext.store.run_labels import read_label
from kale_ext.store.statement_entries import STATEMENTS_FOLDER
from kale_ext.util.atomic_write import temporary_name
from kale_ext.util.file_lock import is_held

_LOG = logging.getLogger(__name__)

_BLOB_NAME = re.compile(r"[0-9a-f]{32}|\.[0-9a-f]{12}\.tmp")
_CLOCK_SLACK = 0.05
"""Seconds by which a file's time may lag behind the clock."""


def collect(
    root: Path,
    max_size: int,
    dry_run: bool,
    confine: Callable[[str], object] = str,
    drop_kept: bool = False,
    unasked_since: float | None = None,
) -> GcResult:
    """Shrink the `.kale/` folder at `root` to `max_size` bytes, and drop unused blobs from remote stores.

    `confine` raises KaleError for a remote store that may not be touched. `unasked_since` is given if the
    user did not ask for this, and is when the last run began. All that it used then stays, and so do remote
    stores, and runs that may have kept variables without saying which.
    """
    time.sleep(_CLOCK_SLACK)  # So that what was used just before this call does not count as in use
    live = {lock.parent.name: last_used(lock) for lock in root.glob(f"runs/*/{LOCK_FILE}") if is_held(lock)}
    # A run touches each blob and entry that it makes or takes.
    sweeps = [
        last_used(lock) for lock in root.glob(f"sweeps/*/{LOCK_FILE}") if unasked_since and is_held(lock)
    ]
    spare_since = min([unasked_since or time.time(), *live.values(), *sweeps]) - _CLOCK_SLACK
    items = [*run_items(root, set(live)), *cache_items(root), *journal_items(root)]
    items.sort(key=lambda item: (item.kind == "journal", item.last_used))
    reference_counts = Counter(digest for item in items for digest in item.blobs)
    usage = DiskUsage(root)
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
            if last_used(path) < spare_since and (dry_run or _remove_unless_claimed(path, spare_since)):
                usage.forget(path)

    drop_blobs([path.name for path in blobs.glob("*")])
    removed, notices = [], []
    for item in items:
        is_broken = item.last_used == -math.inf
        if (usage.size <= max_size and not is_broken) or (
            unasked_since and _needs_consent(item, spare_since)
        ):
            continue
        if item.kind == "run" and read_label(root / "runs" / item.name).pinned:
            notices.append(f"Run {item.name} is pinned, and keeps its logs and values.")
            continue
        if item.kept and not drop_kept:
            item = replace(item, paths=[], blobs=item.blobs - item.kept_blobs)
            notices.append(
                f"Run {item.name} keeps {', '.join(item.kept or ())}, unless you pass --drop-kept."
            )
        # An entry's time is read again, as a live run may have taken it meanwhile.
        if item.kind != "entry" or last_used(item.paths[0]) < spare_since:
            _LOG.debug("%s %s", "Would remove" if dry_run else "Removing", item.name)
            removed.append(item)
            for path in item.paths:
                usage.forget(path)
                if not dry_run:
                    _remove(path)
            reference_counts.subtract(item.blobs)
            drop_blobs(sorted(item.blobs))

    freed = before - usage.size
    if not dry_run and not unasked_since:
        stores = sorted({item.store for item in items if item.store})
        in_use = {digest for digest, count in reference_counts.items() if count > 0}
        freed_remotely, failures = _collect_remote(stores, in_use, spare_since, confine)
        freed += freed_remotely
        notices += failures
    for item in (item for item in removed if item.kind == "journal"):
        notices.append(
            f"{'Would remove' if dry_run else 'Removed'} {item.paths[0]}, which a verify left behind."
        )
    runs = [item.name for item in removed if item.kind == "run" and item.paths]
    entries = sum(item.kind == "entry" for item in removed)
    return GcResult(freed, usage.size, max_size, runs, entries, sorted(live), notices)


def _needs_consent(item: Item, spare_since: float) -> bool:
    """Whether an item is removed only if the user asks for space."""
    # A journal of `verify` may have the only copy of a file.
    return item.kind == "journal" or item.kept is None or item.last_used >= spare_since


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
        if path.parent.parent.name == STATEMENTS_FOLDER:
            with suppress(OSError):  # It has other entries.
                path.parent.rmdir()


def _remove_unless_claimed(blob: Path, spare_since: float) -> bool:
    """Remove a blob unless a run has claimed it meanwhile. Returns whether it was removed.

    Once the blob is renamed no run can claim it, and a claim made just before shows in its time.
    """
    try:
        renamed = blob.rename(blob.with_name(temporary_name()))
        if last_used(renamed) >= spare_since:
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
