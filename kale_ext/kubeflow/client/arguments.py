"""A run's parameter values, in the form that the compiled package takes."""

import re
from collections.abc import Mapping
from typing import Any

from kale_ext.analysis.parameters import literal
from kale_ext.kubeflow.compiler.parameters import PipelineInputs
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Plan

_PLACEHOLDER = re.compile(r"\{\{|\$[($]")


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
        # A line break or "python3" troubles only a default, or the SDK's local runner.
        if not isinstance(value, str) or _PLACEHOLDER.search(value):
            raise UsageError(
                f"Kubeflow would not deliver {literals[name]} unchanged as the {compiled.all[name].type} "
                f"'{name}'. Make that value its default in the notebook: it then travels as text."
            )
        arguments[compiled.names[name]] = value
    return arguments
