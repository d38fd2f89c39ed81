"""The state of many files of one installed package as a short text, and the check that it still holds.

A process with pandas and torch has read thousands of such files, and every cache entry depends on them all.
So the text has their names, compressed, and one digest of all their *stamps*. A stamp is a file's size and
modification time, by which Python too decides whether its compiled form is still good.
"""

import os
import sys
import zlib
from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from os import listdir  # Bound now, as the notebook may replace `os.listdir`.

from kale_ext.util.xxh import xxh3_64_hexdigest

_verdicts: dict[tuple[str, str], bool] = {}
"""Whether each state of a folder holds. Most entries have the same states, so each is checked once."""


def stamp_of(path: str) -> str:
    """The size and time of a file. For a path that ends in a separator, the names in that folder."""
    try:
        if path.endswith(os.sep):
            return "/".join(sorted(set(listdir(path)) - {"__pycache__"}))
        status = os.stat(path)
    except (OSError, ValueError):
        return "absent"
    return f"{status.st_size} {status.st_mtime_ns}"


def packed_state(folder: str, stamps: Mapping[str, str]) -> str:
    """The state of the files below a folder, from their stamps by relative path.

    It holds in this process from now on, as the process goes on with what it has imported.
    """
    names = sorted(stamps)
    packed = b64encode(zlib.compress(os.fsencode("\0".join(names)))).decode()
    state = f"{_digest([stamps[name] for name in names])} {packed}"
    _verdicts[folder, state] = True
    return state


def packed_state_holds(folder: str, state: str) -> bool:
    """Whether the files are as `packed_state` found them. The answer is kept until `forget_states`."""
    if (folder, state) not in _verdicts:
        _verdicts[folder, state] = present_state(folder, state) == state
    return _verdicts[folder, state]


def present_state(folder: str, state: str) -> str:
    """The packed state that the files of an earlier one have now."""
    stamps = [stamp_of(f"{folder}{os.sep}{name}") for name in names_in(state)]
    return f"{_digest(stamps)} {state.partition(' ')[2]}"


def names_in(state: str) -> list[str]:
    """The relative paths of the files that a packed state is of."""
    return os.fsdecode(zlib.decompress(b64decode(state.partition(" ")[2]))).split("\0")


def forget_states() -> None:
    """Have the next checks look at the files again."""
    _verdicts.clear()
    _modules_in.cache_clear()


def modules_in(folder: str) -> frozenset[str]:
    """The top-level modules that an import may find in a folder, less the standard library's names."""
    with suppress(OSError, ValueError):
        return _modules_in(folder, os.stat(folder).st_mtime_ns)
    return frozenset()


@lru_cache(maxsize=64)
def _modules_in(folder: str, changed: int) -> frozenset[str]:
    """`changed` is only part of the cache's key."""
    names = (name for name in listdir(folder) if "." not in name or name.endswith((".py", ".so", ".pyd")))
    return frozenset(name.partition(".")[0] for name in names) - sys.stdlib_module_names


def _digest(stamps: list[str]) -> str:
    return xxh3_64_hexdigest(os.fsencode("\0".join(stamps)))
