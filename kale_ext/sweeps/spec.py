"""From `katib_metadata`, which is the spec of a Katib Experiment, to a search that has been checked."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from kale_ext.model.errors import UsageError
from kale_ext.model.sweep import Dimension, MedianStop, Objective, Strategy, SweepSpec
from kale_ext.sweeps.metrics import folded
from kale_ext.sweeps.search.space import size_of

Convert = Callable[[str, Any], Any]
"""Gives a value in the type of the notebook's parameter, or raises UsageError."""

MAX_TRIALS = 10_000
_STRATEGIES: dict[str, Strategy] = {"min": "min", "max": "max", "latest": "latest"}


class SweepSpecError(UsageError):
    """Something is wrong in `katib_metadata`."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"The sweep in 'katib_metadata' cannot be used: {problem}.")
        self.problem = problem
        """What is wrong, as a clause that can stand in a list."""

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.problem,)


def read_spec(metadata: Mapping[str, Any] | None, convert: Convert = lambda name, value: value) -> SweepSpec:
    """The search that the metadata describes. Raises UsageError, mostly a SweepSpecError, for a fault."""
    if not metadata or not metadata.get("parameters"):
        raise UsageError(
            "The notebook does not say what to search. Set a sweep up in the sidebar, or list 'parameters' "
            "and an 'objective' under 'katib_metadata' in its settings."
        )
    dimensions = tuple(_dimension(stated, convert) for stated in _records(metadata, "parameters"))
    names = [dimension.name for dimension in dimensions]
    for number, name in enumerate(names):
        if name in names[:number]:
            raise SweepSpecError(f"the parameter '{name}' is listed twice")
    stated = _record(metadata, "algorithm")
    algorithm = str(stated.get("algorithmName") or "random").strip().lower()
    size = size_of(dimensions) if algorithm == "grid" else math.inf
    trials = _count(metadata, "maxTrialCount", 12 if size == math.inf else int(size), least=1)
    if trials > MAX_TRIALS:
        raise SweepSpecError(f"it asks for {trials:,} trials, and a sweep has at most {MAX_TRIALS:,}")
    return SweepSpec(
        dimensions,
        _objective(_record(metadata, "objective")),
        algorithm,
        _settings(stated),
        trials,
        min(_count(metadata, "parallelTrialCount", 3, least=1), trials),
        _count(metadata, "maxFailedTrialCount", 3, least=0),
        _stopping(_record(metadata, "earlyStopping") or _record(stated, "earlyStopping")),
    )


def _record(holder: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    found = holder.get(key) or {}
    if not isinstance(found, dict):
        raise SweepSpecError(f"'{key}' must be a JSON object")
    return found


def _list(holder: Mapping[str, Any], key: str) -> list[Any]:
    found = holder.get(key) or []
    if not isinstance(found, list):
        raise SweepSpecError(f"'{key}' must be a list")
    return found


def _records(holder: Mapping[str, Any], key: str) -> list[Mapping[str, Any]]:
    if not all(isinstance(item, dict) for item in _list(holder, key)):
        raise SweepSpecError(f"each entry of '{key}' must be a JSON object")
    return _list(holder, key)


def _number(holder: Mapping[str, Any], key: str, subject: str) -> float | None:
    """A number, or None if none is given. Katib writes numbers as text, and Kale an empty field as ""."""
    if (given := holder.get(key)) in (None, ""):
        return None
    try:
        number = int(str(given)) if re.fullmatch(r"\s*[+-]?\d{1,18}\s*", str(given)) else float(str(given))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise SweepSpecError(f"{subject} is {given!r}, which is not a number")
    return number


def _count(holder: Mapping[str, Any], key: str, default: int, least: int) -> int:
    number = _number(holder, key, f"'{key}'")
    if number is not None and (number % 1 or number < least):
        raise SweepSpecError(f"'{key}' must be a whole number, {least} or more")
    return default if number is None else int(number)


def _settings(holder: Mapping[str, Any]) -> dict[str, str]:
    pairs = _records(holder, "algorithmSettings")
    stated = {str(pair.get("name")): str(pair.get("value")).strip() for pair in pairs}
    return {name: value for name, value in stated.items() if value not in ("", "None")}


def _listed(name: str, given: list[Any], convert: Convert) -> Iterator[Any]:
    for value in given:
        try:
            yield convert(name, value)
        except UsageError:
            if value != "":  # A form's row that was left empty
                raise


def _dimension(stated: Mapping[str, Any], convert: Convert) -> Dimension:
    name = str(stated.get("name") or "")
    kind = stated.get("parameterType")
    space = _record(stated, "feasibleSpace")
    if kind in ("categorical", "discrete"):
        values = {repr(value): value for value in _listed(name, _list(space, "list"), convert)}
        if not values:
            raise SweepSpecError(f"'{name}' is {kind}, so it needs a 'list' of values")
        return Dimension(name, kind, values=tuple(values.values()))
    if kind not in ("int", "double"):
        raise SweepSpecError(f"the type of '{name}' is {kind!r}. Use int, double, categorical or discrete")
    low, high, step = (_number(space, key, f"the {key} of '{name}'") for key in ("min", "max", "step"))
    if low is None or high is None or low > high:
        raise SweepSpecError(f"'{name}' needs a 'min', and a 'max' that is no smaller")
    if math.isinf(high - low):
        raise SweepSpecError(f"the range of '{name}' is too wide to draw from")
    if step is not None and step <= 0:
        raise SweepSpecError(f"the step of '{name}' must be above 0")
    if kind == "int" and any(number % 1 for number in (low, high, step or 1)):
        raise SweepSpecError(f"'{name}' is an int, so its min, max and step must be whole numbers")
    distribution = re.sub(r"[_ -]", "", str(space.get("distribution") or "uniform").lower())
    if distribution not in ("uniform", "loguniform", "unknown"):
        raise SweepSpecError(
            f"'{name}' has the distribution {space['distribution']!r}. Use uniform or logUniform"
        )
    if distribution == "loguniform" and low <= 0:
        raise SweepSpecError(f"'{name}' is on a log scale, so its min must be above 0")
    found = Dimension(name, "double", float(low), float(high), step, distribution == "loguniform")
    if kind == "int":
        found = replace(found, kind="int", low=int(low), high=int(high), step=int(step or 1))
        convert(name, found.low)  # Each raises if the notebook's parameter takes no int.
        convert(name, found.high)
    elif type(convert(name, found.low)) is int and low < high and (step is None or step % 1):
        raise SweepSpecError(
            f"'{name}' is an int in the notebook. Search it as an int, or give it a default such as 1.0"
        )
    return found


def _objective(stated: Mapping[str, Any]) -> Objective:
    metric, direction = str(stated.get("objectiveMetricName") or ""), str(stated.get("type")).lower()
    if not metric:
        raise SweepSpecError("the 'objective' needs an 'objectiveMetricName'")
    if direction not in ("minimize", "maximize"):
        raise SweepSpecError("the 'type' of the objective must be minimize or maximize")
    names = {folded(metric): metric}
    for name in filter(None, _list(stated, "additionalMetricNames")):
        names.setdefault(folded(str(name)), str(name))
    strategies = {}
    for pair in _records(stated, "metricStrategies"):
        if (strategy := _STRATEGIES.get(str(pair.get("value")).lower())) is None:
            raise SweepSpecError(f"the strategy of '{pair.get('name')}' must be min, max or latest")
        name = str(pair.get("name"))
        strategies[names.get(folded(name), name)] = strategy
    others = tuple(names.values())[1:]
    return Objective(metric, direction == "maximize", _number(stated, "goal", "the goal"), others, strategies)


def _stopping(stated: Mapping[str, Any]) -> MedianStop | None:
    if not (name := stated.get("algorithmName")):
        return None
    if str(name).lower() != "medianstop":
        raise SweepSpecError(f"there is no early stopping {name!r}. Use medianstop")
    settings, usual = _settings(stated), MedianStop()
    return MedianStop(
        _count(settings, "min_trials_required", usual.min_trials, least=1),
        _count(settings, "start_step", usual.start_step, least=1),
    )
