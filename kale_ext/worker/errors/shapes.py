"""The type and shape of a value, found without running any of the notebook's code."""

from contextlib import suppress
from typing import Any

_SIZED = (list, tuple, dict, set, frozenset, str, bytes)
_SHAPED = ("numpy", "pandas", "scipy", "torch", "polars", "pyarrow", "xarray", "jaxlib", "tensorflow")


def type_and_shape(value: Any) -> tuple[str, list[int] | None]:
    kind = type(value)
    if any(kind is each for each in _SIZED):  # `in` would call a metaclass's `__eq__`.
        return kind.__name__, [len(value)]
    # A lazy frame has no shape, and would look for a column of that name.
    if str(kind.__module__).partition(".")[0] in _SHAPED and hasattr(kind, "shape"):
        with suppress(Exception):
            return kind.__name__, [int(length) for length in value.shape] or None
    return kind.__name__, None
