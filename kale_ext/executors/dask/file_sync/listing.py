"""Lists what is in a folder, in a form that two machines can compare."""

import os
import shutil
import stat
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from kale_ext.store.remote import RemoteStore

Changes = dict[str, "FileEntry | None"]
"""New entries by path, relative to the notebook's folder. None stands for what is gone."""


@dataclass(frozen=True, slots=True)
class FileEntry:
    """What is at one path."""

    kind: Literal["file", "folder", "link", "withheld"]
    """"withheld": it is in the notebook's folder, and has not been sent."""
    size: int = 0
    changed: int = 0
    mode: int = 0
    target: str = ""
    stamp: int = 0
    """A file's `ctime`, which shows a change that keeps the size and `changed`, as `shutil.copy2` may."""
    key: str = field(default="", compare=False)
    """Where a file's content is in the store."""


FOLDER, WITHHELD = FileEntry("folder"), FileEntry("withheld")
UNLISTED = frozenset({"__pycache__", ".kale"})


class Files(NamedTuple):
    """What steps have changed in a scratch folder, and the paths that the driver had changed too."""

    changes: Changes
    clashes: list[str]


def entry_at(path: Path, follow_links: bool = False) -> FileEntry | None:
    try:
        found = os.stat(path, follow_symlinks=follow_links)
    except OSError:
        return None
    if stat.S_ISDIR(found.st_mode):
        return FOLDER
    if stat.S_ISREG(found.st_mode):
        mode = stat.S_IMODE(found.st_mode)
        return FileEntry("file", found.st_size, found.st_mtime_ns, mode, stamp=found.st_ctime_ns)
    # Not `readlink` for every link, which after unwatched code would count as a use of a withheld file.
    return FileEntry("link", found.st_size, found.st_mtime_ns) if stat.S_ISLNK(found.st_mode) else WITHHELD


def listing(
    folder: Path,
    entry_of: Callable[[Path], FileEntry | None] = entry_at,
    opens: Callable[[str, int], bool] = lambda path, count: True,
) -> dict[str, FileEntry]:
    """The entries below a folder, by relative path.

    `opens` is given a subfolder and the number of entries so far; a subfolder that it refuses is withheld.
    """
    found: dict[str, FileEntry] = {}
    pending = deque([""])
    while pending:
        parent = pending.popleft()
        if parent and not opens(parent, len(found)):
            found[parent] = WITHHELD
            continue
        with suppress(OSError):
            for name in os.listdir(folder / parent):
                path = f"{parent}/{name}" if parent else name
                if name in UNLISTED:
                    continue
                if entry := entry_of(folder / path):
                    found[path] = entry
                    if entry == FOLDER:
                        pending.append(path)
    return found


def with_parents(path: str) -> list[str]:
    """A relative path, and each folder that it is in."""
    return [path, *map(str, PurePosixPath(path).parents[:-1])]


def differences(old: dict[str, FileEntry], new: dict[str, FileEntry]) -> Changes:
    changes: Changes = dict.fromkeys(old.keys() - new.keys())
    return changes | {path: entry for path, entry in new.items() if old.get(path) != entry}


def in_working_order(changes: Changes) -> list[str]:
    """The paths in the order to apply them: what is gone, from the leaves up; then the rest, from the top
    down.
    """
    gone = sorted((path for path in changes if changes[path] is None), reverse=True)
    return gone + sorted(path for path in changes if changes[path])


def put_in_place(path: Path, entry: FileEntry | None, store: RemoteStore) -> None:
    """Make the path what the entry says, or remove it for None. A folder that holds something stays."""
    if path.is_symlink() and (entry is None or entry.kind != "file"):
        path.unlink()
    elif not path.is_symlink() and path.is_dir() and entry != FOLDER:
        shutil.rmtree(path / "__pycache__", ignore_errors=True)
        with suppress(OSError):
            path.rmdir()
    elif entry is None or (entry.kind != "file" and not path.is_dir()):
        path.unlink(missing_ok=True)
    if entry == FOLDER:
        path.mkdir(parents=True, exist_ok=True)
    elif entry and entry.kind == "link":
        path.symlink_to(entry.target)
    elif entry and entry.kind == "file":
        store.download(entry.key, path)
        path.chmod(entry.mode)
        os.utime(path, ns=(entry.changed, entry.changed))
