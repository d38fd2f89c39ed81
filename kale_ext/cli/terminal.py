"""Lines for a person to read, coloured where the stream is a terminal."""

import os
import shutil
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TextIO

STATUS_STYLES = {
    "succeeded": "green",
    "cached": "blue",
    "failed": "red",
    "skipped": "dim",
    "cancelled": "yellow",
}
_STYLE_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34}
_ERASE_LINE = "\r\x1b[K"
_ERASE_LINE_ABOVE = "\x1b[A\x1b[K"


class Terminal:
    """Writes lines to a stream, from any thread. On a live terminal, status lines can stay below them."""

    def __init__(self, stream: TextIO) -> None:
        self.is_live = stream.isatty() and os.environ.get("TERM") != "dumb"
        self.is_closed = False
        """Whether the stream's reader has gone, as after `| head`."""
        self.lock = threading.RLock()
        self._stream = stream
        self._coloured = self.is_live and not os.environ.get("NO_COLOR")
        self._status: list[str] = []

    def size(self) -> os.terminal_size:
        """The size of this stream's terminal. Standard output may go elsewhere."""
        with suppress(OSError, ValueError):
            if all(size := os.get_terminal_size(self._stream.fileno())):
                return size
        return shutil.get_terminal_size()

    def line(self, *spans: str | tuple[str, str]) -> None:
        """Write one line. Each span is text, or text and a style."""
        text = "".join(self._paint(*span) if isinstance(span, tuple) else self._paint(span) for span in spans)
        self._write_above_status(f"{text}\n")

    def lines(self, prefix: tuple[str, str], texts: Iterable[str]) -> None:
        """Write many lines at once, each after the same text in a style."""
        start = self._paint(*prefix)
        self._write_above_status("".join(f"{start}{self._paint(text)}\n" for text in texts))

    def notes(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.line(("note: ", "yellow"), text)

    def error(self, message: str) -> None:
        self.line(f"kale-ext: {message}")

    def set_status(self, text: str) -> None:
        """Replace the status lines; empty text removes them. Only a live terminal shows any."""
        if self.is_live:
            from kale_ext.util.terminal_text import cut_to_width

            # A line that wraps, or that scrolls off the screen, could not be erased.
            columns, rows = self.size()
            lines = self._encodable(self._paint(text)).split("\n")[-max(rows - 1, 1) :] if text else []
            status = [cut_to_width(line, columns - 1) for line in lines]
            with self.lock:
                if status != self._status:
                    erasure, self._status = self._erasure(), status
                    self._write(erasure + "\n".join(status))

    def _erasure(self) -> str:
        return _ERASE_LINE + _ERASE_LINE_ABOVE * (len(self._status) - 1)

    def _write_above_status(self, text: str) -> None:
        with self.lock:
            self._write(self._erasure() + text + "\n".join(self._status) if self._status else text)

    def _paint(self, text: str, style: str = "") -> str:
        if not text.isprintable():  # A notebook's text must not steer the terminal.
            from kale_ext.util.terminal_text import without_controls

            text = without_controls(text)
        return f"\x1b[{_STYLE_CODES[style]}m{text}\x1b[0m" if text and style and self._coloured else text

    def _encodable(self, text: str) -> str:
        encoding = self._stream.encoding or "utf-8"
        return text.encode(encoding, "replace").decode(encoding)

    def _write(self, text: str) -> None:
        try:
            self._stream.write(self._encodable(text))
            self._stream.flush()
        except BrokenPipeError:
            self.is_closed = True
            with suppress(OSError, ValueError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())  # Or Python would try again as it exits
        except OSError:  # A closed terminal must not stop a run from ending in order.
            pass


class Console(NamedTuple):
    """Where a command writes."""

    out: Terminal
    """For results: standard output, or standard error if `--json` needs standard output for itself."""
    errors: Terminal
    """For progress, notes and errors: standard error."""


def short_path(path: str | Path) -> str:
    """A path relative to the current folder, if it lies within that folder."""
    here = Path.cwd()
    return str(Path(path).relative_to(here) if Path(path).is_relative_to(here) else path)


def counted(number: int, noun: str) -> str:
    """A number with its noun, as in "1 step" and "2 steps"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def description_of(summary: str) -> str:
    """A command's summary as a sentence, for the top of its own help."""
    return f"{summary[0].upper()}{summary[1:]}."
