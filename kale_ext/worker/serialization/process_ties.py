"""Finds objects that mean something only in their own process, although pickle would copy them."""

import functools
import weakref
from collections.abc import Container, Iterable
from types import FunctionType
from typing import Any

from kale_ext.worker.serialization.pickling_hooks import Trust, is_vouched, trust_in
from kale_ext.worker.serialization.stdlib import name_of


@functools.cache
def _has_finalizer(kind: type) -> bool:
    """Whether a `__del__` that nobody vouches for would run for each copy. It often frees a handle."""
    return any("__del__" in vars(base) and not is_vouched(base) for base in kind.__mro__)


def _matters(reference: Any, kind: Any) -> bool:
    """Whether a weak reference is the notebook's or runs a clean-up. Libraries keep others in caches."""
    if trust_in(kind, False) in (Trust.VOUCHED, Trust.NONE):
        return False  # Its hooks give the copy the references that its library keeps.
    if kind.__module__ == "__main__":
        return True
    is_finalizer = type(reference) is weakref.ref and type(reference.__callback__) is weakref.finalize
    return is_finalizer and not is_vouched(kind)


def tie_to_process(objects: Iterable[object], saved: Container[int], elsewhere: Container[int]) -> str:
    """Name the first of a graph's objects that is tied to this process; "" if none is.

    `saved` and `elsewhere` have the `id`s of the objects that are saved, with this graph or with another.
    A weak reference that is not among them would not lead to the copy.
    """
    for value in objects:
        kind: Any = type(value)
        if kind is dict or kind is list or kind is FunctionType or issubclass(kind, type):
            continue
        if _has_finalizer(kind):
            return f"{name_of(kind)}, which cleans up when it is freed"
        for reference in weakref.getweakrefs(value):
            if _matters(reference, kind) and id(reference) not in saved and id(reference) not in elsewhere:
                return f"{name_of(kind)} that a weak reference points to"
    return ""
