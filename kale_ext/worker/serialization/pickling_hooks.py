"""Decides how far a type's own way of pickling is trusted, and saves the attributes that it drops."""

import copyreg
import enum
import functools
import sys
from types import BuiltinFunctionType
from typing import Any

from kale_ext.libraries.known import known
from kale_ext.worker.serialization.classes import is_written_in_python
from kale_ext.worker.serialization.functions import Reduced
from kale_ext.worker.serialization.instances import attributes_of, builtin_base_of
from kale_ext.worker.serialization.stdlib import UnpicklableError, name_of

_HOOKS = frozenset(
    {"__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__new__"}
    | {"__getnewargs__", "__getnewargs_ex__", "__getinitargs__"}
)
_NO_INSTANTIATION = 1 << 7
_CONTAINER_PACKAGES = ("builtins", "collections")


class Trust(enum.Enum):
    """Why the instances of a type can be expected to come back as they were."""

    PLAIN = enum.auto()
    """They are only their `__dict__`, which pickle saves."""
    FILLED = enum.auto()
    """They have no hooks of their own, and `instances` can save all that they hold."""
    VOUCHED = enum.auto()
    """The table of libraries vouches for their hooks."""
    NONE = enum.auto()
    """Only loading one can tell."""


def package_of(cls: type) -> str:
    """The top-level package that defines a class."""
    return str(cls.__module__).partition(".")[0]


def is_native(cls: type) -> bool:
    """Whether native code defines the class. Those of pybind11 and PyO3 have the flags of Python's."""
    has_native_new = type(vars(cls).get("__new__")) is BuiltinFunctionType
    return has_native_new or not is_written_in_python(cls) or bool(cls.__flags__ & _NO_INSTANTIATION)


@functools.cache
def is_vouched(cls: type) -> bool:
    """Whether the class is the standard library's, or among its library's `faithful_types`."""
    package = package_of(cls)
    if package in sys.stdlib_module_names or package == "kale_ext":
        return True
    row = known(package)
    return bool(row and f"{cls.__module__}.{cls.__qualname__}".startswith(tuple(row.faithful_types.split())))


@functools.cache
def trust_in(kind: type, in_copyreg: bool) -> Trust:
    """How a type's instances are saved. `in_copyreg` tells whether a reducer is registered for it."""
    bases = kind.__mro__[:-1]
    hooked = [
        base
        for base in bases
        if is_native(base) or not (_HOOKS.isdisjoint(vars(base)) or _is_named_tuple(base))
    ]
    is_error = issubclass(kind, BaseException)  # Their hooks only make up for what `instances` does better.
    own = [base for base in hooked if package_of(base) not in _CONTAINER_PACKAGES]
    if builtin_base_of(kind) and (not any(map(is_native, own)) if is_error else not own and not in_copyreg):
        if package_of(kind) in _CONTAINER_PACKAGES and not is_error:
            return Trust.VOUCHED
        is_more = any(vars(base).get("__slots__") or "__getattr__" in vars(base) for base in bases)
        return Trust.FILLED if hooked or is_more else Trust.PLAIN
    deciding = [*hooked, *(base for base in bases if vars(base).get("__slots__")), *[kind] * in_copyreg]
    return Trust.VOUCHED if all(map(is_vouched, deciding)) else Trust.NONE


def _is_named_tuple(cls: type) -> bool:
    return cls.__bases__ == (tuple,) and "_field_defaults" in vars(cls)


def own_reduction(value: Any) -> Reduced | str:
    """What pickle would make of a value. A string is the name by which the value is imported."""
    reducer = copyreg.dispatch_table.get(type(value))
    reduced: Reduced | str = reducer(value) if reducer else value.__reduce_ex__(5)
    return reduced


def guarded_reduction(value: object) -> Reduced | str:
    """Like `own_reduction`, but a hook that edits the object's own attributes is undone, and refused."""
    attributes = attributes_of(value)
    before = dict(attributes)
    try:
        reduced = own_reduction(value)
    finally:
        is_edited = any(name not in attributes or attributes[name] is not before[name] for name in before)
        if is_edited:
            attributes.clear()
            attributes.update(before)
    if is_edited:
        raise UnpicklableError(f"{name_of(type(value))}, which pickling changes")
    return reduced


@functools.cache
def _rebuilt_attributes(kind: type) -> tuple[frozenset[str], tuple[str, ...]]:
    """The names, and the starts of names, that the table lists as `rebuilt_attributes` for a type."""
    names = set()
    for base in kind.__mro__:
        row = known(package_of(base))
        listed = (entry.partition(".") for entry in row.rebuilt_attributes.split()) if row else ()
        names |= {name for owner, _, name in listed if owner == base.__name__}
    return frozenset(names), tuple(name[:-1] for name in names if name.endswith("*"))


@functools.cache
def is_rebuilt(kind: type, name: str) -> bool:
    """Whether an attribute is a cache, or is made again on loading, so that a pickle may leave it out."""
    names, starts = _rebuilt_attributes(kind)
    if name in names or name.startswith(starts):
        return True
    member = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
    return "cache" in type(member).__name__.lower() and hasattr(type(member), "__get__")


def keeping_attributes(value: object, reduced: Reduced | str) -> Reduced | str:
    """Add to a value's reduction the instance attributes that it leaves out, such as `frame.name`."""
    if isinstance(reduced, str):
        return reduced
    attributes = attributes_of(value)
    missing = attributes.keys()
    state = reduced[2] if len(reduced) > 2 else None
    for part in state if type(state) is tuple else (state,):
        if isinstance(part, dict):
            missing = missing - part.keys() - part.get("__dict__", {}).keys()
    kind: Any = type(value)
    dropped = {
        name: attributes[name] for name in attributes if name in missing and not is_rebuilt(kind, name)
    }
    return with_attributes(reduced, dropped)


def with_attributes(reduced: Reduced, attributes: dict[str, object]) -> Reduced:
    """A reduction that also sets these attributes, after the object's own state."""
    if not attributes:
        return reduced
    make, arguments, state, items, pairs, setter = (*reduced, None, None, None, None)[:6]
    return make, arguments, (state, setter, attributes), items, pairs, _fill


def _fill(value: Any, saved: tuple[Any, Any, dict[str, object]]) -> None:
    """Set a state as pickle does, and then the further attributes."""
    state, setter, attributes = saved
    setter = setter or getattr(type(value), "__setstate__", _set_plain_state)
    if state is not None:
        setter(value, state)
    attributes_of(value).update(attributes)


def _set_plain_state(value: object, state: Any) -> None:
    attributes, slots = state if type(state) is tuple else (state, {})
    attributes_of(value).update(attributes or {})
    for name, item in slots.items():
        setattr(value, name, item)
