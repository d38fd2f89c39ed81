"""What Katib's algorithms make of a search space. Four libraries are behind them, and they differ."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from kale_ext.model.sweep import Dimension, SweepSpec

MAX_LIST_LENGTH = 1000
"""The most points of a range that are sent as a list."""
_HYPEROPT = ("random", "tpe")
_OPTUNA = ("grid", "multivariate-tpe")


def adapted_spaces(
    spec: SweepSpec, distributions: Mapping[str, str], points: Mapping[str, tuple[Any, ...]]
) -> tuple[SweepSpec, list[str]]:
    """The search, restated so that Katib tries what a local sweep would, and notices where it cannot be.

    A range becomes the list of its `points` where Katib would try other values.
    """
    algorithm = spec.algorithm
    dimensions = []
    notices = []
    for dimension in spec.dimensions:
        is_uniform = not dimension.log and dimension.name not in distributions
        # Katib's grid adds floats up, so 0.1 to 0.3 by 0.1 would end at 0.2.
        is_inexact = (
            algorithm == "grid" and dimension.kind == "double" and dimension.name not in distributions
        )
        if dimension.name in points and (is_inexact or (is_uniform and _is_shifted(algorithm, dimension))):
            dimension = Dimension(dimension.name, "discrete", values=points[dimension.name])
        elif algorithm == "hyperband" and any(type(value) is not int for value in dimension.values):
            dimension = replace(dimension, kind="categorical")  # It reads a discrete list as whole numbers.
        elif not dimension.values:
            ways = _differences(algorithm, dimension, is_uniform)
            notices += [f"Katib's {algorithm} {way} '{dimension.name}'." for way in ways]
        dimensions.append(dimension)
    return replace(spec, dimensions=tuple(dimensions)), notices


def _is_shifted(algorithm: str, dimension: Dimension) -> bool:
    """Whether the algorithm's steps miss the range's own.

    Hyperopt counts steps from 0, so it would give 0.0 for 0.01 to 1 by 0.1.
    """
    low, step = dimension.low, dimension.step
    return algorithm in _HYPEROPT and step is not None and Fraction(str(low)) % Fraction(str(step)) != 0


def _differences(algorithm: str, dimension: Dimension, is_uniform: bool) -> Iterator[str]:
    """How an algorithm departs from a range as stated, in words that go before the parameter's name."""
    if algorithm == "bayesianoptimization" and dimension.kind == "double":
        if not dimension.log:
            yield "always uses a log scale for"
    elif not is_uniform and algorithm not in (*_HYPEROPT, *_OPTUNA):
        yield "takes no notice of the distribution of"
    has_step = dimension.step != (1 if dimension.kind == "int" else None)
    ignores_step = algorithm in ("bayesianoptimization", "hyperband") or (
        algorithm == "multivariate-tpe" and dimension.log
    )
    if has_step and ignores_step:
        yield "takes no notice of the step of"
    if _is_shifted(algorithm, dimension):
        yield "counts steps from 0, and so may leave the range of"


def space_problems(spec: SweepSpec, distributions: Mapping[str, str]) -> list[str]:
    """The problems in ranges that would pass Katib's webhook, and then make the algorithm's service fail."""
    algorithm = spec.algorithm
    found = []
    for dimension in spec.dimensions:
        if dimension.values:
            continue
        if algorithm in ("grid", "pbt") and dimension.step is None:
            found.append(f"{algorithm} needs a 'step' for '{dimension.name}'")
        if algorithm in _OPTUNA and dimension.name in distributions:
            found.append(
                f"'{dimension.name}' is {distributions[dimension.name]}, which only random and tpe can draw"
            )
        if algorithm == "bayesianoptimization" and dimension.kind == "double" and dimension.low <= 0:
            found.append(f"{algorithm} puts '{dimension.name}' on a log scale, so its min must be above 0")
    return found


def dropped_distributions(sent: Mapping[str, Any], stored: Mapping[str, Any]) -> list[str]:
    """The parameters whose distribution the algorithm should follow, and that Katib did not store.

    `sent` and `stored` are an Experiment's spec. Before 0.18, Katib's webhook removes that field.
    """
    if sent["algorithm"]["algorithmName"] not in (*_HYPEROPT, *_OPTUNA):
        return []
    kept = {each["name"] for each in stored["parameters"] if "distribution" in each["feasibleSpace"]}
    asked = (each["name"] for each in sent["parameters"] if "distribution" in each["feasibleSpace"])
    return [name for name in asked if name not in kept]


def grid_points(dimension: Dimension) -> float:
    """How many values Katib's grid finds in a dimension. Infinite for a range with no step."""
    if dimension.values:
        return len(dimension.values)
    if dimension.step is None:
        return math.inf
    low, high, step = dimension.low, dimension.high, dimension.step
    if dimension.kind == "int":
        return (high - low) // step + 1
    # As numpy's arange rounds, which may lose the last point.
    count = math.ceil((high + step - low) / step)
    last = low + (count - 1) * ((low + step) - low)
    return count - 1 if last > high else count
