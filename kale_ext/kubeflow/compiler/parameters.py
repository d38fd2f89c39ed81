"""How each parameter travels, and which tasks are given it."""

import ast
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from kale_ext.kubeflow.compiler.literals import protect, survives
from kale_ext.kubeflow.names import input_names
from kale_ext.model.plan import Parameter, Part, Plan
from kale_ext.model.pod import LARGEST_EXACT_INT, PodParameter

_WORD = re.compile(r"\w+")


class Inputs:
    def __init__(self, plan: Plan, overrides: Mapping[str, str]) -> None:
        """`overrides` are literals that a run is about to give, if it is known: they must fit too."""
        literals = {
            replayable.binds[0]: replayable.code for replayable in plan.replayables if replayable.is_parameter
        }
        self.names = input_names(parameter.name for parameter in plan.parameters)
        self.all = {p.name: _input(p, literals[p.name], overrides.get(p.name)) for p in plan.parameters}
        self.arguments = {
            self.names[name]: _sent(self.all[name], literal) for name, literal in overrides.items()
        }
        self._everywhere: set[str] = set()
        self._references: dict[str, set[str]] = {}
        for replayable in plan.replayables:
            words = (
                set()
                if replayable.is_parameter
                else {*replayable.uses, *_WORD.findall(replayable.span.source)}
            )
            self._everywhere.update(replayable.uses if replayable.always_replay else ())
            for name in replayable.binds:
                self._references.setdefault(name, set()).update(words)

    def annotation(self, name: str) -> str:
        return "str" if self.all[name].as_text else self.all[name].type

    def needed_by(self, parts: Iterable[Part]) -> list[str]:
        """Those that the parts may read. Any other must not make a cached task run again."""
        found = set(self._everywhere)
        for part in parts:
            if part.reads_all:
                return list(self.all)
            found.update(part.reads, *(_WORD.findall(span.source) for span in part.code_spans))
        pending = list(found)
        while pending:
            fresh = self._references.get(pending.pop(), set()) - found
            found |= fresh
            pending += fresh
        return [name for name in self.all if name in found]


def _input(parameter: Parameter, default: str, override: str | None) -> PodParameter:
    literals = [default] if override is None else [default, override]
    if not parameter.optional and all(_is_native(parameter.type, literal) for literal in literals):
        value = float(parameter.default) if parameter.type == "float" else parameter.default
        return PodParameter(parameter.name, parameter.type, value)
    return PodParameter(
        parameter.name, parameter.type, protect(default), as_text=True, optional=parameter.optional
    )


def _is_native(kind: str, literal: str) -> bool:
    """Kubeflow's lists and dicts turn their ints into floats, and it has no None, NaN or infinity."""
    if kind not in ("bool", "int", "float", "str") or literal in ("nan", "-0.0"):
        return False
    value = ast.literal_eval(literal)
    if isinstance(value, str):
        return survives(value)
    return math.isfinite(value) if isinstance(value, float) else abs(value) <= LARGEST_EXACT_INT


def _sent(parameter: PodParameter, literal: str) -> Any:
    return protect(literal) if parameter.as_text else ast.literal_eval(literal)
