"""The reducer for instances of the user's classes and of others without hooks, which saves them as they are.

pickle would call their `__getstate__`, `__init__`, `__setitem__` and so on, which a kernel does not.
"""

import functools
from collections import OrderedDict, defaultdict, deque
from contextlib import suppress
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any

from kale_ext.worker.serialization.classes import is_written_in_python
from kale_ext.worker.serialization.functions import Reduced

_IMMUTABLE = (tuple, frozenset, int, float, complex, str, bytes)
_CONTAINERS = (dict, OrderedDict, defaultdict, list, set, deque)
_EXCEPTION_FIELDS = ("args", "__cause__", "__context__", "__traceback__")


def builtin_base_of(kind: type) -> Any:
    """The built-in type that a class's instances are made of; None if it is not one that we can fill."""
    builtin = next(base for base in kind.__mro__ if not is_written_in_python(base))
    is_error = issubclass(builtin, BaseException)
    return builtin if builtin in (object, *_IMMUTABLE, *_CONTAINERS) or is_error else None


def reduce_instance(instance: Any) -> Reduced:
    """Reduce an instance to its attributes, its slots and the contents of its built-in base."""
    kind = type(instance)
    builtin = builtin_base_of(kind)
    attributes = attributes_of(instance) if kind.__dictoffset__ else None
    state = (attributes, slots_of(instance), _contents(instance, builtin))
    return _make, (kind, builtin, _immutable_value(instance, builtin)), state, None, None, _fill


def attributes_of(instance: object) -> dict[str, Any]:
    """An instance's own `__dict__`, got without running its code; an empty one if it has none."""
    try:
        attributes: dict[str, Any] = object.__getattribute__(instance, "__dict__")
    except AttributeError:
        return {}
    return attributes


def slots_of(instance: Any) -> dict[str, object]:
    """The attributes that are kept outside `__dict__`."""
    kind: Any = type(instance)
    slots = {}
    if issubclass(kind, BaseException):
        slots = {name: vars(BaseException)[name].__get__(instance) for name in _EXCEPTION_FIELDS}
    for name, slot in _slot_descriptors(kind):
        with suppress(AttributeError):
            slots[name] = slot.__get__(instance)
    if issubclass(kind, OSError):  # Its message shows a field that is set, even to None.
        return {name: value for name, value in slots.items() if value is not None}
    return slots


@functools.cache
def _slot_descriptors(kind: type) -> list[tuple[str, Any]]:
    return [
        (name, slot)
        for cls in kind.__mro__
        if cls not in (*_IMMUTABLE, BaseExceptionGroup)
        for name, slot in vars(cls).items()
        if type(slot) is MemberDescriptorType and name not in ("__dict__", "__weakref__")
    ]


def contents_of(instance: object, builtin: Any) -> object:
    """What an instance holds as its built-in base, in a form that can be compared."""
    if builtin in (set, frozenset):
        return frozenset(builtin.__iter__(instance))
    return _immutable_value(instance, builtin), _contents(instance, builtin)


def _immutable_value(instance: Any, builtin: Any) -> tuple[object, ...]:
    if builtin is BaseExceptionGroup:
        return instance.message, instance.exceptions
    if builtin is frozenset:
        return (tuple(builtin.__iter__(instance)),)
    return tuple(builtin.__getnewargs__(instance)) if builtin in _IMMUTABLE else ()


def _contents(instance: Any, builtin: Any) -> tuple[object, ...] | None:
    if builtin not in _CONTAINERS:
        return None
    if issubclass(builtin, dict):
        return tuple((key, dict.__getitem__(instance, key)) for key in builtin.__iter__(instance))
    items = tuple(builtin.__iter__(instance))
    return (items, deque.maxlen.__get__(instance)) if builtin is deque else (items,)


def set_slots(instance: object, slots: dict[str, object]) -> None:
    """Set what `slots_of` gave, by the descriptors, as a subclass may have put a property in their way."""
    for name, value in slots.items():
        next(
            slot
            for cls in type(instance).__mro__
            if type(slot := vars(cls).get(name)) in (MemberDescriptorType, GetSetDescriptorType)
        ).__set__(instance, value)  # type: ignore[union-attr]


def _make(kind: type, builtin: Any, value: tuple[object, ...]) -> object:
    return builtin.__new__(kind, *value)


def _fill(instance: Any, state: tuple[Any, dict[str, object], Any]) -> None:
    attributes, slots, contents = state
    builtin = builtin_base_of(type(instance))
    if attributes is not None:
        builtin.__setattr__(instance, "__dict__", attributes)
    set_slots(instance, slots)
    if issubclass(builtin, dict):
        for key, value in contents:
            builtin.__setitem__(instance, key, value)
    elif contents:
        builtin.__init__(instance, *contents)
