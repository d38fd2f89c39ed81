"""Compares what objects hold with what they held before.

That is one call of `gc.get_referents` and a pass over two lists, which takes about 20 ns an object.
"""

import functools
import gc
from dataclasses import dataclass
from itertools import chain
from operator import is_
from typing import Any

from kale_ext.worker.serialization.library_objects import ATOMS

MEMOIZED = type(functools.cache(print))
_ABSENT = object()


@dataclass(frozen=True, slots=True)
class Change:
    """One entry that was added to an object of a library, replaced in it or removed from it."""

    holder: object
    key: object
    """The attribute or the dict's key; None in any other kind of holder."""
    old: object
    new: object
    """What is there now; None for what was removed."""


class Batch:
    """Some watched objects, which are compared together. Only in a changed batch is each one looked at."""

    def __init__(self, objects: dict[int, Any], with_keys: bool) -> None:
        self.objects = objects
        self._with_keys = with_keys
        self.read()

    def read(self) -> None:
        """Take what the objects hold now as unchanged."""
        # The garbage collector is not shown a dict's keys if all are strings.
        self._dicts = [each for each in self.objects.values() if type(each) is dict and self._with_keys]
        self._held = self._held_now()

    def has_changed(self) -> bool:
        now = self._held_now()
        return len(now) != len(self._held) or not all(map(is_, now, self._held))

    def _held_now(self) -> list[object]:
        held = gc.get_referents(*self.objects.values())
        held.extend(chain.from_iterable(self._dicts))
        return held


def contents_of(holder: object) -> Any:
    """A copy of a dict; for anything else, the list of what it refers to."""
    return holder.copy() if type(holder) is dict else gc.get_referents(holder)


def differences(holder: object, before: Any, now: Any) -> list[Change]:
    """The changes between two results of `contents_of`."""
    if type(holder) is dict:
        if len(now) == len(before) and all(
            map(is_, chain(now, now.values()), chain(before, before.values()))
        ):
            return []
        pairs = ((key, before.get(key, _ABSENT), now.get(key, _ABSENT)) for key in {**before, **now})
        return [
            Change(holder, key, None if old is _ABSENT else old, None if new is _ABSENT else new)
            for key, old, new in pairs
            if not _is_same(old, new)
        ]
    if len(now) == len(before) and all(map(_is_same, now, before)):
        return []
    old_ids = set(map(id, before))
    added = [value for value in now if id(value) not in old_ids]
    if not added and type(holder) is not MEMOIZED:  # The order of that changes with every hit.
        added.append(None)
    return [Change(holder, None, None, value) for value in added]


def _is_same(old: object, new: object) -> bool:
    return old is new or (type(old) is type(new) and type(old) in ATOMS and old == new)
