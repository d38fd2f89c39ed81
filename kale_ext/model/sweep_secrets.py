"""Keeps secret parameters out of a sweep's record.

A secret among a list of swept values goes by a *label*, such as "[secret] 2" for the list's second value. The
search and the record have only labels, and a trial's run is given the values.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kale_ext.masking.names import HIDDEN, is_secret_parameter, masked_parameters
from kale_ext.model.sweep import Dimension, SweepRecord, SweepSpec


def label_at(index: int) -> str:
    return f"{HIDDEN} {index + 1}"


def secrets_by_label(dimension: Dimension) -> dict[str, Any]:
    values = enumerate(dimension.values)
    return {label_at(index): value for index, value in values if is_secret_parameter(dimension.name, value)}


def labelled(dimension: Dimension) -> Dimension:
    """The dimension with a label in place of each secret."""
    secrets = secrets_by_label(dimension)
    values = (label_at(n) if label_at(n) in secrets else value for n, value in enumerate(dimension.values))
    return replace(dimension, values=tuple(values), kind="categorical") if secrets else dimension


def with_labels(spec: SweepSpec) -> SweepSpec:
    return replace(spec, dimensions=tuple(map(labelled, spec.dimensions)))


def secrets_for(spec: SweepSpec, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """By name, the secrets that the labels among the parameters stand for."""
    return {
        each.name: secret
        for each in spec.dimensions
        for label, secret in secrets_by_label(each).items()
        if parameters.get(each.name) == label
    }


def without_secrets(record: SweepRecord) -> SweepRecord:
    """Mask a record that another program, or an earlier release, has written."""
    for dimension in filter(secrets_by_label, record.spec.dimensions):
        for trial in (trial for trial in record.trials if dimension.name in trial.parameters):
            trial.parameters[dimension.name] = _label_for(dimension, trial.parameters[dimension.name])
    record.spec, record.fixed = with_labels(record.spec), masked_parameters(record.fixed)
    return record


def _label_for(dimension: Dimension, value: Any) -> Any:
    if not is_secret_parameter(dimension.name, value):
        return value
    return label_at(dimension.values.index(value)) if value in dimension.values else HIDDEN
