"""A problem found in a notebook. Problems are returned, never raised."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True, slots=True)
class Fix:
    """Replaces a cell's tag, or a name on one of its lines; adds an import; or removes a setting."""

    title: str
    kind: Literal["tag", "name", "import", "setting"]
    cell: str | None = None
    line: int | None = None
    old: str = ""
    new: str = ""


def tag_fix(cell: str | None, old: str, new: str = "") -> Fix | None:
    """An empty tag stands for none. A tag that is in the settings, and on no cell, has no fix."""
    title = f"Change to '{new}'" if old and new else f"Remove '{old}'" if old else f"Tag it '{new}'"
    return Fix(title, "tag", cell, None, old, new) if cell else None


@dataclass(frozen=True, slots=True)
class Diagnostic:
    code: str
    severity: Severity
    message: str
    remedy: str
    cell: str | None = None
    line: int | None = None
    fix: Fix | None = None


def nearest(word: str, known: Iterable[str]) -> str | None:
    by_folded = {candidate.lower(): candidate for candidate in sorted(known) if candidate != word}
    return next((by_folded[found] for found in get_close_matches(word.lower(), by_folded, 1, 0.7)), None)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, with a trailing space; or nothing."""
    return offer(nearest(word, known))


def offer(meant: str | None) -> str:
    return f"Did you mean '{meant}'? " if meant else ""
