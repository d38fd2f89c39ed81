"""The notebook's parameters as a pipeline's inputs: their types in Kubeflow, and which tasks get each."""

import ast
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from kale_ext.analysis.parameter_types import LIST_TYPES, LITERAL_TYPES
from kale_ext.analysis.parameters import unmarked_secrets
from kale_ext.kubeflow.compiler.literals import protect, survives
from kale_ext.kubeflow.compiler.secret_parameters import may_be_secret, secret_defaults
from kale_ext.kubeflow.names import input_names
from kale_ext.model.plan import Parameter, Part, Plan
from kale_ext.model.pod import MAX_EXACT_INT, PodParameter

_WORD = re.compile(r"\w+")
_COMPUTED = "(computed by the notebook)"
"""The default of an input whose value each run evaluates, in its pod."""


class PipelineInputs:
    """A pipeline's inputs, one for each of the notebook's parameters.

    A value that Kubeflow's own types would alter is sent as the text of a Python literal.
    """

    def __init__(self, plan: Plan, overrides: Mapping[str, str]) -> None:
        """`overrides` are the literals that a run will give, if those are known. The types must fit them."""
        literals = {
            replayable.binds[0]: replayable.code for replayable in plan.replayables if replayable.is_parameter
        }
        self.names = input_names((parameter.name for parameter in plan.parameters), unmarked_secrets(plan))
        """By parameter, the name of its input."""
        self.all = {
            p.name: _pod_parameter(p, literals[p.name], overrides.get(p.name)) for p in plan.parameters
        }
        """By parameter, how it is sent."""
        for name in secret_defaults(plan):
            self.all[name] = replace(self.all[name], default=None, required=True, may_be_secret=True)
        self.arguments = {
            self.names[name]: _argument(self.all[name], literal) for name, literal in overrides.items()
        }
        """By input, what to send for the `overrides`."""
        self._read_by_all: set[str] = set()
        """The names read by the statements that every process replays."""
        self._references: dict[str, set[str]] = {}
        """By name that a replayable statement binds, the names that the statement may read."""
        for replayable in plan.replayables:
            if replayable.always_replay:
                self._read_by_all.update(replayable.uses)
            if not replayable.is_parameter:
                words = {*replayable.uses, *_WORD.findall(replayable.span.source)}
                for name in replayable.binds:
                    self._references.setdefault(name, set()).update(words)

    def annotation(self, name: str) -> str:
        """The type of a parameter's input in the script."""
        return "str" if self.all[name].as_text else self.all[name].type

    def needed_by(self, parts: Iterable[Part], upstream: Iterable[str] = ()) -> list[str]:
        """The parameters that the parts may read. A change to any other must leave their task cached.

        `upstream` are those of the tasks before. Their values may lead to them, and artifacts hold no secret.
        """
        found = {*self._read_by_all, *(name for name in upstream if self.all[name].may_be_secret)}
        for part in parts:
            if part.reads_all:
                return list(self.all)
            found.update(part.reads, *(_WORD.findall(span.source) for span in part.code_spans))
        pending = list(found)
        while pending:
            new = self._references.get(pending.pop(), set()) - found
            found |= new
            pending += new
        return [name for name in self.all if name in found]


def _pod_parameter(parameter: Parameter, default: str, override: str | None) -> PodParameter:
    literals = [default] if override is None else [default, override]
    if parameter.type not in LITERAL_TYPES:  # The notebook's own statement converts the text.
        parameter = replace(parameter, type="list" if parameter.type in LIST_TYPES else "str")
    if parameter.computed:
        default = _COMPUTED
    is_always_a_value = not (parameter.optional or parameter.computed)
    if is_always_a_value and all(_is_native(parameter.type, literal) for literal in literals):
        value = float(parameter.default) if parameter.type == "float" else parameter.default
        sent = PodParameter(parameter.name, parameter.type, value)
    else:
        sent = PodParameter(
            parameter.name, parameter.type, protect(default), as_text=True, optional=parameter.optional
        )
    return replace(sent, may_be_secret=may_be_secret(parameter))


def _is_native(kind: str, literal: str) -> bool:
    """Whether Kubeflow's own type delivers the value unchanged.

    Its lists and dicts turn their ints into floats, and it has no None, NaN or infinity.
    """
    if kind not in ("bool", "int", "float", "str") or literal in ("nan", "-0.0"):
        return False
    value = ast.literal_eval(literal)
    if isinstance(value, str):
        return survives(value)
    return math.isfinite(value) if isinstance(value, float) else abs(value) <= MAX_EXACT_INT


def _argument(parameter: PodParameter, literal: str) -> Any:
    return protect(literal) if parameter.as_text else ast.literal_eval(literal)
