"""A problem found in a notebook. Problems are returned, never raised."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True, slots=True)
class Diagnostic:
    code: str
    severity: Severity
    message: str
    remedy: str
    cell: str | None = None
    line: int | None = None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, with a trailing space; or nothing."""
    by_folded = {candidate.lower(): candidate for candidate in sorted(known) if candidate != word}
    nearest = get_close_matches(word.lower(), by_folded, n=1, cutoff=0.7)
    return f"Did you mean '{by_folded[nearest[0]]}'? " if nearest else ""
