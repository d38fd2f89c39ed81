"""When a file was created. With its inode, which a later file may be given again, that identifies a file."""

import os
import struct
import sys
from pathlib import Path

# From Linux's statx(2). The layout of its result is the same on every processor.
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100
_STATX_BTIME, _BTIME_OFFSET, _STATX_BYTES = 0x800, 80, 256


def birth_time(path: Path, status: os.stat_result) -> float | None:
    """The Unix time at which a file or link was created. None if the system does not keep it.

    `status` is the path's `lstat`.
    """
    if sys.platform != "linux":
        born: float | None = getattr(status, "st_birthtime", status.st_ctime if os.name == "nt" else None)
        return born
    import ctypes

    result = ctypes.create_string_buffer(_STATX_BYTES)
    statx = getattr(ctypes.CDLL(None), "statx", None)
    if not statx or statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, result):
        return None
    (filled,) = struct.unpack_from("=I", result)
    seconds, nanoseconds = struct.unpack_from("=qI", result, _BTIME_OFFSET)
    return seconds + nanoseconds / 1e9 if filled & _STATX_BTIME and seconds else None
