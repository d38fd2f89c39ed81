"""A variable's value as a metric. `verify` sends this source to a kernel, so it stands alone."""

import math
import numbers
from decimal import Decimal
from typing import Any


def measure(value: Any) -> tuple[bool | int | float | None, str | None]:
    """The exact number; or None, and why JSON cannot hold it."""
    kind = type(value).__name__
    if hasattr(value, "shape"):
        try:  # Scalars and one-element arrays of numpy, pandas, PyTorch, JAX and TensorFlow
            value = (value if hasattr(value, "item") else value.numpy()).item()
        except (AttributeError, TypeError, ValueError, RuntimeError):
            return None, f"not a number ({kind})"
    if isinstance(value, bool):
        return value, None
    if isinstance(value, numbers.Integral):
        return int(value), None
    if isinstance(value, numbers.Real | Decimal):
        number = float(value)
        return (number, None) if math.isfinite(number) else (None, repr(number))
    return None, f"not a number ({kind})"
