"""Experiments and Trials as the records of a sweep. They need not have been made from a notebook."""

import ast
import json
import math
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, get_args

from kale_ext.katib.experiment import NOTEBOOK_ANNOTATION, VALUES_ANNOTATION
from kale_ext.katib.models import KatibExperiment
from kale_ext.katib.trial_main import NOT_FINITE_ANNOTATION, RUN_ANNOTATION, STOP_ANNOTATION
from kale_ext.model.sweep import (
    Dimension,
    MedianStop,
    Objective,
    Point,
    SweepRecord,
    SweepSpec,
    SweepStatus,
    Trial,
    TrialStatus,
)
from kale_ext.model.sweep_secrets import without_secrets

EXPERIMENT_LABEL = "katib.kubeflow.org/experiment"
_FINAL_STATUSES: dict[str, SweepStatus] = {"Succeeded": "succeeded", "Failed": "failed"}


def mapping_at(holder: Any, *keys: str) -> dict[str, Any]:
    """The dict at a path of keys, or an empty one if anything else is there.

    Katib's definitions let Kubernetes store anything, so no shape is taken for granted.
    """
    for key in keys:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder if isinstance(holder, dict) else {}


def _list_at(holder: dict[str, Any], key: str) -> list[Any]:
    found = holder.get(key)
    return found if isinstance(found, list) else []


def _by_name(holder: dict[str, Any], key: str) -> dict[str, dict[str, Any]]:
    """The entries of the list under `key`, by their "name"."""
    return {str(each["name"]): each for each in _list_at(holder, key) if "name" in mapping_at(each)}


def finite_number(text: Any) -> float | None:
    """`text` as a float, or None if it is not a finite one."""
    try:
        value = float(text)
    except (ValueError, TypeError):
        return None
    return value if math.isfinite(value) else None


def _condition(found: dict[str, Any]) -> tuple[Any, str]:
    """The type and message of the latest condition that holds for an Experiment or a Trial."""
    for condition in reversed(_list_at(mapping_at(found, "status"), "conditions")):
        if mapping_at(condition).get("status") == "True":
            return str(condition.get("type")), str(condition.get("message") or "")
    return "", ""


def _seconds(found: dict[str, Any]) -> float:
    """How long an Experiment or a Trial ran, or has run so far."""
    status = mapping_at(found, "status")
    try:
        ended = datetime.fromisoformat(status.get("completionTime") or datetime.now(UTC).isoformat())
        return (ended - datetime.fromisoformat(status["startTime"])).total_seconds()
    except (KeyError, ValueError, TypeError):
        return 0.0


def is_stopped(found: dict[str, Any]) -> bool:
    """Whether an Experiment was stopped, or a Trial started no run for that reason."""
    return STOP_ANNOTATION in mapping_at(found, "metadata", "annotations")


def summary_of(experiment: dict[str, Any]) -> KatibExperiment:
    metadata = experiment["metadata"]
    condition, reason = _condition(experiment)
    status = _FINAL_STATUSES.get(condition, "running")
    if is_stopped(experiment):
        if status == "running":
            reason = "It is being stopped."
        else:
            status = "cancelled"
            reason = "It was stopped."
    max_trials = finite_number(mapping_at(experiment, "spec").get("maxTrialCount"))
    return KatibExperiment(
        metadata["name"],
        metadata["namespace"],
        status,
        condition,
        reason,
        metadata["creationTimestamp"],
        int(finite_number(mapping_at(experiment, "status").get("trials")) or 0),
        None if max_trials is None else int(max_trials),
        mapping_at(metadata, "annotations").get(NOTEBOOK_ANNOTATION, ""),
    )


def objective_of(found: dict[str, Any]) -> Objective:
    """The objective of an Experiment or a Trial."""
    stated = mapping_at(found, "spec", "objective")
    strategies: dict[str, Any] = {
        n: each.get("value") for n, each in _by_name(stated, "metricStrategies").items()
    }
    return Objective(
        str(stated.get("objectiveMetricName") or ""),
        stated.get("type") == "maximize",
        finite_number(stated.get("goal")),
        tuple(map(str, _list_at(stated, "additionalMetricNames"))),
        {name: strategy for name, strategy in strategies.items() if strategy in ("min", "max", "latest")},
    )


