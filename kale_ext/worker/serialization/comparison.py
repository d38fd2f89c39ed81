"""Compares objects with the copies that loading their pickle gave, attribute by attribute."""

import copyreg
from collections.abc import Callable, Iterable, Iterator, Mapping
from pickle import PickleBuffer
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from kale_ext.worker.serialization import instances
from kale_ext.worker.serialization.functions import Reduced
from kale_ext.worker.serialization.library_objects import ATOMS, is_importable
from kale_ext.worker.serialization.pickler import has_identity
from kale_ext.worker.serialization.pickling_hooks import Trust, is_native, is_rebuilt, is_vouched, trust_in

_Pairs = Iterable[tuple[Any, Any]]
_ABSENT = object()
_CONTAINERS = (list, tuple, dict, set)


class _DifferentError(Exception):
    """An object and its copy differ."""


class Comparison:
    """One walk over a graph and its copy.

    `copies` has, by the `id` of each object that was saved as itself, what that object became. Whatever
    held the object must hold that copy. `reduce` gives what the pickler saves of an object.
    """

    def __init__(self, copies: Mapping[int, object], reduce: Callable[[Any], Reduced | str]) -> None:
        self._copies = dict(copies)
        self._reduce = reduce
        self._seen: dict[tuple[int, int], object] = {}

    def is_same(self, original: object, copy: object) -> bool:
        """Whether the copy, and all that it holds, is as the original. What cannot be looked into is not."""
        pending = [(original, copy, False)]
        try:
            while pending:
                one, other, is_trusted = pending.pop()
                if one is other:
                    continue
                kind: Any = type(one)
                if kind in ATOMS:
                    _require(kind is type(other) and (one == other or (one != one and other != other)))
                    continue
                # A type that is vouched for may rebuild its own containers, as a frame does its list of axes.
                if not (is_trusted and kind in _CONTAINERS) and _must_stay_shared(one):
                    _require(self._copies.setdefault(id(one), other) is other)
                if (id(one), id(other)) not in self._seen:
                    self._seen[id(one), id(other)] = (
                        one,
                        other,
                    )  # An id is unique only while its object lives.
                    if kind not in _CONTAINERS:
                        is_trusted = _trust(kind) is Trust.VOUCHED
                    pending += ((*pair, is_trusted) for pair in self._parts(one, other))
        except Exception:  # Any `__reduce__` or `__eq__` of any library may have run.
            return False
        return True

    def _parts(self, one: Any, other: Any) -> _Pairs:
        """The pairs that must be the same for two objects to be so."""
        kind: Any = type(one)
        if issubclass(kind, type):  # A class that no import finds is saved by value, and exactly.
            _require(not is_importable(one) and one.__qualname__ == other.__qualname__)
            return
        yield kind, type(other)
        if kind in (list, tuple):
            yield from zip(one, other, strict=True)
        elif kind is dict:
            yield from zip(one, other, strict=True)
            yield from zip(one.values(), other.values(), strict=True)
        elif kind in (set, frozenset):
            yield from self._elements(one, other)
        elif kind in (PickleBuffer, bytearray):
            _require(PickleBuffer(one).raw() == PickleBuffer(other).raw())
        elif kind is FunctionType:
            _require(one.__globals__ is other.__globals__ and one.__code__ == other.__code__)
            for name in ("__closure__", "__defaults__", "__kwdefaults__", "__dict__"):
                yield getattr(one, name), getattr(other, name)
        else:
            yield from self._parts_of_instance(one, other)

    def _elements(self, one: Any, other: Any) -> _Pairs:
        """Pair the elements of two sets, each with its copy or else with an equal one."""
        _require(len(one) == len(other))
        others = {element: element for element in other}
        return [(element, others[self._copies.get(id(element), element)]) for element in one]

    def _parts_of_instance(self, one: Any, other: Any) -> _Pairs:
        kind: Any = type(one)
        trust = _trust(kind)
        natives = [base for base in kind.__mro__ if is_native(base)]
        builtin = instances.builtin_base_of(kind)
        can_be_read = builtin and all(map(is_vouched, natives))
        if trust is not Trust.VOUCHED:
            yield from _attributes(one, other)
        if trust is not Trust.VOUCHED and can_be_read:
            yield instances.contents_of(one, builtin), instances.contents_of(other, builtin)
            return
        if not all(map(is_vouched, natives)) and not hasattr(kind, "__reduce_cython__"):
            # Nothing else can tell whether the pickle has all of a native object. Cython's own has.
            _require((one == other) is True)
        yield self._reduced(one), self._reduced(other)

    def _reduced(self, value: object) -> object:
        reduced = self._reduce(value)
        if isinstance(reduced, str):
            return reduced
        return tuple(list(part) if isinstance(part, Iterator) else part for part in reduced)


def _trust(kind: Any) -> Trust:
    return trust_in(kind, kind in copyreg.dispatch_table)


def _must_stay_shared(value: object) -> bool:
    return type(value) not in (MethodType, BuiltinFunctionType) and has_identity(value)


def _attributes(one: object, other: object) -> _Pairs:
    """Pair two objects' attributes and slots, but for caches that only one of them has filled."""
    kind: Any = type(one)
    mine, theirs = ({**instances.attributes_of(each), **instances.slots_of(each)} for each in (one, other))
    for name in mine | theirs:
        pair = mine.get(name, _ABSENT), theirs.get(name, _ABSENT)
        is_unfilled = any(
            each is _ABSENT or each is None or (type(each) is dict and not each) for each in pair
        )
        is_cache = name.startswith("_") and "cache" in name
        if not (is_unfilled and (is_cache or is_rebuilt(kind, name))):
            _require(pair[0] is not _ABSENT and pair[1] is not _ABSENT)
            yield pair


def _require(condition: bool) -> None:
    if not condition:
        raise _DifferentError
