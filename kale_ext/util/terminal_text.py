"""Turns what a program wrote for a terminal into plain text, and fits text to a terminal's width."""

import re
from unicodedata import combining, east_asian_width

_CONTROL = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]?"  # Colours, and moving the cursor
    r"|\x1b[]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?"  # Titles, links and images
    r"|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)


def without_controls(text: str) -> str:
    """The text without escape sequences and control characters. Tabs and line breaks stay."""
    return _CONTROL.sub("", text)


def last_drawn(line: str) -> str:
    """What a line says in the end, as plain text. A progress bar draws its line anew after each `\\r`."""
    *earlier, last = line.split("\r")
    if not earlier:
        return _drawn(last)
    return next(filter(None, map(_drawn, reversed([*earlier, last]))), "").rstrip()


def _drawn(text: str) -> str:
    """The text with each backspace applied, and without other controls."""
    first, *rest = map(without_controls, text.split("\b"))
    for piece in rest:
        first = first[:-1] + piece
    return first


def cut_to_width(text: str, columns: int) -> str:
    """The start of one line of text, as far as it fits in so many columns."""
    text = text.expandtabs()
    for index, character in enumerate(text):
        columns -= 0 if combining(character) else 2 if east_asian_width(character) in "WF" else 1
        if columns < 0:
            return text[:index]
    return text
