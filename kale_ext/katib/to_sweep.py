"""Experiments and Trials as the records of a sweep. They need not have been made from a notebook."""

import ast
import json
import math
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, get_args

from kale_ext.katib.experiment import NOTEBOOK_ANNOTATION, VALUES_ANNOTATION
from kale_ext.katib.models import KatibExperiment
from kale_ext.katib.trial_main import RUN_ANNOTATION, STOP_ANNOTATION
from kale_ext.model.sweep import (
    Dimension,
    MedianStop,
    Objective,
    SweepRecord,
    SweepSpec,
    SweepStatus,
    Trial,
    TrialStatus,
)

EXPERIMENT_LABEL = "katib.kubeflow.org/experiment"
_ENDS: dict[str, SweepStatus] = {"Succeeded": "succeeded", "Failed": "failed"}


def part(holder: Any, *keys: str) -> dict[str, Any]:
    """Katib's definitions let Kubernetes store anything, so no shape is taken for granted."""
    for key in keys:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder if isinstance(holder, dict) else {}


def _list(holder: dict[str, Any], key: str) -> list[Any]:
    return found if isinstance(found := holder.get(key), list) else []


def _named(holder: dict[str, Any], key: str) -> dict[str, dict[str, Any]]:
    return {str(each["name"]): each for each in _list(holder, key) if "name" in part(each)}


def number(text: Any) -> float | None:
    try:
        return value if math.isfinite(value := float(text)) else None
    except (ValueError, TypeError):
        return None


def _condition(found: dict[str, Any]) -> tuple[Any, str]:
    """The latest that holds, with its message."""
    held = [each for each in _list(part(found, "status"), "conditions") if part(each).get("status") == "True"]
    return (str(held[-1].get("type")), str(held[-1].get("message") or "")) if held else ("", "")


def _seconds(found: dict[str, Any]) -> float:
    status = part(found, "status")
    try:
        ended = datetime.fromisoformat(status.get("completionTime") or datetime.now(UTC).isoformat())
        return (ended - datetime.fromisoformat(status["startTime"])).total_seconds()
    except (KeyError, ValueError, TypeError):
        return 0.0


def is_stopped(found: dict[str, Any]) -> bool:
    """Of an Experiment, or of a Trial that therefore started no run."""
    return STOP_ANNOTATION in part(found, "metadata", "annotations")


def summary_of(experiment: dict[str, Any]) -> KatibExperiment:
    metadata, (condition, reason) = experiment["metadata"], _condition(experiment)
    status, most = _ENDS.get(condition, "running"), number(part(experiment, "spec").get("maxTrialCount"))
    if is_stopped(experiment):
        is_over = status != "running"
        status, reason = ("cancelled", "It was stopped.") if is_over else (status, "It is being stopped.")
    return KatibExperiment(
        metadata["name"],
        metadata["namespace"],
        status,
        condition,
        reason,
        metadata["creationTimestamp"],
        int(number(part(experiment, "status").get("trials")) or 0),
        None if most is None else int(most),
        part(metadata, "annotations").get(NOTEBOOK_ANNOTATION, ""),
    )


def objective_of(found: dict[str, Any]) -> Objective:
    """Of an Experiment or a Trial."""
    stated = part(found, "spec", "objective")
    strategies: dict[str, Any] = {
        n: each.get("value") for n, each in _named(stated, "metricStrategies").items()
    }
    return Objective(
        str(stated.get("objectiveMetricName") or ""),
        stated.get("type") == "maximize",
        number(stated.get("goal")),
        tuple(map(str, _list(stated, "additionalMetricNames"))),
        {name: strategy for name, strategy in strategies.items() if strategy in ("min", "max", "latest")},
    )


