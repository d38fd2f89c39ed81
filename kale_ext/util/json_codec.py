"""Converts dataclasses to plain JSON data and back, without the start-up cost of pydantic."""

import math
from collections.abc import Callable
from dataclasses import Field, fields, is_dataclass
from functools import cache, lru_cache
from types import UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

Record = TypeVar("Record")
READ_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError)
"""What reading a JSON file and decoding it may raise, if the file is missing or has the wrong form."""
_JSON_SCALARS = frozenset({str, int, bool, type(None)})


def stored_as(key: str) -> dict[str, str]:
    """Metadata for a dataclass field whose JSON key is not its name.

    A released format fixes its keys, while the code is free to rename the field.
    """
    return {"json_key": key}


def json_key(field: "Field[Any]") -> str:
    """The key under which a dataclass field is encoded."""
    return str(field.metadata.get("json_key", field.name))


def encode(value: Any, otherwise: Callable[[Any], Any] = repr) -> Any:
    """A value as strict JSON data.

    A dataclass becomes an object, and a tuple a list. A float that is not finite becomes its name, a key that
    is no string its `repr`, and any other object `otherwise(object)`.
    """
    # Most values are text, so each loop looks at the type before it pays for a call.
    if isinstance(value, (list, tuple)):
        return [item if type(item) in _JSON_SCALARS else encode(item, otherwise) for item in value]
    kind: type = type(value)
    names = _field_names(kind)
    if names is not None:
        record = {}
        for key, name in names.items():
            item = getattr(value, name)
            record[key] = item if type(item) in _JSON_SCALARS else encode(item, otherwise)
        return record
    if isinstance(value, dict):
        mapping = {}
        for key, item in value.items():
            text = key if isinstance(key, str) else repr(key)
            mapping[text] = item if type(item) in _JSON_SCALARS else encode(item, otherwise)
        return mapping
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(value)
    return otherwise(value)


@lru_cache(maxsize=256)
def _field_names(kind: type) -> dict[str, str] | None:
    """A dataclass's field names by JSON key; None for any other type."""
    return {json_key(field): field.name for field in fields(kind)} if is_dataclass(kind) else None


def decode(kind: type[Record], data: Any) -> Record:
    """Build a dataclass from what `encode` gave, following the type hints of its fields.

    Keys that `kind` does not know are ignored, and fields that `data` lacks take their default. The types of
    scalars are not checked.
    """
    return cast(Record, _decoder(cast(Any, kind))(data))


def _unchanged(data: Any) -> Any:
    return data


@cache
def _decoder(kind: Any) -> Callable[[Any], Any]:
    """The function that decodes one type. A tuple's items are of one type, and a union is `X | None`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if isinstance(kind, type) and is_dataclass(kind):
        names = _field_names(kind) or {}
        hints = get_type_hints(kind)
        decoders = {key: _decoder(hints[name]) for key, name in names.items()}
        return lambda data: kind(
            **{names[key]: decoders[key](data[key]) for key in data.keys() & names.keys()}
        )
    if origin in (tuple, list):
        element = _decoder(arguments[0])
        return lambda data: origin(map(element, data))
    if origin is dict:
        entry = _decoder(arguments[1])
        if entry is not _unchanged:
            return lambda data: {key: entry(item) for key, item in data.items()}
    if origin in (UnionType, Union):
        present = _decoder(arguments[0])
        if present is not _unchanged:
            return lambda data: None if data is None else present(data)
    return _unchanged
