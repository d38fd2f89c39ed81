"""One path as it was at some moment, and how to put it back."""

import filecmp
import os
import shutil
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kale_ext.util.atomic_write import temporary_name

Stamp = tuple[int, ...]
"""What changes when a path does. It is the same again once the path has been put back."""


def status_of(path: Path) -> os.stat_result | None:
    """The status of what is at a real path. None if nothing is, or if the path now leads through a link."""
    with suppress(OSError):
        if os.path.realpath(path.parent) == str(path.parent):
            return path.lstat()
    return None


def stamp_of(status: os.stat_result | None) -> Stamp:
    if status is None:
        return ()
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return (status.st_mode, status.st_size, status.st_mtime_ns)


def is_folder(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)


def is_regular(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISREG(status.st_mode)


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target, follow_symlinks=False)
    except (OSError, NotImplementedError):
        shutil.copy2(source, target, follow_symlinks=False)


def _remove_folder(path: Path) -> None:
    """Remove a folder that is empty but for bytecode, which no journal is told of."""
    shutil.rmtree(path / "__pycache__", ignore_errors=True)
    path.rmdir()


@dataclass(slots=True)
class SavedFile:
    """A path with its status, which is None if nothing was there."""

    path: Path
    status: os.stat_result | None
    backup: Path | None = None
    """A copy of the file, or a hard link to it. None for a folder, and for a file that could not be kept."""

    def is_unchanged(self) -> bool:
        now = status_of(self.path)
        if stamp_of(now) != stamp_of(self.status):
            return False
        if not (self.backup and is_regular(now)) or self.backup.samefile(self.path):
            return True
        filecmp.clear_cache()  # Times can be set, and a file system's clock is coarse.
        return filecmp.cmp(self.backup, self.path, shallow=False)

    def is_restored_in_place(self) -> bool:
        """Whether the same file is still there. It is then written over, so it keeps its owner and links."""
        now = status_of(self.path)
        return bool(now and self.status and is_regular(now) and os.path.samestat(now, self.status))

    def restore(self) -> None:
        """Put the path back, or raise OSError. A folder that is in the way must be empty."""
        now = status_of(self.path)
        if self.status and not is_folder(self.status):
            self._restore_file(self.status)
            return
        if now and not (is_folder(now) and self.status):
            (_remove_folder if is_folder(now) else os.unlink)(self.path)
        if self.status:
            self._check_parent()
            self.path.mkdir(exist_ok=True)
            self.path.chmod(stat.S_IMODE(self.status.st_mode))

    def _check_parent(self) -> None:
        if os.path.realpath(self.path.parent) != str(self.path.parent):
            raise OSError(0, "its folder has become a link")

    def _restore_file(self, status: os.stat_result) -> None:
        if self.backup is None:
            raise OSError(0, "it was too large to copy, or could not be read")
        kept = self.backup.lstat()
        if os.path.samestat(kept, status) and stamp_of(kept) != stamp_of(status):
            raise OSError(0, "it was changed under another name")
        self._check_parent()
        if self.is_restored_in_place():
            with suppress(PermissionError):
                self.path.chmod(status.st_mode | stat.S_IWUSR)
            with self.backup.open("rb") as source, self.path.open("r+b") as target:
                shutil.copyfileobj(source, target)
                target.truncate()
            with suppress(PermissionError):  # Only a file's owner may set its times.
                shutil.copystat(self.backup, self.path)
            return
        if is_folder(status_of(self.path)):
            _remove_folder(self.path)
        draft = self.path.with_name(temporary_name())
        try:
            # A copy must not become the file itself, as it may be needed again.
            if os.path.samestat(kept, status):
                link_or_copy(self.backup, draft)
            else:
                shutil.copy2(self.backup, draft, follow_symlinks=False)
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)