def sweep_of(experiment: dict[str, Any], trials: Iterable[dict[str, Any]]) -> SweepRecord:
    """With no trial named as the best."""
    summary, stated, values = summary_of(experiment), part(experiment, "spec"), _values(experiment)
    lists, algorithm = part(values, "lists"), part(stated, "algorithm")
    spec = SweepSpec(
        tuple(
            _dimension(name, each, part(lists, name)) for name, each in _named(stated, "parameters").items()
        ),
        objective_of(experiment),
        str(algorithm.get("algorithmName") or ""),
        {name: str(each.get("value")) for name, each in _named(algorithm, "algorithmSettings").items()},
        summary.max_trials or 0,
        int(number(stated.get("parallelTrialCount")) or 3),
        int(number(stated.get("maxFailedTrialCount")) or 0),
        _stopping(part(stated, "earlyStopping")),
    )
    sweep = SweepRecord(summary.name, summary.notebook, "katib", summary.created, spec, summary.status)
    sweep.reason, sweep.seconds = summary.reason, _seconds(experiment)
    sweep.fixed = {name: _literal(source) for name, source in part(values, "fixed").items()}
    sweep.trials = sorted((_trial(each, spec, lists) for each in trials), key=lambda t: (t.started, t.name))
    return sweep


def _stopping(stated: dict[str, Any]) -> MedianStop | None:
    if stated.get("algorithmName") != "medianstop":
        return None
    given = {name: number(each.get("value")) for name, each in _named(stated, "algorithmSettings").items()}
    usual = MedianStop()
    return MedianStop(
        int(given.get("min_trials_required") or usual.min_trials),
        int(given.get("start_step") or usual.start_step),
    )


def _values(experiment: dict[str, Any]) -> dict[str, Any]:
    try:
        return part(json.loads(part(experiment, "metadata", "annotations")[VALUES_ANNOTATION]))
    except (KeyError, ValueError):
        return {}


def _literal(source: Any) -> Any:
    try:
        return ast.literal_eval(source)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return source


def _value(text: Any, kind: str, sources: dict[str, Any]) -> Any:
    if str(text) in sources:
        return _literal(sources[str(text)])
    if kind == "categorical" or (value := number(text)) is None:
        return text
    return int(value) if kind != "double" and value.is_integer() else value


def _dimension(name: str, stated: dict[str, Any], sources: dict[str, Any]) -> Dimension:
    space = part(stated, "feasibleSpace")
    kind: Any = stated.get("parameterType")
    if kind in ("int", "double"):
        low, high, step = (number(space.get(key)) for key in ("min", "max", "step"))
        return Dimension(
            name, kind, low or 0, high or 0, step, str(space.get("distribution")).startswith("log")
        )
    kind = "discrete" if kind == "discrete" else "categorical"
    return Dimension(name, kind, values=tuple(_value(text, kind, sources) for text in _list(space, "list")))


def _trial(found: dict[str, Any], spec: SweepSpec, lists: dict[str, Any]) -> Trial:
    metadata, (condition, message) = found["metadata"], _condition(found)
    kinds = {dimension.name: dimension.kind for dimension in spec.dimensions}
    parameters = {
        name: _value(each.get("value"), kinds.get(name, "categorical"), part(lists, name))
        for name, each in _named(part(found, "spec"), "parameterAssignments").items()
    }
    trial = Trial(
        metadata["name"], condition if condition in get_args(TrialStatus) else "Created", parameters
    )
    trial.kfp_run = part(metadata, "annotations").get(RUN_ANNOTATION)
    trial.started, trial.seconds = metadata["creationTimestamp"], _seconds(found)
    if trial.status in ("Succeeded", "EarlyStopped"):
        observed = _named(part(found, "status", "observation"), "metrics")
        for name in (spec.objective.metric, *spec.objective.additional):
            trial.metrics[name] = number(part(observed, name).get(spec.objective.strategy_of(name)))
    trial.reason = "" if trial.status in ("Created", "Running", "Succeeded") else message
    if trial.status == "Failed" and is_stopped(found):
        trial.status, trial.reason = "Killed", "The experiment was stopped before this trial's run."
    return trial
