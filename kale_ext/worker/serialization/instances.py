"""Instances of the user's own classes, saved as they are.

pickle would call their `__getstate__`, `__init__`, `__setitem__` and so on, which a kernel does not.
"""

from collections import OrderedDict, defaultdict, deque
from contextlib import suppress
from types import MemberDescriptorType
from typing import Any

from kale_ext.worker.serialization.classes import is_written_in_python
from kale_ext.worker.serialization.functions import Reduced

_FIXED = (tuple, frozenset, int, float, complex, str, bytes)
_FILLED = (dict, OrderedDict, defaultdict, list, set, deque)
_OF_EXCEPTIONS = ("args", "__cause__", "__context__")


def core_of(kind: type) -> Any:
    """The built-in type that its instances are made of; None if that is not one that we can fill."""
    core = next(base for base in kind.__mro__ if not is_written_in_python(base))
    is_error = issubclass(core, BaseException) and not issubclass(core, BaseExceptionGroup)
    return core if core in (object, *_FIXED, *_FILLED) or is_error else None


def reduce_instance(instance: Any) -> Reduced:
    kind, core = type(instance), core_of(type(instance))
    slots = {name: getattr(instance, name) for name in _OF_EXCEPTIONS if issubclass(core, BaseException)}
    for cls in kind.__mro__:
        for name, slot in vars(cls).items() if core not in _FIXED else ():
            if type(slot) is MemberDescriptorType and not name.startswith("__"):
                with suppress(AttributeError):
                    slots[name] = slot.__get__(instance)
    if issubclass(core, OSError):  # Its message shows a field that is set, even to None.
        slots = {name: value for name, value in slots.items() if value is not None}
    attributes = object.__getattribute__(instance, "__dict__") if kind.__dictoffset__ else None
    state = (attributes, slots, _contents(instance, core))
    return _make, (kind, core, _fixed_value(instance, core)), state, None, None, _fill


def _fixed_value(instance: Any, core: Any) -> tuple[object, ...]:
    if core is frozenset:
        return (tuple(core.__iter__(instance)),)
    return tuple(core.__getnewargs__(instance)) if core in _FIXED else ()


def _contents(instance: Any, core: Any) -> tuple[object, ...] | None:
    if core not in _FILLED:
        return None
    if issubclass(core, dict):
        return tuple((key, dict.__getitem__(instance, key)) for key in core.__iter__(instance))
    items = tuple(core.__iter__(instance))
    return (items, deque.maxlen.__get__(instance)) if core is deque else (items,)


def _make(kind: type, core: Any, value: tuple[object, ...]) -> object:
    return core.__new__(kind, *value)


def _fill(instance: Any, state: tuple[Any, dict[str, object], Any]) -> None:
    attributes, slots, contents = state
    core = core_of(type(instance))
    if attributes is not None:
        core.__setattr__(instance, "__dict__", attributes)
    for name, value in slots.items():
        core.__setattr__(instance, name, value)
    if issubclass(core, dict):
        for key, value in contents:
            core.__setitem__(instance, key, value)
    elif contents:
        core.__init__(instance, *contents)
