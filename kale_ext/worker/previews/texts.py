"""Any value as a line of text, by the code of Python and of known libraries alone."""

from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from itertools import islice
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any

from kale_ext.masking.names import HIDDEN, is_secret
from kale_ext.worker.errors.shapes import type_and_shape

MAX_READ = 10_000
"""How much of a string is read. Far less is shown, but a secret must be seen whole to be known."""
_MAX_INNER_ITEMS = 6
_MAX_INT_BITS = 1000
_TIMES = " \N{MULTIPLICATION SIGN} "
_COLLECTIONS = (list, tuple, set, frozenset, deque)
_PLAIN_TYPES = {
    "builtins": {"bool", "NoneType", "complex", "range"},
    "datetime": {"date", "time", "datetime", "timedelta"},
    "decimal": {"Decimal"},
    "pathlib": {"PosixPath", "WindowsPath", "PurePosixPath", "PureWindowsPath"},
    "uuid": {"UUID"},
    "pandas": {"Timestamp", "Timedelta", "Period", "Interval", "NAType", "NaTType"},
}
"""By library, the types whose `str` is short and has no effect."""
_TIME_ZONE_LIBRARIES = ("builtins", "datetime", "zoneinfo", "pytz", "dateutil")


def library_and_name(value: object) -> tuple[str, str]:
    """The top-level package and the name of a value's type. A metaclass has no say in them."""
    module, name = (vars(type)[key].__get__(type(value)) for key in ("__module__", "__name__"))
    return (module.partition(".")[0] if type(module) is str else ""), name


def text_of(value: Any, *, is_hidden: bool = False, depth: int = 0, quoted: bool = True) -> str:
    """A scalar's text, a container's first items down to `depth`, or else the name of the type.

    `is_hidden` says that the value has a secret's name, so that no string in it is shown.
    """
    kind = type(value)  # `isinstance` would ask the value for its `__class__`.
    library, name = library_and_name(value)
    if issubclass(kind, Enum):
        return f"{name}.{text_of(dict(attributes_of(value)).get('_name_'), quoted=False)}"
    for base in (str, bytes):
        if issubclass(kind, base):
            start = base.__getitem__(value, slice(MAX_READ))
            return HIDDEN if is_hidden and start else repr(start) if quoted else str(start)
    if name in _PLAIN_TYPES.get(library, ()):
        zone = value.tzinfo if name in ("time", "datetime", "Timestamp") else None
        return str(value) if library_and_name(zone)[0] in _TIME_ZONE_LIBRARIES else f"<{name}>"
    if issubclass(kind, int):
        bits = int.bit_length(value)
        return int.__repr__(value) if bits <= _MAX_INT_BITS else f"<{name} of {bits} bits>"
    if issubclass(kind, float):
        return float.__repr__(value)
    if library == "numpy" and any(base.__name__ == "generic" for base in kind.__mro__):
        return text_of(value.item(), is_hidden=is_hidden, depth=1) if value.dtype.kind == "V" else str(value)
    if depth and (found := items_of(value, _MAX_INNER_ITEMS)):
        return _inner_items(value, *found, is_hidden, depth - 1)
    has_known_metaclass = library_and_name(kind)[0] in ("builtins", "abc", "torch")
    shape = type_and_shape(value)[1] if has_known_metaclass else None
    return f"<{name} {_TIMES.join(map(str, shape))}>" if shape else f"<{name}>"


def has_secret_name(key: object) -> bool:
    return type(key) is str and is_secret(key[:200])


def _inner_items(value: object, count: int, items: list[tuple[Any, Any]], is_hidden: bool, depth: int) -> str:
    kind = type(value)
    texts = [text_of(item, is_hidden=is_hidden or has_secret_name(key), depth=depth) for key, item in items]
    if issubclass(kind, dict):
        texts = [f"{text_of(key)}: {text}" for (key, _), text in zip(items, texts, strict=True)]
    ends = "()" if issubclass(kind, tuple) else "{}" if issubclass(kind, (dict, set, frozenset)) else "[]"
    return ends[0] + ", ".join(texts + ["…"] * (count > len(items))) + ends[1]


def items_of(value: Any, limit: int) -> tuple[int, list[tuple[Any, Any]]] | None:
    """A built-in container's length and first items, each with its key or position. None for anything else.

    A subclass is read by its base's methods.
    """
    kind = type(value)
    if issubclass(kind, dict):
        count = dict.__len__(value)
        # An OrderedDict hashes its keys to iterate, and a key of the notebook's has its own `__hash__`.
        has_plain_keys = all(type(key) in (str, int) for key in islice(dict.keys(value), MAX_READ))
        is_ordered = issubclass(kind, OrderedDict) and count <= MAX_READ and has_plain_keys
        return count, list(islice(OrderedDict.items(value) if is_ordered else dict.items(value), limit))
    base: Any
    for base in _COLLECTIONS:
        if issubclass(kind, base):
            return base.__len__(value), list(enumerate(islice(base.__iter__(value), limit)))
    return None


def attributes_of(value: object) -> Iterator[tuple[str, Any]]:
    """What an object has in its `__dict__` and its slots. No property is computed."""
    for owner in vars(type)["__mro__"].__get__(type(value)):
        members = vars(type)["__dict__"].__get__(owner)
        if type(members.get("__dict__")) is GetSetDescriptorType:
            own = items_of(members["__dict__"].__get__(value), MAX_READ) or (0, [])
            yield from ((name, item) for name, item in own[1] if type(name) is str)
        for name, member in list(members.items()) if "__slots__" in members else ():
            if type(member) is MemberDescriptorType:
                with suppress(AttributeError):
                    yield name, member.__get__(value)
