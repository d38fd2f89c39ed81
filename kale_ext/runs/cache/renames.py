"""Finds each part's earlier results after steps were renamed, inserted or removed.

A part's entries and segments are kept under the id that it had at first. Any choice here is safe, as every
entry is checked before it is used, provided that no two parts get the same name.
"""

from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

from kale_ext.model.cache import CacheEntry
from kale_ext.model.plan import Part
from kale_ext.store.cache_entries import CacheEntries, saved_as


class Features(NamedTuple):
    """What a part is recognised by."""

    id: str
    code: str
    first_cell: str

    @classmethod
    def of(cls, part: Part) -> "Features":
        return cls(part.id, part.code, next((span.cell for span in part.code_spans if span.has_code), ""))


_RULES: tuple[Callable[[Features], object], ...] = (
    lambda part: (part.code, part.id),
    lambda part: (part.code, part.first_cell),
    lambda part: part.code,
    lambda part: part.id,
    lambda part: part.first_cell,
)
"""What a part must have in common with an entry, the best evidence first."""


def match_parts(parts: Sequence[Part], entries: CacheEntries) -> dict[str, str]:
    """The name under which each part's results are kept, by the part's id."""
    latest = sorted(entries.latest_of_all(), key=lambda entry: entry.manifest.position)
    earlier = {saved_as(entry): _features_of_entry(entry) for entry in latest}
    names = pair_up([Features.of(part) for part in parts], earlier)
    taken = set(names.values())
    for part in parts:
        if part.id not in names:
            choices = (f"{part.id}+{number}" if number > 1 else part.id for number in count(1))
            names[part.id] = next(name for name in choices if name not in taken)
    return names


def pair_up(parts: Sequence[Features], earlier: dict[str, Features]) -> dict[str, str]:
    """By a part's id, the key of the earlier part that fits it best. No key is given twice."""
    unpaired = dict(earlier)
    names: dict[str, str] = {}
    for rule in _RULES:
        candidates: dict[object, list[str]] = {}
        for name, features in unpaired.items():
            candidates.setdefault(rule(features), []).append(name)
        for part in parts:
            if part.id not in names and (found := candidates.get(rule(part))):
                names[part.id] = found.pop(0)
                del unpaired[names[part.id]]
    return names


def _features_of_entry(entry: CacheEntry) -> Features:
    return Features(entry.manifest.part, entry.manifest.code, entry.cells[0][0] if entry.cells else "")
