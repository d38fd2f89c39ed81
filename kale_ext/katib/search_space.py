"""What Katib's algorithms make of a search space. Four libraries are behind them, and each has its ways."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from kale_ext.model.sweep import Dimension, SweepSpec

LONGEST_LIST = 1000
_HYPEROPT, _OPTUNA = ("random", "tpe"), ("grid", "multivariate-tpe")


def fitted_spaces(
    spec: SweepSpec, distributions: Mapping[str, str], points: Mapping[str, tuple[Any, ...]]
) -> tuple[SweepSpec, list[str]]:
    """A range goes as the list of its `points` where Katib would try others. What remains has a notice."""
    algorithm, dimensions, notices = spec.algorithm, [], []
    for each in spec.dimensions:
        is_plain = not each.log and each.name not in distributions
        # Katib's grid adds floats up, so 0.1 to 0.3 by 0.1 would end at 0.2.
        is_inexact = algorithm == "grid" and each.kind == "double" and each.name not in distributions
        if each.name in points and (is_inexact or (is_plain and _is_shifted(algorithm, each))):
            each = Dimension(each.name, "discrete", values=points[each.name])
        elif algorithm == "hyperband" and any(type(value) is not int for value in each.values):
            each = replace(each, kind="categorical")  # It reads a discrete list as whole numbers.
        elif not each.values:
            ways = _departures(algorithm, each, is_plain)
            notices += [f"Katib's {algorithm} {way} '{each.name}'." for way in ways]
        dimensions.append(each)
    return replace(spec, dimensions=tuple(dimensions)), notices


def _is_shifted(algorithm: str, dimension: Dimension) -> bool:
    """Hyperopt counts steps from 0, so it would give 0.0 for 0.01 to 1 by 0.1."""
    low, step = dimension.low, dimension.step
    return algorithm in _HYPEROPT and step is not None and Fraction(str(low)) % Fraction(str(step)) != 0


def _departures(algorithm: str, dimension: Dimension, is_plain: bool) -> Iterator[str]:
    if algorithm == "bayesianoptimization" and dimension.kind == "double":
        if not dimension.log:
            yield "always uses a log scale for"
    elif not is_plain and algorithm not in (*_HYPEROPT, *_OPTUNA):
        yield "takes no notice of the distribution of"
    has_step = dimension.step != (1 if dimension.kind == "int" else None)
    if has_step and (
        algorithm in ("bayesianoptimization", "hyperband")
        or (algorithm == "multivariate-tpe" and dimension.log)
    ):
        yield "takes no notice of the step of"
    if _is_shifted(algorithm, dimension):
        yield "counts steps from 0, and so may leave the range of"


def space_problems(spec: SweepSpec, distributions: Mapping[str, str]) -> list[str]:
    """These pass the webhook, and then the algorithm's service fails."""
    algorithm, found = spec.algorithm, []
    for each in (dimension for dimension in spec.dimensions if not dimension.values):
        if algorithm in ("grid", "pbt") and each.step is None:
            found.append(f"{algorithm} needs a 'step' for '{each.name}'")
        if algorithm in _OPTUNA and each.name in distributions:
            found.append(f"'{each.name}' is {distributions[each.name]}, which only random and tpe can draw")
        if algorithm == "bayesianoptimization" and each.kind == "double" and each.low <= 0:
            found.append(f"{algorithm} puts '{each.name}' on a log scale, so its min must be above 0")
    return found


def grid_points(dimension: Dimension) -> float:
    if dimension.values or dimension.step is None:
        return len(dimension.values) or math.inf
    low, high, step = dimension.low, dimension.high, dimension.step
    if dimension.kind == "int":
        return (high - low) // step + 1
    # As numpy's arange rounds, which may lose the last point.
    count = math.ceil((high + step - low) / step)
    return count - (low + (count - 1) * ((low + step) - low) > high)
