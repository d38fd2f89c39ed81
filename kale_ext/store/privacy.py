"""Keeps other users of the machine out of a store, which holds a notebook's values, parameters and logs.

Only the store's top folder is closed. That covers all below it, whatever the umask, and leaves the files that
a run copies in and out with the permissions that the notebook gave them.
"""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

SHARING_VARIABLE = "KALE_EXT_SHARED_STORE"
IGNORE_FILE, IGNORE_ALL = ".gitignore", "*\n"
"""Each store has this file, which keeps it out of Git."""
_GROUP_AND_OTHERS = 0o077
_OWN_NAME = re.compile(
    r"runs|sweeps|underway|verify|store-id|notebooks\.lock|.*\.pipeline\.(py|yaml)|\.[0-9a-f]{12}\.tmp"
)
"""What a command may first put in a store."""


def is_sharing() -> bool:
    """Whether the user has asked for stores that others can use, and so looks after their permissions."""
    return os.environ.get(SHARING_VARIABLE, "").lower() in ("1", "true", "yes")


def make_folder(store: Path) -> None:
    """Make a store's top folder if it is absent. Unless stores are shared, it is private from the start."""
    store.mkdir(mode=0o777 if is_sharing() else 0o700, exist_ok=True)


def make_private(store: Path) -> None:
    """Close a store's top folder to others, unless stores are shared, or the folder is another user's."""
    if os.name != "posix" or is_sharing():
        return
    with suppress(OSError):  # `is_private` tells whether it worked.
        status = store.stat()
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and _is_open(status):
            store.chmod(stat.S_IMODE(status.st_mode) & ~_GROUP_AND_OTHERS)


def is_private(store: Path) -> bool:
    """Whether a store is closed to all but this user, or the owner of the folder that it is in.

    That owner can edit the notebook anyway, and some network disks give every file to one user.
    """
    if os.name != "posix":
        return True
    status = store.stat()
    return not _is_open(status) and status.st_uid in (os.geteuid(), store.parent.stat().st_uid)


def _is_open(status: os.stat_result) -> bool:
    return bool(status.st_mode & _GROUP_AND_OTHERS)


def holds_a_store(folder: Path) -> bool:
    """Whether kale-ext has used this folder as a store."""
    try:
        names = set(os.listdir(folder)) - {IGNORE_FILE}
        ignored = (folder / IGNORE_FILE).read_bytes()
    except OSError:
        return False
    if not names:  # Another process may be writing the file just now.
        return IGNORE_ALL.encode().startswith(ignored)
    return ignored == IGNORE_ALL.encode() and any(map(_OWN_NAME.fullmatch, names))
