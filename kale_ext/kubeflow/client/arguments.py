"""A run's parameter values, in the form that the compiled package takes."""

import re
from collections.abc import Mapping
from typing import Any

from kale_ext.kubeflow.compiler.parameters import Inputs
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Plan

_PLACEHOLDER = re.compile(r"\{\{|\$[($]")


def arguments_for(plan: Plan, values: Mapping[str, Any], literals: Mapping[str, str]) -> dict[str, Any]:
    """`values` have their parameters' types, and `literals` are the same as Python source."""
    compiled, wanted = Inputs(plan, {}), Inputs(plan, literals)
    arguments = dict(wanted.arguments)
    for name, value in values.items():
        if compiled.all[name].as_text == wanted.all[name].as_text:
            continue
        # A line break or "python3" troubles only a default, or the SDK's local runner.
        if not isinstance(value, str) or _PLACEHOLDER.search(value):
            raise UsageError(
                f"Kubeflow would not deliver {literals[name]} unchanged as the {compiled.all[name].type} "
                f"'{name}'. Make that value its default in the notebook: it then travels as text."
            )
        arguments[compiled.names[name]] = value
    return arguments
