"""Reading a log of any size, and giving back the disk space of what nobody will read."""

import re
import sys
from contextlib import suppress
from pathlib import Path

WHOLE_UP_TO = 10_000_000
"""Bytes that a cell may print to a stream and still have all of them in its outputs."""
_SHOWN_AT_EACH_END = 500_000
KEPT_AT_EACH_END = 32 << 20
"""Of what one cell prints to a stream, on disk."""
_PUNCH_HOLE_AND_KEEP_SIZE = 3
_HOLE = re.compile(rb"\0{4096,}")
_LEFT_OUT = "\n[{:,} bytes are left out here.]\n"


def size_of(log: Path) -> int:
    try:
        return log.stat().st_size
    except FileNotFoundError:
        return 0


def text_of(log: Path, start: int, end: int) -> str:
    with suppress(FileNotFoundError), log.open("rb") as file:
        file.seek(start)
        data = file.read(max(end - start, 0))
        return _HOLE.sub(lambda hole: _LEFT_OUT.format(len(hole[0])).encode(), data).decode(errors="replace")
    return ""


def excerpt_of(log: Path, start: int, end: int, cell: range) -> str:
    """Of a stretch within all that a cell printed. If that is too much, only its two ends show."""
    if len(cell) <= WHOLE_UP_TO:
        return text_of(log, start, end)
    gap = range(cell.start + _SHOWN_AT_EACH_END, cell.stop - _SHOWN_AT_EACH_END)
    head = text_of(log, start, min(end, gap.start)) if start < gap.start else ""
    tail = text_of(log, max(start, gap.stop), end) if end > gap.stop else ""
    return head + (_LEFT_OUT.format(len(gap)) if start <= gap.start < end else "") + tail


def hollow(log: Path, cell: range) -> None:
    """The middle becomes a hole, so that writers go on undisturbed and every offset still holds."""
    if sys.platform == "linux" and (length := len(cell) - 2 * KEPT_AT_EACH_END) > 0:
        import ctypes

        library = ctypes.CDLL(None)
        allocate = getattr(library, "fallocate64", None) or library.fallocate
        place = map(ctypes.c_int64, (cell.start + KEPT_AT_EACH_END, length))
        with suppress(OSError), log.open("r+b") as file:  # A file system without holes keeps it all.
            allocate(file.fileno(), _PUNCH_HOLE_AND_KEEP_SIZE, *place)
