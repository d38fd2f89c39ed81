"""Turns a variable's value into a metric. `verify` sends this source to a kernel, so it stands alone."""

import math
import numbers
from decimal import Decimal
from typing import Any


def measure(value: Any) -> tuple[bool | int | float | None, str | None]:
    """A metric's exact number and None; or None and a flag that says why JSON cannot hold the value."""
    number = as_number(value)
    if number is None:
        return None, f"not a number ({type(value).__name__})"
    if isinstance(number, float) and not math.isfinite(number):
        return None, repr(number)
    return number, None


def as_number(value: Any) -> bool | int | float | None:
    """A value as a built-in number, which may be NaN or infinite; None if it is no kind of number."""
    if hasattr(value, "shape"):
        try:  # Scalars and one-element arrays of numpy, pandas, PyTorch, JAX and TensorFlow
            value = (value if hasattr(value, "item") else value.numpy()).item()
        except (AttributeError, TypeError, ValueError, RuntimeError):
            return None
    if isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    return float(value) if isinstance(value, numbers.Real | Decimal) else None
