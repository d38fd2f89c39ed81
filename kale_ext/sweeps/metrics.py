"""What a trial's points come to: its metrics, and whether it should be stopped."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean, median

from kale_ext.model.sweep import MedianStop, Objective, Point
from kale_ext.sweeps.tables import pick


def folded(name: str) -> str:
    """A metric's name in the form that Kubeflow takes, so that `a_b` and `a-b` are one metric."""
    return name.lower().replace("_", "-")


def as_declared(points: Iterable[Point], objective: Objective) -> list[Point]:
    """The points under the names that the search gives its metrics."""
    names = {folded(name): name for name in (*objective.additional, objective.metric)}
    return [replace(point, name=names.get(folded(point.name), point.name)) for point in points]


def values_of(points: Iterable[Point], name: str) -> list[float | None]:
    return [point.value for point in points if point.name == name]


def metrics_of(points: Sequence[Point], objective: Objective) -> dict[str, float | None]:
    """A trial's value for each metric, as the metric's strategy says.

    A metric that the search does not name has its last value: nothing says which way is better.
    """
    declared = (objective.metric, *objective.additional)
    latest = {point.name: point.value for point in points}
    picked = {name: pick(values_of(points, name), objective.strategy_of(name)) for name in declared}
    return picked | {name: value for name, value in latest.items() if name not in declared}


def flags_of(points: Iterable[Point]) -> dict[str, str]:
    """The metrics whose last value was no finite number, each with what it was."""
    latest = {point.name: point.outcome for point in points}
    return {name: outcome for name, outcome in latest.items() if isinstance(outcome, str)}


def lags(
    curve: Sequence[float | None], done: Iterable[Sequence[float]], rule: MedianStop, goal: Objective
) -> bool:
    """Whether a trial's best so far is worse than the median of the others' averages up to the same step."""
    if len(curve) < rule.start_step:
        return False
    averages = [fmean(other[: len(curve)]) for other in done if other]
    if len(averages) < rule.min_trials:
        return False
    best = pick(curve, "max" if goal.maximize else "min")
    return best is None or goal.is_better(median(averages), best)