def sweep_of(experiment: dict[str, Any], trials: Iterable[dict[str, Any]]) -> SweepRecord:
    """The record of an Experiment and its Trials. The caller fills in the best trial."""
    summary = summary_of(experiment)
    stated = mapping_at(experiment, "spec")
    algorithm = mapping_at(stated, "algorithm")
    values = _values(experiment)
    lists = mapping_at(values, "lists")
    parameters = _by_name(stated, "parameters")
    spec = SweepSpec(
        tuple(_dimension(name, each, mapping_at(lists, name)) for name, each in parameters.items()),
        replace(objective_of(experiment), final=tuple(map(str, _list_at(values, "final")))),
        str(algorithm.get("algorithmName") or ""),
        {name: str(each.get("value")) for name, each in _by_name(algorithm, "algorithmSettings").items()},
        summary.max_trials or 0,
        int(finite_number(stated.get("parallelTrialCount")) or 3),
        int(finite_number(stated.get("maxFailedTrialCount")) or 0),
        _stopping(mapping_at(stated, "earlyStopping")),
    )
    sweep = SweepRecord(summary.name, summary.notebook, "katib", summary.created, spec, summary.status)
    sweep.reason = summary.reason
    sweep.seconds = _seconds(experiment)
    sweep.fixed = {name: _literal(source) for name, source in mapping_at(values, "fixed").items()}
    sweep.metric_labels = {name: str(label) for name, label in mapping_at(values, "labels").items()}
    sweep.trials = sorted((_trial(each, spec, lists) for each in trials), key=lambda t: (t.started, t.name))
    return without_secrets(sweep)


def _stopping(stated: dict[str, Any]) -> MedianStop | None:
    if stated.get("algorithmName") != "medianstop":
        return None
    given = {
        name: finite_number(each.get("value")) for name, each in _by_name(stated, "algorithmSettings").items()
    }
    default = MedianStop()
    return MedianStop(
        int(given.get("min_trials_required") or default.min_trials),
        int(given.get("start_step") or default.start_step),
    )


def _values(experiment: dict[str, Any]) -> dict[str, Any]:
    """The content of `VALUES_ANNOTATION`. Empty for an Experiment that was not made from a notebook."""
    try:
        return mapping_at(json.loads(mapping_at(experiment, "metadata", "annotations")[VALUES_ANNOTATION]))
    except (KeyError, ValueError):
        return {}


def _literal(source: Any) -> Any:
    try:
        return ast.literal_eval(source)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return source


def _value(text: Any, kind: str, sources: dict[str, Any]) -> Any:
    """The Python value for Katib's text. `sources` has the literals that a list's labels stand for."""
    if str(text) in sources:
        return _literal(sources[str(text)])
    value = finite_number(text)
    if kind == "categorical" or value is None:
        return text
    return int(value) if kind != "double" and value.is_integer() else value


def _dimension(name: str, stated: dict[str, Any], sources: dict[str, Any]) -> Dimension:
    space = mapping_at(stated, "feasibleSpace")
    kind: Any = stated.get("parameterType")
    if kind in ("int", "double"):
        low, high, step = (finite_number(space.get(key)) for key in ("min", "max", "step"))
        is_log = str(space.get("distribution")).startswith("log")
        return Dimension(name, kind, low or 0, high or 0, step, is_log)
    kind = "discrete" if kind == "discrete" else "categorical"
    return Dimension(
        name, kind, values=tuple(_value(text, kind, sources) for text in _list_at(space, "list"))
    )


def not_finite_points(trial: dict[str, Any]) -> list[Point]:
    """A Trial's points that were NaN or infinite, which Katib's DB does not have."""
    listed = _list_at(_not_finite(trial), "points")
    try:
        return [Point(str(name), None, float(moment), str(flag)) for name, flag, moment in listed]
    except (ValueError, TypeError):
        return []


def _not_finite(trial: dict[str, Any]) -> dict[str, Any]:
    try:
        return mapping_at(json.loads(mapping_at(trial, "metadata", "annotations")[NOT_FINITE_ANNOTATION]))
    except (KeyError, ValueError, TypeError):
        return {}


def _trial(found: dict[str, Any], spec: SweepSpec, lists: dict[str, Any]) -> Trial:
    metadata = found["metadata"]
    condition, message = _condition(found)
    kinds = {dimension.name: dimension.kind for dimension in spec.dimensions}
    parameters = {
        name: _value(each.get("value"), kinds.get(name, "categorical"), mapping_at(lists, name))
        for name, each in _by_name(mapping_at(found, "spec"), "parameterAssignments").items()
    }
    status: TrialStatus = condition if condition in get_args(TrialStatus) else "Created"
    trial = Trial(metadata["name"], status, parameters)
    trial.kfp_run = mapping_at(metadata, "annotations").get(RUN_ANNOTATION)
    trial.started = metadata["creationTimestamp"]
    trial.seconds = _seconds(found)
    trial.metric_flags = {name: str(flag) for name, flag in mapping_at(_not_finite(found), "ended").items()}
    if trial.status in ("Succeeded", "EarlyStopped"):
        observed = _by_name(mapping_at(found, "status", "observation"), "metrics")
        for name in (spec.objective.metric, *spec.objective.additional):
            trial.metrics[name] = finite_number(
                mapping_at(observed, name).get(spec.objective.strategy_of(name))
            )
    trial.reason = "" if trial.status in ("Created", "Running", "Succeeded") else message
    if trial.status == "Failed" and is_stopped(found):
        trial.status = "Killed"
        trial.reason = "The experiment was stopped before this trial's run."
    return trial
