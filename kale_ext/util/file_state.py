"""The state of a file or folder as a line of text, and whether that state still holds.

A state starts with its aspect, which says how much of the path mattered. Several are joined by ";".
"""

import glob
import os
import stat
import time
from collections.abc import Iterator
from typing import Literal

from xxhash import xxh3_128

Aspect = Literal["kind", "stat", "content", "listing", "tree", "link"]
ABSENT = "absent"
NOT_A_FILE = "stream"
"""A pipe or a device, which gives something new each time. This state never holds."""

_UNKNOWN = "-"
_HASH_UP_TO = 256 << 20
"""A larger file is known by its size and times alone: a step may want only its first lines."""
_COARSEST_CLOCK_NS = 2_000_000_000
_NOBODYS_DATA = frozenset({".kale", "__pycache__", ".ipynb_checkpoints"})


def state_of(path: str, aspect: Aspect) -> str:
    """A "tree" is a file, all below a folder, or all that a glob pattern matches."""
    if aspect == "link":
        return f"link {_digest([os.readlink(path)]) if os.path.islink(path) else _UNKNOWN}"
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        is_pattern = aspect == "tree" and glob.has_magic(path)
        return f"tree {_tree(glob.glob(path, recursive=True))}" if is_pattern else ABSENT
    is_folder = stat.S_ISDIR(found.st_mode)
    try:
        if aspect == "stat":
            return f"stat {found.st_size} {found.st_mtime_ns} {found.st_mode}"
        if is_folder and aspect == "tree":
            return f"tree {_tree([path])}"
        if is_folder and aspect == "listing":
            return f"listing {_digest(sorted(set(os.listdir(path)) - _NOBODYS_DATA))}"
        if is_folder or aspect in ("kind", "listing"):
            return f"kind {'folder' if is_folder else 'file'}"
        return _content(path, found) if stat.S_ISREG(found.st_mode) else NOT_A_FILE
    except OSError:
        return NOT_A_FILE


def holds(state: str, path: str | os.PathLike[str]) -> bool:
    return all(_holds(one, os.fspath(path)) for one in state.split(";"))


def has_only_grown(state: str, path: str | os.PathLike[str]) -> bool:
    """Whether a file still begins with the content that it had."""
    aspect, size, digest, *_ = [*state.split(), "", ""]
    try:
        long_enough = aspect == "content" and os.stat(path).st_size >= int(size)
        return long_enough and (digest == _UNKNOWN or _hash(os.fspath(path), int(size)) == digest)
    except OSError:
        return False


def _holds(state: str, path: str) -> bool:
    aspect, *details = state.split()
    match aspect:
        case "content":
            size, digest, signature = details
            try:
                found = os.stat(path)
                if not stat.S_ISREG(found.st_mode) or found.st_size != int(size):
                    return False
                return _signature(found) == signature or (
                    digest != _UNKNOWN and _hash(path, found.st_size) == digest
                )
            except OSError:
                return False
        case "kind" | "stat" | "listing" | "tree" | "link":
            return state_of(path, aspect) == state
    return state == ABSENT == state_of(path, "kind")


def _content(path: str, found: os.stat_result) -> str:
    if found.st_size > _HASH_UP_TO:
        return f"content {found.st_size} {_UNKNOWN} {_signature(found)}"
    # A second change within one tick of the file system's clock would leave the times as they are.
    is_settled = time.time_ns() - max(found.st_mtime_ns, found.st_ctime_ns) > _COARSEST_CLOCK_NS
    signature = _signature(found) if is_settled else _UNKNOWN
    return f"content {found.st_size} {_hash(path, found.st_size)} {signature}"


def _signature(found: os.stat_result) -> str:
    return f"{found.st_mtime_ns}/{found.st_ctime_ns}/{found.st_ino}"


def _hash(path: str, size: int) -> str:
    hasher = xxh3_128()
    with open(path, "rb", buffering=0) as file:
        while size and (block := file.read(min(size, 1 << 20))):
            hasher.update(block)
            size -= len(block)
    return hasher.hexdigest()


def _tree(paths: list[str]) -> str:
    return _digest([line for path in sorted(paths) for line in _lines(path, set())])


def _lines(path: str, above: set[int]) -> Iterator[str]:
    try:
        found = os.stat(path)
    except OSError:
        return
    name = os.path.basename(path.rstrip(os.sep))
    if not stat.S_ISDIR(found.st_mode):
        yield f"{name} {found.st_size} {_signature(found)}"
    elif found.st_ino not in above:  # A link may lead back up.
        for inner in sorted(set(os.listdir(path)) - _NOBODYS_DATA):
            below = _lines(os.path.join(path, inner), above | {found.st_ino})
            yield from (f"{name}/{line}" for line in below)


def _digest(lines: list[str]) -> str:
    return xxh3_128("\0".join(lines).encode(errors="surrogateescape")).hexdigest()
