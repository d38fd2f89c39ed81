"""Where a folder's `.kale/` is: in that folder, or in the user's cache folder if it cannot be there.

Every use of a store starts here, so this is also where an open one is made private.
"""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from kale_ext.store import privacy
from kale_ext.util.xxh import xxh3_64_hexdigest

STORE_NAME = ".kale"


def writable_store_folder(folder: Path) -> Path:
    """The `.kale/` to write to, for the notebooks in `folder`. It may not exist yet."""
    return _fallback_for(folder) if obstacle_in(folder) else folder / STORE_NAME


def obstacle_in(folder: Path) -> str | None:
    """Why the `.kale/` in this folder cannot be written to, as in "is read-only". None if it can.

    A store of this user's that is open to others is made private first.
    """
    beside = folder / STORE_NAME
    if _leads_to_other_files(beside):
        return "is a link to a folder that holds other files"
    # A link's target that is still empty is left alone until a store is made in it.
    is_store = os.path.isdir(beside) and (not os.path.islink(beside) or privacy.holds_a_store(beside))
    if is_store:
        privacy.make_private(beside)
    if is_read_only(beside):
        return "is read-only"
    if is_store and not privacy.is_sharing() and not privacy.is_private(beside):
        return f"cannot be made private (set {privacy.SHARING_VARIABLE}=1 to use it all the same)"
    return None


def store_folder_of(folder: Path) -> Path:
    """The `.kale/` to read from, for the notebooks in `folder`.

    That is the one to write to, once it exists. Until then it is the other one, if that can be read: it has
    the runs of the folder's owner, or those from a time when the folder was read-only.
    """
    wanted = writable_store_folder(folder)
    beside = folder / STORE_NAME
    if os.path.lexists(wanted):
        return wanted
    other = _fallback_for(folder) if wanted == beside else beside
    is_readable = os.path.isdir(other) and os.access(other, os.R_OK | os.X_OK)
    return other if is_readable and not _leads_to_other_files(other) else wanted


def make_store_folder(folder: Path) -> Path:
    """Make the `.kale/` to write to, with a .gitignore, and return it. Raises OSError."""
    if not obstacle_in(folder):
        _make(folder / STORE_NAME)
        if not obstacle_in(folder):  # Only now does it show whether the disk keeps permissions.
            return folder / STORE_NAME
    store = _fallback_for(folder)
    root = store.parent.parent
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not _is_own(root):
        raise PermissionError(0, f"{root} is open to other users. Set XDG_CACHE_HOME to a folder of yours")
    store.parent.mkdir(mode=0o700, exist_ok=True)
    _make(store)
    privacy.make_private(store)
    return store


def _make(store: Path) -> None:
    privacy.make_folder(store)
    if not os.path.lexists(store / privacy.IGNORE_FILE):
        (store / privacy.IGNORE_FILE).write_text(privacy.IGNORE_ALL)


def _leads_to_other_files(store: Path) -> bool:
    """Whether this is a link to a folder that is in use for something else, which `gc` must not clean."""
    with suppress(OSError):
        return os.path.islink(store) and bool(os.listdir(store)) and not privacy.holds_a_store(store)
    return False


def is_in_fallback_store(path: Path) -> bool:
    """Whether a path lies where the fallback stores are kept."""
    return path.is_relative_to(_fallback_root())


def is_read_only(path: Path) -> bool:
    """Whether this folder can neither be written to nor made."""
    nearest = next(each for each in (path, *path.absolute().parents) if os.path.exists(each))
    return not os.access(nearest, os.W_OK)


def _fallback_for(folder: Path) -> Path:
    """A folder's store, if it cannot be in that folder. It is named `.kale` too, so traces leave it out."""
    real = Path(os.path.realpath(folder))
    return _fallback_root() / f"{real.name[:40]}-{xxh3_64_hexdigest(os.fsencode(real))}" / STORE_NAME


def _fallback_root() -> Path:
    """The folder that holds this user's fallback stores."""
    cache = os.environ.get("XDG_CACHE_HOME", "")
    root = Path(cache if os.path.isabs(cache) else os.path.expanduser("~/.cache")) / "kale-ext" / "folders"
    if root.is_absolute() and not is_read_only(root):
        return root
    # A container's user often has no home.
    shared = Path(tempfile.gettempdir()) / f"kale-ext-folders-{os.getuid() if os.name == 'posix' else 'user'}"
    return shared if not os.path.lexists(shared) or _is_own(shared) else root


def _is_own(folder: Path) -> bool:
    """Whether this is a real folder that the user owns, and that nobody else may write to."""
    status = folder.lstat()
    return os.name != "posix" or (
        stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o022
    )
