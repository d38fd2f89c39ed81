"""Lines for a person to read, coloured where the stream is a terminal."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TextIO

STATUS_STYLES = {
    "succeeded": "green",
    "cached": "blue",
    "failed": "red",
    "skipped": "dim",
    "cancelled": "yellow",
}
_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34}
_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Terminal:
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.is_live = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._coloured = self.is_live and not os.environ.get("NO_COLOR")

    def line(self, *spans: str | tuple[str, str]) -> None:
        """Each span is text, or text and a style."""
        self.write(
            "".join(self._paint(*span) if isinstance(span, tuple) else self._paint(span) for span in spans)
            + "\n"
        )

    def _paint(self, text: str, style: str = "") -> str:
        text = _CONTROL.sub("", text)  # A notebook's text must not steer the terminal.
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if style and self._coloured else text

    def write(self, text: str) -> None:
        encoding = self.stream.encoding or "utf-8"
        with suppress(OSError):  # A closed terminal or pipe must not stop a run from ending in order.
            self.stream.write(text.encode(encoding, "replace").decode(encoding))
            self.stream.flush()


def short_path(path: str | Path) -> str:
    here = Path.cwd()
    return str(Path(path).relative_to(here) if Path(path).is_relative_to(here) else path)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
