"""Measures the space that a project store takes."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

COUNTED_FOLDERS = ("blobs", "cache", "runs", "verify")
"""The folders of `.kale/` that count towards its budget."""


class DiskUsage:
    """The size of the store, kept up to date as paths are removed.

    A file with several hard links, as a cached step's log has, counts once, and until its last link is gone.
    """

    def __init__(self, root: Path) -> None:
        self._files = {path: file for name in COUNTED_FOLDERS for path, file in files_in(root / name)}
        self._link_counts = Counter(self._files.values())
        self.size = sum(size for _, size in self._link_counts)

    def forget(self, path: Path) -> None:
        """Stop counting a file, or all the files below a folder."""
        for name in [name for name, _ in files_in(path)] or [path]:
            if file := self._files.pop(name, None):
                self._link_counts[file] -= 1
                if not self._link_counts[file]:
                    _, size = file
                    self.size -= size


def files_in(top: Path) -> Iterator[tuple[Path, tuple[int, int]]]:
    """Each file below a folder, with its inode and the bytes that it takes."""
    for folder, _, names in os.walk(top):
        for path in (Path(folder, name) for name in names):
            with suppress(OSError):
                status = path.lstat()
                # A trimmed log has a hole, which takes no space.
                is_log = path.suffix == ".log" and hasattr(status, "st_blocks")
                size = min(status.st_size, status.st_blocks * 512) if is_log else status.st_size
                yield path, (status.st_ino, size)
