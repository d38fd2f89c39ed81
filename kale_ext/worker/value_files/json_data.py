"""Turns a value into what `json.dumps` writes as valid JSON, with every digit of its numbers."""

import dataclasses
import math
import sys
from collections import deque
from collections.abc import Iterable, Mapping, MappingView
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from typing import Any
from uuid import UUID

from kale_ext.worker.value_files.tables import UnfitError, is_a, library_table


def json_data(value: Any) -> Any:
    """The value as JSON data. A table becomes a list of rows. Raises UnfitError."""
    if value is None or type(value) in (str, int, bool):
        return value
    if is_a(value, "numpy", "generic"):
        return _from_numpy(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Enum):
        return json_data(value.value)
    if isinstance(value, str | int):
        return value
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal | Fraction | UUID | PurePath) or is_a(value, "pandas", "Period", "Interval"):
        return str(value)
    return _from_container(value)


def _from_numpy(value: Any) -> Any:
    kind = value.dtype.kind
    if kind in "mM" and str(value) == "NaT":
        return None
    if kind == "M":
        return str(value)
    if kind == "m":
        return float(value / sys.modules["numpy"].timedelta64(1, "s"))
    return json_data(float(value) if kind == "f" else value.item())


def _from_container(value: Any) -> Any:
    if isinstance(value, Mapping):
        return _object_of(value.items())
    if table := library_table(value, "value"):
        if len(table.names) == 1 and (is_a(value, "pandas", "Series") or is_a(value, "polars", "Series")):
            return list(map(json_data, table.columns[0]))
        return [_object_of(zip(table.names, row, strict=True)) for row in table.rows()]
    if fields := fields_of(value):
        return _object_of(fields.items())
    if is_a(value, "numpy", "ndarray"):
        if not value.ndim:
            return json_data(value.tolist() if is_a(value, "numpy.ma", "MaskedArray") else value[()])
        return list(map(json_data, value if value.dtype.kind in "mM" else value.tolist()))
    if isinstance(value, set | frozenset):
        items = list(map(json_data, value))
        try:
            return sorted(items)
        except TypeError:
            return sorted(items, key=repr)
    if isinstance(value, list | tuple | range | deque | MappingView) or is_a(
        value, "pandas", "Index", "api.extensions.ExtensionArray"
    ):
        return list(map(json_data, value))
    raise UnfitError(f"JSON has no form for the type {type(value).__name__}")


def fields_of(value: Any) -> dict[str, Any]:
    """The fields of a named tuple or a dataclass. Empty for any other value."""
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {}


def _object_of(items: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, item in items:
        plain = json_data(key)
        if isinstance(plain, list | dict):
            raise UnfitError(f"a JSON key cannot be a {type(key).__name__}")
        text = "null" if plain is None else str(plain).lower() if isinstance(plain, bool) else str(plain)
        if text in found:
            raise UnfitError("two of its keys or columns would have the same name")
        found[text] = json_data(item)
    return found
