"""The state of a file or folder as a line of text, and the check that the state still holds.

A state starts with its *aspect*, which says how much of the path mattered. Several states of one path are
joined by ";".

    kind      Whether the path is a file or a folder.
    stat      The size, modification time and mode.
    content   The bytes of a file.
    listing   The names in a folder.
    tree      The names, sizes and times of a file, of all below a folder, or of all that a glob matches.
    link      Where a symbolic link points.
"""

import glob
import os
import stat
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, cast, get_args

if TYPE_CHECKING:
    from kale_ext.util.xxh import xxh3_128

Aspect = Literal["kind", "stat", "content", "listing", "tree", "link"]
ABSENT = "absent"
NOT_A_FILE = "stream"
"""The state of a pipe or a device, which gives something new each time. This state never holds."""

_UNKNOWN = "-"
_MAX_HASHED_BYTES = 256 << 20
"""A larger file is known by its size and times alone, as a step may read only its first lines."""
_COARSEST_CLOCK_NS = 2_000_000_000
_FINE_CLOCK_NS = 20_000_000
"""The longest tick of a file system whose times have fractions of a second."""
_IGNORED_NAMES = frozenset({".kale", "__pycache__", ".ipynb_checkpoints"})
"""Folders that tools make beside the user's data, and that are left out of listings and trees."""


def state_of(path: str, aspect: Aspect, hashed: bool = True) -> str:
    """The present state of a path in one aspect. A path that does not exist is ABSENT, except as a link.

    Unless it is `hashed`, a file's content is known by its size and times.
    """
    if aspect == "link":
        target = _digest([os.readlink(path)]) if os.path.islink(path) else _UNKNOWN
        return f"link {target}"
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        is_pattern = aspect == "tree" and glob.has_magic(path)
        return f"tree {_tree_digest(glob.glob(path, recursive=True))}" if is_pattern else ABSENT
    if not status.st_size and path.endswith("-wal"):
        return ABSENT  # SQLite keeps an empty log for as long as a reader is connected.
    is_folder = stat.S_ISDIR(status.st_mode)
    try:
        if aspect == "stat":
            return f"stat {status.st_size} {status.st_mtime_ns} {status.st_mode}"
        if is_folder and aspect == "tree":
            return f"tree {_tree_digest([path])}"
        if is_folder and aspect == "listing":
            return f"listing {_digest(sorted(set(os.listdir(path)) - _IGNORED_NAMES))}"
        if is_folder or aspect in ("kind", "listing"):
            return f"kind {'folder' if is_folder else 'file'}"
        return _content_state(path, status, hashed) if stat.S_ISREG(status.st_mode) else NOT_A_FILE
    except OSError:
        return NOT_A_FILE


def holds(state: str, path: str | os.PathLike[str]) -> bool:
    """Whether the path is still in a state that `state_of` gave, or in each of several joined by ";"."""
    return all(_holds(one, os.fspath(path)) for one in state.split(";"))


def implies(written: str, state: str) -> bool:
    """Whether a path that has just been put in the state `written` is certain to be in `state`."""
    digest = content_digest(written)
    implied = (written, f"link {_UNKNOWN}", "kind file" if digest else written)
    return all(one in implied or (digest and content_digest(one) == digest) for one in state.split(";"))


def aspects_of(states: str) -> list[Aspect]:
    """The aspects in which a path's states were taken. Any aspect shows that a path is absent."""
    words = [state.partition(" ")[0] for state in states.split(";")]
    return [cast(Aspect, word) if word in get_args(Aspect) else "content" for word in words]


def content_digest(state: str) -> str | None:
    """The digest of a file's bytes, if the state has one."""
    aspect, _, digest, *_ = [*state.split(), "", ""]
    return digest if aspect == "content" and digest != _UNKNOWN else None


def _holds(state: str, path: str) -> bool:
    aspect, *details = state.split()
    match aspect:
        case "content":
            size, digest, stat_key = details
            try:
                status = os.stat(path)
                if not stat.S_ISREG(status.st_mode) or status.st_size != int(size):
                    return False
                return _stat_key(status) == stat_key or (
                    digest != _UNKNOWN and _hash(path, status.st_size) == digest
                )
            except OSError:
                return False
        case "kind" | "stat" | "listing" | "tree" | "link":
            return state_of(path, aspect) == state
    return state == ABSENT == state_of(path, "kind")


def _content_state(path: str, status: os.stat_result, hashed: bool) -> str:
    if not hashed or status.st_size > _MAX_HASHED_BYTES:
        if hashed and wait_for_next_tick(status):
            status = os.stat(path)
        return f"content {status.st_size} {_UNKNOWN} {_stat_key(status)}"
    # A second change within one tick of the file system's clock would leave the times as they are.
    is_settled = time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns) > _COARSEST_CLOCK_NS
    stat_key = _stat_key(status) if is_settled else _UNKNOWN
    return f"content {status.st_size} {_hash(path, status.st_size)} {stat_key}"


def wait_for_next_tick(status: os.stat_result) -> bool:
    """Wait until a further change would give a file other times. Returns whether that took any time."""
    changed = max(status.st_mtime_ns, status.st_ctime_ns)
    tick = _FINE_CLOCK_NS if changed % 1_000_000_000 else _COARSEST_CLOCK_NS
    left = changed + tick - time.time_ns()
    if is_recent := 0 < left <= 2 * tick:
        time.sleep(left / 1e9)
    return is_recent


def _stat_key(status: os.stat_result) -> str:
    """The times and the inode. While they are unchanged, the content need not be hashed again."""
    return f"{status.st_mtime_ns}/{status.st_ctime_ns}/{status.st_ino}"


def _hash(path: str, size: int) -> str:
    """The digest of the first `size` bytes of a file."""
    hasher = _hasher()
    with open(path, "rb", buffering=0) as file:
        while size and (block := file.read(min(size, 1 << 20))):
            hasher.update(block)
            size -= len(block)
    return hasher.hexdigest()


def _tree_digest(paths: list[str]) -> str:
    return _digest([line for path in sorted(paths) for line in _tree_lines(path, set())])


def _tree_lines(path: str, ancestors: set[int]) -> Iterator[str]:
    """One line for each file at or below a path. `ancestors` are the inodes of the folders above."""
    try:
        status = os.stat(path)
    except OSError:
        return
    name = os.path.basename(path.rstrip(os.sep))
    if not stat.S_ISDIR(status.st_mode):
        yield f"{name} {status.st_size} {_stat_key(status)}"
    elif status.st_ino not in ancestors:  # A link may lead back up.
        for inner in sorted(set(os.listdir(path)) - _IGNORED_NAMES):
            below = _tree_lines(os.path.join(path, inner), ancestors | {status.st_ino})
            yield from (f"{name}/{line}" for line in below)


def _digest(lines: list[str]) -> str:
    return _hasher("\0".join(lines).encode(errors="surrogateescape")).hexdigest()


def _hasher(data: bytes = b"") -> "xxh3_128":
    from kale_ext.util.xxh import xxh3_128  # A pod imports this module before it has installed xxhash.

    return xxh3_128(data)
