"""Problems found in a notebook, and their quick fixes.

Problems are returned, never raised, so that one pass can report them all.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True, slots=True)
class Fix:
    """A quick fix for a diagnostic. `notebook/edits/quick_fixes.py` turns it into an edit.

    By `kind`, the fix:

    - "tag": replaces the tag `old` of `cell` by `new`;
    - "name": replaces the variable `old` by `new`, on one `line` of `cell`;
    - "import": adds the import statement `new`;
    - "setting": removes the setting `old`.
    """

    title: str
    kind: Literal["tag", "name", "import", "setting"]
    cell: str | None = None
    line: int | None = None
    old: str = ""
    new: str = ""


def tag_fix(cell: str | None, old: str, new: str = "") -> Fix | None:
    """The fix that replaces a cell's tag. An empty `old` or `new` stands for no tag.

    A tag that is in the settings, and so on no cell, has no fix.
    """
    if not cell:
        return None
    if old and new:
        title = f"Change to '{new}'"
    elif old:
        title = f"Remove '{old}'"
    else:
        title = f"Tag it '{new}'"
    return Fix(title, "tag", cell, None, old, new)


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One problem in a notebook. A notebook with an "error" can be neither run nor compiled."""

    code: str
    """The kind of problem, such as "undefined-name". Programs decide by this, never by `message`."""
    severity: Severity
    message: str
    remedy: str
    """What the user can do about the problem."""
    cell: str | None = None
    """The id of the cell. None for a problem of the whole notebook, such as a setting."""
    line: int | None = None
    """The line in that cell, counted from 1."""
    fix: Fix | None = None


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word of which `word` is most likely a misspelling, if any is close. Case is ignored."""
    by_folded = {candidate.lower(): candidate for candidate in sorted(known) if candidate != word}
    matches = get_close_matches(word.lower(), by_folded, n=1, cutoff=0.7)
    return by_folded[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, with a trailing space. Empty if none is close."""
    return offer(nearest(word, known))


def offer(meant: str | None) -> str:
    """A sentence that offers this word, with a trailing space. Empty if there is no word."""
    return f"Did you mean '{meant}'? " if meant else ""
