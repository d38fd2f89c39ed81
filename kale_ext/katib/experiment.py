"""Writes the manifest of an Experiment for a search."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kale_ext.katib.secret_arguments import SecretArguments
from kale_ext.katib.trial_job import METRIC_LINE, TrialPodConfig, trial_template, variable_of
from kale_ext.kubeflow.client.runs import RunSubmission
from kale_ext.masking.names import masked_parameters
from kale_ext.model.sweep import Dimension, Objective, SweepSpec
from kale_ext.model.sweep_secrets import with_labels

NOTEBOOK_ANNOTATION = "kale-ext/notebook"
VALUES_ANNOTATION = "kale-ext/values"
"""Holds the Python values that the labels in the lists stand for, those of the fixed parameters, the
names of the metrics whose final value counts, and what to call the metrics."""

# Katib pastes a value into the Job's JSON as it is, and Kubernetes then expands dollar signs.
_UNSAFE = re.compile(r'["\\$\x00-\x1f\x7f-\x9f\u2028\u2029]')


@dataclass(frozen=True, slots=True)
class KatibSearch:
    """A search that has been adapted to Katib, with what its trials need to know."""

    spec: SweepSpec
    conversions: dict[str, dict[str, Any]]
    """For each swept parameter, how the trial's program makes a run's argument of Katib's text."""
    metrics: dict[str, str]
    """The metrics' declared names, by the form in which they are compared with those that a run gives."""
    fixed: dict[str, Any] = field(default_factory=dict)
    """The values of parameters that hold for all trials."""
    distributions: dict[str, str] = field(default_factory=dict)
    """By parameter, its distribution, if that is one that only Katib has and `spec` cannot state."""
    resume_policy: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    """By input of the package, what is sent for the `fixed` values and the secret defaults."""
    secrets: SecretArguments = field(default_factory=SecretArguments)
    """What `arguments` and `conversions` refer to in place of each secret."""
    metric_labels: dict[str, str] = field(default_factory=dict)


def values_by_label(dimension: Dimension) -> dict[str, Any]:
    """The values of a list, by the texts under which Katib knows them."""
    labels: dict[str, Any] = {}
    for value in dimension.values:
        text = value if isinstance(value, str) and value else repr(value)
        label = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", text)
        while label in labels:
            label += "'"
        labels[label] = value
    return labels


def manifest_of(
    name: str, namespace: str, notebook: str, search: KatibSearch, run: RunSubmission, pod: TrialPodConfig
) -> dict[str, Any]:
    """The Experiment as Kubernetes takes it. Each trial starts `run`, with its own values added."""
    spec = with_labels(search.spec)
    swept = [dimension.name for dimension in spec.dimensions]
    values = {
        "lists": {d.name: _as_source(values_by_label(d)) for d in spec.dimensions if d.values},
        "fixed": _as_source(masked_parameters(search.fixed)),
        "final": spec.objective.final,
        "labels": search.metric_labels,
    }
    trial_config = {
        "name": name,
        "run": _run_request(run),
        "swept": [search.conversions[each] | {"variable": variable_of(n)} for n, each in enumerate(swept)],
        "metrics": search.metrics,
        "objective": spec.objective.metric,
    }
    stated: dict[str, Any] = {
        "objective": _objective(spec.objective),
        "algorithm": _algorithm(spec.algorithm, spec.settings),
        "parameters": [_parameter(d, search.distributions.get(d.name)) for d in spec.dimensions],
        "maxTrialCount": spec.max_trials,
        "parallelTrialCount": spec.parallel,
        "maxFailedTrialCount": spec.max_failed,
        "metricsCollectorSpec": {
            "collector": {"kind": "StdOut"},
            "source": {"filter": {"metricsFormat": [METRIC_LINE]}},
        },
        "trialTemplate": trial_template(trial_config, swept, pod, search.secrets.variables(name)),
    }
    if rule := spec.stopping:
        settings = {"min_trials_required": rule.min_trials, "start_step": rule.start_step}
        stated["earlyStopping"] = _algorithm("medianstop", settings)
    if search.resume_policy:
        stated["resumePolicy"] = search.resume_policy
    annotations = {NOTEBOOK_ANNOTATION: notebook, VALUES_ANNOTATION: json.dumps(values)}
    metadata: dict[str, Any] = {"name": name}
    if namespace:
        metadata["namespace"] = namespace
    metadata["annotations"] = annotations
    return {"apiVersion": "kubeflow.org/v1beta1", "kind": "Experiment", "metadata": metadata, "spec": stated}


def _as_source(values: Mapping[str, Any]) -> dict[str, str]:
    return {key: repr(value) for key, value in values.items()}


def _run_request(run: RunSubmission) -> dict[str, Any]:
    """The body of the request with which a trial starts its run, as yet without the swept values."""
    runtime_config: dict[str, Any] = {"parameters": run.arguments}
    if run.pipeline_root:
        runtime_config["pipeline_root"] = run.pipeline_root
    request = {
        "experiment_id": run.experiment_id,
        "pipeline_version_reference": {"pipeline_id": run.pipeline_id, "pipeline_version_id": run.version_id},
        "runtime_config": runtime_config,
    }
    if run.service_account:
        request["service_account"] = run.service_account
    return request


def _objective(objective: Objective) -> dict[str, Any]:
    stated: dict[str, Any] = {
        "type": "maximize" if objective.maximize else "minimize",
        "objectiveMetricName": objective.metric,
    }
    if objective.goal is not None:
        stated["goal"] = objective.goal
    if objective.additional:
        stated["additionalMetricNames"] = list(objective.additional)
    names = (objective.metric, *objective.additional)
    stated["metricStrategies"] = [{"name": name, "value": objective.strategy_of(name)} for name in names]
    return stated


def _algorithm(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    stated: dict[str, Any] = {"algorithmName": name}
    if settings:
        stated["algorithmSettings"] = [{"name": key, "value": str(value)} for key, value in settings.items()]
    return stated


def _parameter(dimension: Dimension, distribution: str | None) -> dict[str, Any]:
    space: dict[str, Any] = {"list": list(values_by_label(dimension))}
    if not dimension.values:
        bounds = {"min": dimension.low, "max": dimension.high, "step": dimension.step}
        space = {key: repr(number) for key, number in bounds.items() if number is not None}
        if distribution or dimension.log:
            space["distribution"] = distribution or "logUniform"
    return {"name": dimension.name, "parameterType": dimension.kind, "feasibleSpace": space}
