"""Where a folder's `.kale/` is: in that folder, or in a place of the user's if the folder is read-only."""

import os
import stat
import tempfile
from pathlib import Path

from xxhash import xxh3_64_hexdigest

_NAME = ".kale"


def home_to_write(folder: Path) -> Path:
    own = folder / _NAME
    return _elsewhere(folder) if is_read_only(own) else own


def home_of(folder: Path) -> Path:
    """Until there is one to write to, the other: the runs of the folder's owner, or of its read-only days."""
    wanted, own = home_to_write(folder), folder / _NAME
    if os.path.lexists(wanted):
        return wanted
    other = _elsewhere(folder) if wanted == own else own
    return other if os.path.isdir(other) else wanted


def make_home(folder: Path) -> Path:
    home = home_to_write(folder)
    if home.parent != folder:
        root = home.parent.parent
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_private(root):
            raise PermissionError(
                0, f"{root} is open to other users. Set XDG_CACHE_HOME to a folder of yours"
            )
        home.parent.mkdir(exist_ok=True)
    home.mkdir(exist_ok=True)
    return home


def is_kept_elsewhere(path: Path) -> bool:
    return path.is_relative_to(_users_root())


def is_read_only(path: Path) -> bool:
    """Whether this folder can neither be written to nor made."""
    there = next(each for each in (path, *path.absolute().parents) if os.path.exists(each))
    return not os.access(there, os.W_OK)


def _elsewhere(folder: Path) -> Path:
    """It has the usual name, by which a step's traces know to leave it out."""
    real = Path(os.path.realpath(folder))
    return _users_root() / f"{real.name[:40]}-{xxh3_64_hexdigest(os.fsencode(real))}" / _NAME


def _users_root() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME", "")
    root = Path(cache if os.path.isabs(cache) else os.path.expanduser("~/.cache")) / "kale-ext" / "folders"
    if root.is_absolute() and not is_read_only(root):
        return root
    # A container's user often has no home.
    shared = Path(tempfile.gettempdir()) / f"kale-ext-folders-{os.getuid() if os.name == 'posix' else 'user'}"
    return shared if not os.path.lexists(shared) or _is_private(shared) else root


def _is_private(folder: Path) -> bool:
    status = folder.lstat()
    return os.name != "posix" or (
        stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o022
    )
