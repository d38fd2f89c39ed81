"""Saves and restores the order of sets.

A set is iterated in the order of its hash table, which depends on the set's history, and pickle
builds a new table. `list(s)` would then differ from step to step. Python offers no way to choose the
slots, so the table is read and written directly, where the interpreter's layout is the one expected.
"""

import ctypes
import functools
import sys
from array import array
from collections.abc import Sequence
from typing import Any

_WORD = ctypes.sizeof(ctypes.c_ssize_t)
_DELETED = -1

Layout = tuple[int, int, bytes, bytes, tuple[object, ...]]
"""The set's number, where `pop` goes on, the used slots, their hashes, and their elements."""


class _Head(ctypes.Structure):
    """PySetObject, after the header that every object has."""

    _fields_ = tuple((name, ctypes.c_ssize_t) for name in ("fill", "used", "mask", "table", "hash", "finger"))


def _head(value: object) -> _Head:
    return _Head.from_address(id(value) + object.__basicsize__)


def _table(value: object) -> Any:
    """A set's hash table, as pairs of words: an element's address, and its hash."""
    head = _head(value)
    return (ctypes.c_ssize_t * (2 * head.mask + 2)).from_address(head.table)


@functools.cache
def _deleted_marker() -> int | None:
    """The address that stands in a slot whose element was removed; None if the layout is not as expected."""
    if sys.implementation.name != "cpython" or _WORD != 8:
        return None
    probe = {1, 2, 3}
    probe.discard(2)
    head = _head(probe)
    if (head.fill, head.used, head.mask) != (3, 2, 7) or not 0 < head.table - id(probe) < set.__basicsize__:
        return None
    table = _table(probe)
    return int(table[4]) if (table[2], table[3], table[5], table[7]) == (id(1), 1, _DELETED, 3) else None


def layouts(objects: Sequence[object]) -> tuple[Layout, ...]:
    """The layout of the hash table of each set among a segment's objects."""
    found: list[Layout] = []
    for number, value in enumerate(objects):
        if type(value) in (set, frozenset) and len(value) > 1 and _deleted_marker():  # type: ignore[arg-type]
            words = array("q", bytes(_table(value)))
            slots = array("q", [slot for slot, address in enumerate(words[::2]) if address])
            hashes = array("q", [words[2 * slot + 1] for slot in slots])
            slots.append(len(words) // 2)
            found.append((number, _head(value).finger, slots.tobytes(), hashes.tobytes(), tuple(value)))  # type: ignore[arg-type]
    return tuple(found)


def restore(objects: Sequence[Any], saved: Sequence[Layout]) -> None:
    """Give each loaded set the hash table that it had when it was saved."""
    if not _deleted_marker():
        return
    for number, finger, slot_bytes, hash_bytes, elements in saved:
        *slots, size = array("q", slot_bytes)
        hashes = array("q", hash_bytes)
        # An object that is hashed by its address has no order to keep.
        same_hashes = [h for h in hashes if h != _DELETED] == list(map(hash, elements))
        if not same_hashes or len(objects[number]) != len(elements):
            continue
        rebuilt = _empty_set(size)
        table = _table(rebuilt)
        remaining = iter(elements)
        for slot, code in zip(slots, hashes, strict=True):
            if code == _DELETED:
                table[2 * slot] = _deleted_marker()
            else:
                element = next(remaining)
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(element))
                table[2 * slot] = id(element)
            table[2 * slot + 1] = code
        head = _head(rebuilt)
        head.fill = len(slots)
        head.used = len(elements)
        _swap(objects[number], rebuilt)
        _head(objects[number]).finger = finger


def _empty_set(size: int) -> set[object]:
    """An empty set whose table has `size` unused slots."""
    made: set[object] = set()
    if size > 8:
        fillers = dict.fromkeys(range(size // 2 - 1))
        made.update(fillers)  # From a dict, the table is sized once, up front.
        for filler in fillers:
            made.discard(filler)
    if _head(made).mask + 1 != size:
        raise ValueError(f"cannot make a set of {size} slots")
    ctypes.memset(_head(made).table, 0, 2 * size * _WORD)
    _head(made).fill = 0
    return made


def _swap(first: object, second: object) -> None:
    """Exchange two sets' contents. A table of eight slots lies inside the set itself."""
    length = ctypes.sizeof(_Head) + 16 * _WORD
    one, other = (ctypes.addressof(_head(value)) for value in (first, second))
    contents = ctypes.string_at(one, length), ctypes.string_at(other, length)
    for value, here, there, content in ((first, one, other, contents[1]), (second, other, one, contents[0])):
        ctypes.memmove(here, content, length)
        if _head(value).table == there + ctypes.sizeof(_Head):
            _head(value).table = here + ctypes.sizeof(_Head)
