"""Lines for a person to read, coloured where the stream is a terminal."""

import os
import re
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
_CONTROL_CHARACTERS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_ERASE_LINE = "\r\x1b[K"


class Terminal:
    """Writes lines to a stream, from any thread. On a live terminal a status line can stay below them."""

    def __init__(self, stream: TextIO) -> None:
        self.is_live = stream.isatty() and os.environ.get("TERM") != "dumb"
        self.lock = threading.RLock()
        self._stream = stream
        self._coloured = self.is_live and not os.environ.get("NO_COLOR")
        self._status = ""

    def line(self, *spans: str | tuple[str, str]) -> None:
        """Write one line. Each span is text, or text and a style."""
        text = "".join(self._paint(*span) if isinstance(span, tuple) else self._paint(span) for span in spans)
        with self.lock:
            self._write(f"{_ERASE_LINE}{text}\n{self._status}" if self._status else f"{text}\n")

    def notes(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.line(("note: ", "yellow"), text)

    def error(self, message: str) -> None:
        self.line(f"kale-ext: {message}")

    def set_status(self, text: str) -> None:
        """Replace the status line; empty text removes it. Only a live terminal shows one."""
        if self.is_live:
            with self.lock:
                self._status = self._paint(text)[: shutil.get_terminal_size().columns - 1]
                self._write(_ERASE_LINE + self._status)

    def _paint(self, text: str, style: str = "") -> str:
        text = _CONTROL_CHARACTERS.sub("", text)  # A notebook's text must not steer the terminal.
        return f"\x1b[{_STYLE_CODES[style]}m{text}\x1b[0m" if style and self._coloured else text

    def _write(self, text: str) -> None:
        encoding = self._stream.encoding or "utf-8"
        with suppress(OSError):  # A closed terminal or pipe must not stop a run from ending in order.
            self._stream.write(text.encode(encoding, "replace").decode(encoding))
            self._stream.flush()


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
