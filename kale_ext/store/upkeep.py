"""Keeps `.kale/` within its budget. A run only takes a quick look, and leaves the rest to another process.

That process is `python -m kale_ext.store.upkeep FOLDER BUDGET SPARE_SINCE`.
"""

import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

from kale_ext.store.disk_usage import COUNTED_FOLDERS, files_in
from kale_ext.util.file_lock import holding

DEFAULT_BUDGET = 5_000_000_000
_MAX_SHARE_OF_DISK = 0.25
"""The default budget is at most this share of the space that is free, or that the store has."""
_MAX_FILES_MEASURED = 400
_SECONDS_BETWEEN_COLLECTIONS = 60
"""For a store that has too many files for a quick look."""
_LOCK_FILE = "upkeep"


def start_upkeep(root: Path, budget: int | None, spare_since: float) -> None:
    """Have the store at `root` shrunk in the background, if it may be over its budget.

    A `budget` of None is the default. What was used after `spare_since` stays.
    """
    with suppress(OSError):
        found = (file for name in COUNTED_FOLDERS for _, file in files_in(root / name))
        files = list(islice(found, _MAX_FILES_MEASURED))
        size = sum(size for _, size in set(files))
        is_partial = len(files) == _MAX_FILES_MEASURED
        if size <= _budget_for(root, budget, size) and not (is_partial and _is_due(root)):
            return
        (root / _LOCK_FILE).touch()
        collector = subprocess.Popen(
            [sys.executable, "-m", __name__, str(root), str(budget), str(spare_since)],
            cwd=Path(__file__).parents[2],  # So that this package is found, and no module of the user's
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        threading.Thread(target=collector.wait, daemon=True).start()


def _is_due(root: Path) -> bool:
    lock = root / _LOCK_FILE
    return not lock.exists() or time.time() - lock.stat().st_mtime > _SECONDS_BETWEEN_COLLECTIONS


def _budget_for(root: Path, budget: int | None, size: int) -> int:
    if budget is not None:
        return budget
    return min(DEFAULT_BUDGET, int(_MAX_SHARE_OF_DISK * (shutil.disk_usage(root).free + size)))


def keep_within_budget(root: Path, budget: int | None, spare_since: float) -> None:
    """Shrink the store at `root` now, as `start_upkeep` describes."""
    from kale_ext.store.disk_usage import DiskUsage
    from kale_ext.store.gc import collect

    size = DiskUsage(root).size
    if size > (allowed := _budget_for(root, budget, size)):
        with holding(root / _LOCK_FILE):
            collect(root, allowed, dry_run=False, unasked_since=spare_since)


if __name__ == "__main__":
    with suppress(AttributeError, OSError):
        os.nice(10)
    _folder, _budget, _since = sys.argv[1:]
    keep_within_budget(Path(_folder), int(_budget) if _budget.isdecimal() else None, float(_since))
