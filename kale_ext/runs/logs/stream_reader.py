"""Cuts a growing log file into lines, without secrets and without the redraws of progress bars."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from kale_ext.masking.holes import Hole, with_notices
from kale_ext.store.logs import LEFT_OUT
from kale_ext.util.terminal_text import last_drawn

_CHUNK_BYTES = 1 << 20
_GAP = b"\0" * 4096
"""The start of a stretch that `punch_hole` has freed."""
_LINE_END = re.compile(rb"[\r\n]")
_CURSOR_UP = b"\x1b[A"
_NESTED_BAR = re.compile(rb"(?<!\n)(\n+)(\r[^\n\x1b]*(?:\x1b\[[\d;]*m[^\n\x1b]*)*)((?:\x1b\[A)+)")


class StreamReader:
    """Reads one log from its start to its end, in any number of calls."""

    def __init__(self, log: Path, mask: Callable[[bytes], bytes]) -> None:
        """`mask` hides the secrets that are not yet masked in the file."""
        self.holes: list[Hole] = []
        self.may_have_secrets = False
        self.unfinished = ""
        """The last line, if it has no line break yet."""
        self.is_redrawn = False
        """Whether that line has a carriage return, as a progress bar has."""
        self.seen = 0
        """The offset up to which the log has been read."""
        self._log = log
        self._mask = mask
        self._start = 0
        """The offset of the unfinished line. It is read again, as it may end in half a secret."""
        self._unfinished_bytes = 0

    def read(self, end: int, is_last: bool = False) -> Iterator[str]:
        """The new lines up to an offset. With `is_last`, the text there ends a line even without a break."""
        while self.seen < end or (is_last and self._start < end):
            data = self._bytes(self._start, min(end, max(self.seen, self._start) + _CHUNK_BYTES))
            if self._start + len(data) <= self.seen < end:  # The file is shorter than its marks say.
                end = self._start + len(data)
            self.seen = self._start + len(data)
            before, gap, _ = data.partition(_GAP)
            is_too_long = len(data) > _CHUNK_BYTES and b"\n" not in data and b"\r" not in data[1:]
            yield from self._lines(before, bool(gap) or is_too_long or (is_last and self.seen >= end))
            if gap:
                yield self._skip_gap(end)

    def skip_to(self, offset: int) -> None:
        """Leave out the lines that begin before an offset."""
        if offset > self.seen and (found := _LINE_END.search(self._bytes(offset, offset + _CHUNK_BYTES))):
            self._start = self.seen = offset + found.start()

    def take_unfinished(self) -> str:
        """The unfinished line, as a line of its own. What follows it will begin another."""
        text, self.unfinished = self.unfinished, ""
        self._start += self._unfinished_bytes
        self._unfinished_bytes = 0
        return text

    def _lines(self, data: bytes, is_last: bool) -> list[str]:
        """The complete lines of the bytes from `_start` on. The rest becomes `unfinished`."""
        if _CURSOR_UP in data:
            data = _NESTED_BAR.sub(_on_one_line, data)
        cut = len(data) if is_last else data.rfind(b"\n") + 1
        *lines, last = self._text(data[:cut]).split("\n")
        lines = [*map(last_drawn, lines), *filter(None, [last_drawn(last)])]
        rest = data[cut:]
        overdrawn = max(rest.rstrip(b"\r").rfind(b"\r"), 0)
        self._start += cut + overdrawn
        rest = rest[overdrawn:]
        self.is_redrawn = b"\r" in rest
        if self.may_have_secrets and not self.is_redrawn:  # A program's buffer may end within a secret.
            rest = rest[: len(rest) - len(rest.rsplit(None, 1)[-1])] if rest[-1:].strip() else rest
        self.unfinished, self._unfinished_bytes = last_drawn(self._text(rest)), len(rest)
        return lines

    def _text(self, data: bytes) -> str:
        """The text of the bytes that begin at `_start`."""
        holes = [hole.moved_by(-self._start) for hole in self.holes]
        return self._mask(with_notices(data, holes)).decode(errors="replace") if data else ""

    def _skip_gap(self, end: int) -> str:
        start = self._start
        while data := self._bytes(self._start, min(end, self._start + _CHUNK_BYTES)):
            zeros = len(data) - len(data.lstrip(b"\0"))
            self._start += zeros
            if zeros < len(data):
                break
        self.seen = self._start
        return LEFT_OUT.format(self._start - start).strip()

    def _bytes(self, start: int, end: int) -> bytes:
        try:
            with self._log.open("rb") as file:
                file.seek(start)
                return file.read(max(end - start, 0))
        except OSError:
            return b""


def _on_one_line(found: re.Match[bytes]) -> bytes:
    """A redraw of the same length, for an inner tqdm bar, which goes down some lines and up again."""
    down, bar, up = found.groups()
    moves = min(len(down), len(up) // len(_CURSOR_UP))
    return down[moves:] + b"\r" * moves + bar + b"\r" * len(up)
