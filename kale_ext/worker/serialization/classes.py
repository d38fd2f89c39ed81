"""Reducers for classes and enum members that no import can find.

They are put together again without running the code that made them.
"""

import abc
import enum
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any

from kale_ext.worker.serialization.functions import Reduced
from kale_ext.worker.serialization.library_objects import is_importable

_IMMUTABLE_TYPE = 1 << 8
_HEAP_TYPE = 1 << 9
# Python makes these itself, some of them only when first needed.
_GENERATED = frozenset({"__slots__", "__slotnames__", "_abc_impl", "__module__"})


def is_written_in_python(cls: type) -> bool:
    """Whether a `class` statement could have made the class, as opposed to native code."""
    return cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE


def reduce_class(cls: type) -> Reduced:
    """Reduce a class to an empty one that is filled afterwards, as its members may refer to it."""
    members = {
        name: value
        for name, value in vars(cls).items()
        if name not in _GENERATED
        and not _is_slot_descriptor(value, cls)
        and not (name == "__annotations__" and not value)
    }
    namespace = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
    namespace |= {name: vars(cls)[name] for name in ("__slots__", "__orig_bases__") if name in vars(cls)}
    registered: tuple[Any, ...] = ()
    if isinstance(cls, abc.ABCMeta):
        registered = tuple(reference() for reference in abc._get_dump(cls)[0])  # type: ignore[attr-defined]
    methods = {name: value for name, value in members.items() if type(value) is FunctionType}
    state = (_Methods(cls, methods), members, registered)
    arguments = (type(cls), cls.__name__, cls.__bases__, namespace)
    return _make_class, arguments, state, None, None, _fill_class


def _is_slot_descriptor(value: object, cls: type) -> bool:
    """Whether Python made this member itself, for a slot, `__dict__` or `__weakref__`."""
    return isinstance(value, MemberDescriptorType | GetSetDescriptorType) and value.__objclass__ is cls


class _Methods:
    """Sets a class's methods before its other members load, which may need `__hash__` or `__setstate__`."""

    __slots__ = ("_arguments",)

    def __init__(self, cls: type, methods: dict[str, FunctionType]) -> None:
        self._arguments = (cls, (None, methods, ()))

    def __reduce__(self) -> Reduced:
        return _fill_class, self._arguments


def _make_class(metaclass: Any, name: str, bases: tuple[type, ...], namespace: dict[str, object]) -> object:
    plain: Any = abc.ABCMeta if issubclass(metaclass, abc.ABCMeta) else type
    with _subclass_hooks_off(bases):
        try:
            return plain.__new__(metaclass, name, bases, namespace)
        except TypeError:  # A metaclass written in C must build its classes itself.
            return metaclass(name, bases, namespace)


@contextmanager
def _subclass_hooks_off(bases: tuple[type, ...]) -> Iterator[None]:
    """Disable the notebook's own `__init_subclass__` hooks, which have run and whose work is saved."""
    ancestors = {ancestor for base in bases for ancestor in base.__mro__ if not is_importable(ancestor)}
    hooks = {cls: vars(cls)["__init_subclass__"] for cls in ancestors if "__init_subclass__" in vars(cls)}
    for cls in hooks:
        type.__setattr__(cls, "__init_subclass__", classmethod(lambda cls: None))
    try:
        yield
    finally:
        for cls, hook in hooks.items():
            type.__setattr__(cls, "__init_subclass__", hook)


def _fill_class(cls: Any, state: tuple[None, dict[str, object], tuple[type, ...]]) -> None:
    _, members, registered = state
    for name, value in members.items():
        type.__setattr__(cls, name, value)
    for subclass in filter(None, registered):
        cls.register(subclass)


def reduce_member(member: enum.Enum) -> Reduced:
    """Reduce a member of one of the notebook's enums, which cannot be looked up while its class loads."""
    data_type: Any = type(member)._member_type_  # type: ignore[attr-defined]
    arguments = data_type.__getnewargs__(member) if hasattr(data_type, "__getnewargs__") else ()
    return (
        _make_member,
        (data_type, type(member), arguments, member._name_),
        vars(member),
        None,
        None,
        _fill_member,
    )


def _make_member(data_type: Any, cls: type, arguments: tuple[object, ...], name: str) -> object:
    member = data_type.__new__(cls, *arguments)
    vars(member)["_name_"] = name  # Its hash depends on it.
    return member


def _fill_member(member: object, state: dict[str, object]) -> None:
    vars(member).update(state)
