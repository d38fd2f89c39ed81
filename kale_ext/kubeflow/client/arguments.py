"""A run's parameter values, in the form that the compiled package takes."""

import json
from collections.abc import Mapping
from typing import Any

from kale_ext.analysis.parameters import literal
from kale_ext.kubeflow.compiler.literals import string_argument
from kale_ext.kubeflow.compiler.parameters import PipelineInputs
from kale_ext.kubeflow.compiler.secret_parameters import is_secret_argument, secret_defaults
from kale_ext.masking.names import HIDDEN, MIN_LENGTH, is_secret_parameter
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Plan


def arguments_for(plan: Plan, values: Mapping[str, Any]) -> dict[str, Any]:
    """By input of the package, what to send for `values`, which have their parameters' types.

    The package's types were chosen for the defaults. Raises UsageError for a value that needs another.
    """
    literals = {name: literal(value) for name, value in values.items()}
    compiled = PipelineInputs(plan, {})
    required = PipelineInputs(plan, literals)
    arguments = dict(required.arguments)
    for name, value in values.items():
        if compiled.all[name].as_text == required.all[name].as_text:
            continue
        if not isinstance(value, str):
            shown = "that value" if is_secret_parameter(name, value) else literals[name]
            raise UsageError(
                f"Kubeflow would not deliver {shown} unchanged as the {compiled.all[name].type} "
                f"'{name}'. Make that value its default in the notebook: it then travels as text."
            )
        arguments[compiled.names[name]] = string_argument(value)
    return arguments


def run_arguments(plan: Plan, values: Mapping[str, Any]) -> dict[str, Any]:
    """All that a run is sent: `values`, and the notebook's secret defaults, which the package lacks."""
    return arguments_for(plan, secret_defaults(plan) | dict(values))


def masked_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A run's arguments as they may be shown, with `HIDDEN` for each that holds a secret."""
    return {name: HIDDEN if is_secret_argument(name, sent) else sent for name, sent in arguments.items()}


def without_secrets(text: str, arguments: Mapping[str, Any]) -> str:
    """A server's message, with `HIDDEN` for each secret argument that it repeats."""
    for name, sent in arguments.items():
        if is_secret_argument(name, sent) and len(str(sent)) >= MIN_LENGTH:
            text = text.replace(str(sent), HIDDEN).replace(json.dumps(str(sent))[1:-1], HIDDEN)
    return text
