"""Notices that a notebook's folder has been renamed or moved while a run or a sweep goes on.

Such a run cannot go on, as its processes have the old paths. But it can record its end in the right place,
and remove the folder that its last writes have made again under the old name.
"""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kale_ext.store.location import STORE_NAME
from kale_ext.store.privacy import IGNORE_FILE

MOVED_REASON = "The notebook's folder was renamed or moved meanwhile."


class FolderWatch:
    """Holds a folder open, which lets the system say where it has gone."""

    def __init__(self, folder: Path, descriptor: int | None = None) -> None:
        self._folder = folder
        self._descriptor = descriptor
        self._above = {_identity_of(each) for each in folder.parents}

    def new_place(self) -> Path | None:
        """Where the folder is now. None if it is still in its place, or cannot be found."""
        if self._descriptor is not None and not self._is_at(self._folder):
            with suppress(OSError):
                if self._is_at(place := _path_of(self._descriptor)):
                    return place
        return None

    def _is_at(self, path: Path) -> bool:
        try:
            return self._descriptor is not None and os.path.samestat(os.fstat(self._descriptor), path.stat())
        except OSError:
            return False

    def remove_stray_files(self) -> None:
        """Remove what was written to the old place, but not a store that a command has made there since."""
        stray = self._folder / STORE_NAME
        if self.new_place() and stray.is_dir() and not os.path.lexists(stray / IGNORE_FILE):
            shutil.rmtree(stray, ignore_errors=True)
            with suppress(OSError):  # Only empty folders go.
                for folder in (self._folder, *self._folder.parents):
                    if _identity_of(folder) in self._above:
                        break
                    folder.rmdir()


@contextmanager
def watching_folder(folder: Path) -> Iterator[FolderWatch]:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError:  # As on Windows, which does not let a folder in use be renamed
        descriptor = None
    try:
        yield FolderWatch(folder, descriptor)
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _identity_of(folder: Path) -> tuple[int, int] | None:
    try:
        status = folder.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _path_of(descriptor: int) -> Path:
    if sys.platform == "darwin":
        import fcntl

        return Path(os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0")))
    return Path(os.readlink(f"/proc/self/fd/{descriptor}"))
