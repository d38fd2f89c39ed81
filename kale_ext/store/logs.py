"""Reads a log of any size, and frees the disk space of what nobody will read."""

import re
import sys
from contextlib import suppress
from pathlib import Path

from kale_ext.masking.holes import FILLER, with_notices
from kale_ext.masking.secrets import Secrets
from kale_ext.store.masked_logs import holes_of

_MAX_SHOWN_WHOLE = 10_000_000
"""The bytes that a cell may print to a stream and still have all of them in its outputs."""
_SHOWN_AT_EACH_END = 500_000
KEPT_AT_EACH_END = 32 << 20
"""The bytes that stay on disk at the start, and at the end, of what one cell prints to a stream."""
_PUNCH_HOLE_AND_KEEP_SIZE = 3
_GAP = re.compile(rb"\0{4096,}")
LEFT_OUT = "\n[{:,} bytes are left out here.]\n"


def size_of(log: Path) -> int:
    """A log's size in bytes. 0 if there is no log."""
    try:
        return log.stat().st_size
    except FileNotFoundError:
        return 0


def read_bytes(log: Path, start: int, end: int, secrets: Secrets | None = None) -> bytes:
    """The bytes between two offsets of a log. A masked secret reads as "[secret]".

    With `secrets` it is put back instead, or MissingSecretError is raised.
    """
    with suppress(FileNotFoundError), log.open("rb") as file:
        file.seek(start)
        data = bytearray(file.read(max(end - start, 0)))
        holes = [hole.moved_by(-start) for hole in holes_of(log)] if FILLER in data else []
        if secrets is None:
            return with_notices(data, holes)
        secrets.fill(data, holes)
        return bytes(data)
    return b""


def read_text(log: Path, start: int, end: int, secrets: Secrets | None = None) -> str:
    """The text between two offsets of a log, with a notice in place of each gap."""
    data = read_bytes(log, start, end, secrets)
    return _GAP.sub(lambda gap: LEFT_OUT.format(len(gap[0])).encode(), data).decode(errors="replace")


def read_excerpt(log: Path, start: int, end: int, cell: range, secrets: Secrets | None = None) -> str:
    """The text between two offsets, which lie within `cell`, the range of all that a cell printed.

    If the cell printed too much, only what lies near the two ends of its range is given.
    """
    if len(cell) <= _MAX_SHOWN_WHOLE:
        return read_text(log, start, end, secrets)
    gap = range(cell.start + _SHOWN_AT_EACH_END, cell.stop - _SHOWN_AT_EACH_END)
    head = read_text(log, start, min(end, gap.start), secrets) if start < gap.start else ""
    notice = LEFT_OUT.format(len(gap)) if start <= gap.start < end else ""
    tail = read_text(log, max(start, gap.stop), end, secrets) if end > gap.stop else ""
    return head + notice + tail


def punch_hole(log: Path, cell: range) -> None:
    """Free the disk space of the middle of `cell`, the range that a cell printed. Only Linux can.

    The middle becomes a hole, so that writers go on undisturbed and every offset still holds.
    """
    length = len(cell) - 2 * KEPT_AT_EACH_END
    if sys.platform == "linux" and length > 0:
        import ctypes

        library = ctypes.CDLL(None)
        allocate = getattr(library, "fallocate64", None) or library.fallocate
        offset = ctypes.c_int64(cell.start + KEPT_AT_EACH_END)
        with suppress(OSError), log.open("r+b") as file:  # A file system without holes keeps it all.
            allocate(file.fileno(), _PUNCH_HOLE_AND_KEEP_SIZE, offset, ctypes.c_int64(length))
