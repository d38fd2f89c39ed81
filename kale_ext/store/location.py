"""Where a folder's `.kale/` is: in that folder, or in the user's cache folder if that one is read-only."""

import os
import stat
import tempfile
from pathlib import Path

from xxhash import xxh3_64_hexdigest

_NAME = ".kale"


def writable_store_folder(folder: Path) -> Path:
    """The `.kale/` to write to, for the notebooks in `folder`. It may not exist yet."""
    beside = folder / _NAME
    return _fallback_for(folder) if is_read_only(beside) else beside


def store_folder_of(folder: Path) -> Path:
    """The `.kale/` to read from, for the notebooks in `folder`.

    That is the one to write to, once it exists. Until then it is the other one, if that exists: it has the
    runs of the folder's owner, or those from a time when the folder was read-only.
    """
    wanted = writable_store_folder(folder)
    beside = folder / _NAME
    if os.path.lexists(wanted):
        return wanted
    other = _fallback_for(folder) if wanted == beside else beside
    return other if os.path.isdir(other) else wanted


def make_store_folder(folder: Path) -> Path:
    """Make the `.kale/` to write to, and return it. Raises OSError, also if other users could change it."""
    store = writable_store_folder(folder)
    if store.parent != folder:
        root = store.parent.parent
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_private(root):
            raise PermissionError(
                0, f"{root} is open to other users. Set XDG_CACHE_HOME to a folder of yours"
            )
        store.parent.mkdir(exist_ok=True)
    store.mkdir(exist_ok=True)
    return store


def is_in_fallback_store(path: Path) -> bool:
    """Whether a path lies where the stores of read-only folders are kept."""
    return path.is_relative_to(_fallback_root())


def is_read_only(path: Path) -> bool:
    """Whether this folder can neither be written to nor made."""
    nearest = next(each for each in (path, *path.absolute().parents) if os.path.exists(each))
    return not os.access(nearest, os.W_OK)


def _fallback_for(folder: Path) -> Path:
    """The store of a read-only folder. It is named `.kale` too, so that a step's traces leave it out."""
    real = Path(os.path.realpath(folder))
    return _fallback_root() / f"{real.name[:40]}-{xxh3_64_hexdigest(os.fsencode(real))}" / _NAME


def _fallback_root() -> Path:
    """The folder that holds this user's stores for read-only folders."""
    cache = os.environ.get("XDG_CACHE_HOME", "")
    root = Path(cache if os.path.isabs(cache) else os.path.expanduser("~/.cache")) / "kale-ext" / "folders"
    if root.is_absolute() and not is_read_only(root):
        return root
    # A container's user often has no home.
    shared = Path(tempfile.gettempdir()) / f"kale-ext-folders-{os.getuid() if os.name == 'posix' else 'user'}"
    return shared if not os.path.lexists(shared) or _is_private(shared) else root


def _is_private(folder: Path) -> bool:
    """Whether this is a real folder that the user owns, and that nobody else may write to."""
    status = folder.lstat()
    return os.name != "posix" or (
        stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o022
    )
