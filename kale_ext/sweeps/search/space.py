"""The points of a search space. A point has a value for each dimension, in their order."""

import math
from collections.abc import Sequence
from fractions import Fraction
from random import Random
from typing import Any

from kale_ext.model.sweep import Dimension

Candidate = tuple[Any, ...]
"""A point of the search space. (A `Point` in the model is a metric's value at one time.)"""


def _exact(number: float) -> Fraction:
    """The number as it was written, so that 0.1 + 2 * 0.1 is 0.3."""
    return Fraction(str(number))


def count_of(dimension: Dimension) -> float:
    """How many values a dimension has; infinite for a range with no step."""
    if dimension.values or dimension.low == dimension.high:
        return len(dimension.values) or 1
    if dimension.step is None:
        return math.inf
    return (_exact(dimension.high) - _exact(dimension.low)) // _exact(dimension.step) + 1


def size_of(dimensions: Sequence[Dimension]) -> float:
    """How many points a space has."""
    return math.prod(map(count_of, dimensions))


def value_at(dimension: Dimension, index: int) -> Any:
    if dimension.values:
        return dimension.values[index]
    value = _exact(dimension.low) + index * _exact(dimension.step or 0)
    return int(value) if dimension.kind == "int" else float(value)


def nearest_index(dimension: Dimension, value: float) -> int:
    return min(max(round((value - dimension.low) / (dimension.step or 1)), 0), int(count_of(dimension)) - 1)


def point_at(dimensions: Sequence[Dimension], number: int) -> Candidate:
    """The point with this number in a finite space. The last dimension changes fastest."""
    values = []
    for dimension in reversed(dimensions):
        number, index = divmod(number, int(count_of(dimension)))
        values.append(value_at(dimension, index))
    return tuple(reversed(values))


def any_point(dimensions: Sequence[Dimension], random: Random) -> Candidate:
    def any_value(dimension: Dimension) -> Any:
        if (count := count_of(dimension)) < math.inf:
            return value_at(dimension, random.randrange(int(count)))
        if dimension.log:
            return dimension.low * (dimension.high / dimension.low) ** random.random()
        return random.uniform(dimension.low, dimension.high)

    return tuple(map(any_value, dimensions))
