"""A traceback for the terminal, in which the user's own lines are not lost among a library's."""

import re
from itertools import groupby

_MAX_LINES = 40
_ENTRY_START = re.compile(r"^(?=\S|  File )", re.MULTILINE)
_LIBRARY_FRAME = re.compile(r'  File "[^"]*[/\\](?:site|dist)-packages[/\\](\w+)')


def short_traceback(traceback: str) -> list[str]:
    """The traceback's last lines. Of several frames in a row in installed packages, only the last is kept."""
    lines: list[str] = []
    for is_library, group in groupby(_ENTRY_START.split(traceback), lambda each: bool(_package_of(each))):
        entries = list(group)
        if is_library and len(entries) > 2:
            packages = ", ".join(dict.fromkeys(map(_package_of, entries[:-1])))
            entries[:-1] = [f"  ... {len(entries) - 1} calls in {packages}\n"]
        lines += "".join(entries).splitlines()
    return lines[-_MAX_LINES:]


def _package_of(entry: str) -> str:
    frame = _LIBRARY_FRAME.match(entry)
    return frame[1] if frame else ""
