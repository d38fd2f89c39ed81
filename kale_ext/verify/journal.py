"""Keeps each file as it was just before a run changed it, so that the run's changes can be undone.

So every run happens in the notebook's real folder, and only what it changes is copied. A file that is
removed or moved is kept by a hard link, which costs nothing.
"""

import os
import shutil
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from kale_ext.verify.models import Caveat
from kale_ext.verify.saved_file import (
    SavedFile,
    Stamp,
    is_folder,
    is_regular,
    link_or_copy,
    stamp_of,
    status_of,
)

MAX_COPIED_BYTES = 2 << 30
"""The most that one journal copies. It also leaves half of the disk's free space alone."""
_MAX_SECONDS_TO_TAKE_EFFECT = 1.0
"""If a change was announced this long ago and does not show, the call has failed or changed nothing."""


def below(folder: Path, path: Path) -> Path:
    """The place in `folder` for an absolute path, such that a person can tell which file it is."""
    return folder / path.drive.strip(":\\") / path.relative_to(path.anchor)


class Journal:
    """The paths that one run changed, as they were before. Its methods may be called in any thread."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, mode=0o700)
        self._folder = folder
        self._room = min(MAX_COPIED_BYTES, shutil.disk_usage(folder).free // 2)
        self._lock = threading.RLock()
        self._saved: dict[Path, SavedFile] = {}
        self._linked: dict[tuple[int, int], list[SavedFile]] = {}
        """The files that are kept by a hard link, by device and inode."""
        self._busy: dict[Path, Stamp] = {}
        """The paths that the run may be changing now, with the stamp that they had when it said so."""
        self._busy_since: dict[Path, float] = {}
        """When `settle` first saw each of them. The time that copying takes must not count."""
        self._settled: dict[Path, Stamp] = {}
        """The stamp with which the run left each other path. Any later change is somebody else's."""
        self._edited: set[Path] = set()
        self.changed: list[SavedFile] = []
        """What `undo` found changed by the run, with folders before what is in them."""

    def has_whole_history(self, path: Path, first_stamp: Stamp) -> bool:
        """Whether a path was announced while it still had the stamp that it began with."""
        return path in self._saved and stamp_of(self._saved[path].status) == first_stamp

    def has_backup(self, path: Path) -> bool:
        return path in self._saved and self._saved[path].backup is not None

    def would_lose(self, path: Path) -> bool:
        """Whether a file was announced, but could not be kept."""
        saved = self._saved.get(path)
        return bool(saved and saved.status and not is_folder(saved.status) and not saved.backup)

    def before_write(self, path: Path) -> None:
        """Call before a file is made, or its content or mode is changed."""
        with self._lock:
            path = Path(os.path.realpath(path))
            self._note(path, status_of(path), may_link=False)
            self.protect_links_to(path)

    def protect_links_to(self, path: Path) -> None:
        """Replace each backup that is a hard link to this file by a copy, as the file is about to change."""
        with self._lock:
            status = status_of(path)
            for saved in self._linked.pop((status.st_dev, status.st_ino), []) if status else []:
                self._keep(saved, path, may_link=False)

    def before_replace(self, path: Path) -> None:
        """Call before a name is made, removed or given to another file."""
        with self._lock:
            path = with_real_parent(path)
            self._note(path, status_of(path), may_link=True)

    def before_move(self, source: Path, target: Path, counts: Callable[[Path], bool]) -> None:
        """Call before a file or a whole folder is renamed. Only a side that `counts` is kept."""
        source, target = with_real_parent(source), with_real_parent(target)
        names = {*_names_in(source), *_names_in(target)}
        with self._lock:
            for side in filter(counts, (source, target)):
                for inner in names:
                    self.before_replace(side / inner)

    def _note(self, path: Path, status: os.stat_result | None, may_link: bool) -> None:
        stamp = stamp_of(status)
        if self._settled.pop(path, stamp) != stamp:
            self._edited.add(path)
        self._busy[path] = stamp
        self._busy_since.pop(path, None)
        if path not in self._saved:
            self._saved[path] = saved = SavedFile(path, status)
            if status and not is_folder(status):
                self._keep(saved, path, may_link)

    def _keep(self, saved: SavedFile, source: Path, may_link: bool) -> None:
        """Give `saved` a backup of the file that is now at `source`, if that is possible."""
        assert saved.status
        backup = below(self._folder / "before", saved.path)
        saved.backup = None
        with suppress(OSError):
            backup.parent.mkdir(parents=True, exist_ok=True)
            if may_link:
                with suppress(OSError, NotImplementedError):
                    os.link(source, backup, follow_symlinks=False)
                    self._linked.setdefault((saved.status.st_dev, saved.status.st_ino), []).append(saved)
                    saved.backup = backup
                    return
            if saved.status.st_size <= self._room and (is_regular(saved.status) or source.is_symlink()):
                self._room -= saved.status.st_size
                draft = self._folder / "draft"
                shutil.copy2(source, draft, follow_symlinks=False)
                saved.backup = draft.replace(backup)

    def settle(self, open_files: Callable[[], Collection[str]]) -> None:
        """Note how the run has left the paths that it is done with. `open_files` lists those it has open."""
        with self._lock:
            if not self._busy:
                return
            now = time.monotonic()
            done = [
                path
                for path, stamp in self._busy.items()
                if stamp_of(status_of(path)) != stamp
                or now - self._busy_since.setdefault(path, now) > _MAX_SECONDS_TO_TAKE_EFFECT
            ]
            still_open = open_files() if done else ()
            for path in done:
                if str(path) not in still_open:
                    self._settled[path] = stamp_of(status_of(path))
                    del self._busy[path]

    def settle_all(self) -> None:
        """Note that every announced change has been made."""
        with self._lock:
            self._settled |= {path: stamp_of(status_of(path)) for path in self._busy}
            self._busy.clear()

    def undo(self) -> list[Caveat]:
        """Put back what the run changed, and keep what it left at `left_at`. Returns what stays changed."""
        caveats = []
        with self._lock:
            for path, saved in sorted(self._saved.items()):
                stamp = stamp_of(status_of(path))
                if path in self._edited or self._settled.get(path, stamp) != stamp:
                    message = f"'{path}' was also changed by something else, so it was not put back."
                    caveats.append(Caveat("edited-meanwhile", str(path), message))
                    continue
                try:
                    # A SQLite database may have changed in its log alone.
                    log = self._saved.get(Path(f"{path}-wal"))
                    if not saved.is_unchanged() or (saved.backup and log and not log.is_unchanged()):
                        self._keep_left(saved)
                        self.changed.append(saved)
                except OSError as error:
                    caveats.append(_not_restored(path, error))
            return caveats + restore_all(self.changed)

    def left_at(self, path: Path) -> Path:
        """Where `undo` has put what the run left at a path."""
        return below(self._folder / "after", path)

    def _keep_left(self, saved: SavedFile) -> None:
        status, kept = status_of(saved.path), self.left_at(saved.path)
        if status is None:
            return
        (kept if is_folder(status) else kept.parent).mkdir(parents=True, exist_ok=True)
        if saved.is_restored_in_place():
            if saved.backup:
                shutil.copy2(saved.path, kept)
        elif is_regular(status) or saved.path.is_symlink():
            link_or_copy(saved.path, kept)


def restore_all(files: Collection[SavedFile]) -> list[Caveat]:
    """Put paths back, and return a caveat for each that cannot be.

    What was there comes back before what is new goes. So a moved file is at all times under one of its names.
    """
    old = sorted((saved for saved in files if saved.status), key=lambda saved: saved.path)
    new = sorted((saved for saved in files if not saved.status), key=lambda saved: saved.path, reverse=True)
    blocked = [saved for saved in old if _try_restore(saved)]
    return list(filter(None, map(_try_restore, [*new, *blocked])))


def _try_restore(saved: SavedFile) -> Caveat | None:
    try:
        saved.restore()
    except OSError as error:
        return _not_restored(saved.path, error)
    return None


def _not_restored(path: Path, error: OSError) -> Caveat:
    return Caveat("not-restored", str(path), f"'{path}' could not be put back: {error.strerror or error}.")


def with_real_parent(path: Path) -> Path:
    if path.name == "..":
        return Path(os.path.realpath(path))
    return Path(os.path.realpath(path.parent), path.name)


def _names_in(path: Path) -> Iterator[Path]:
    """The path itself and all below it, relative to it."""
    yield Path()
    if is_folder(status_of(path)):
        for folder, folders, files in os.walk(path):
            yield from (Path(folder, name).relative_to(path) for name in (*folders, *files))
