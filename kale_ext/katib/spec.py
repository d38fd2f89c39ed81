"""The notebook's search as Katib takes it, with every problem found at once."""

import copy
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from kale_ext.analysis.parameters import check_overrides, literal
from kale_ext.katib import validation
from kale_ext.katib.experiment import KatibSearch, labelled
from kale_ext.katib.search_space import LONGEST_LIST, fitted_spaces, space_problems
from kale_ext.kubeflow.client.arguments import arguments_for
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Plan
from kale_ext.model.sweep import Dimension, SweepSpec
from kale_ext.runs.planned_notebook import PlannedNotebook
from kale_ext.sweeps.metrics import folded
from kale_ext.sweeps.prepare import check_not_swept, spec_of, typed
from kale_ext.sweeps.search.space import count_of, value_at
from kale_ext.sweeps.spec import read_spec

# A local sweep lacks these, so each is read as the one with the same bounds.
_DISTRIBUTIONS = {"normal": ("normal", "uniform"), "lognormal": ("logNormal", "logUniform")}
# The reader stops at the first fault. Beside these, each part of a search is read on its own.
_SOUND: dict[str, Any] = {
    "parameters": [{"name": "x", "parameterType": "categorical", "feasibleSpace": {"list": ["x"]}}],
    "objective": {"type": "minimize", "objectiveMetricName": "x"},
}
_PARTS = (
    "objective",
    "algorithm",
    "earlyStopping",
    "maxTrialCount",
    "parallelTrialCount",
    "maxFailedTrialCount",
)


def run_arguments(plan: Plan, values: Mapping[str, Any]) -> dict[str, Any]:
    return arguments_for(plan, values, {name: literal(value) for name, value in values.items()})


def _points_of_ranges(spec: SweepSpec) -> dict[str, tuple[Any, ...]]:
    """Those that a local sweep would try, where they are few enough to list."""
    return {
        each.name: tuple(value_at(each, index) for index in range(int(count)))
        for each in spec.dimensions
        if not each.values and (count := count_of(each)) <= LONGEST_LIST
    }


class SearchReader:
    def __init__(self, pipeline: PlannedNotebook) -> None:
        self._pipeline, self._plan = pipeline, pipeline.plan
        self._deliveries: dict[str, dict[str, Any]] = {}
        self._distributions: dict[str, str] = {}
        self.problems: list[str] = []
        self.notices: list[str] = []

    def read(self, parameters: Mapping[str, Any], seed: int | None) -> KatibSearch:
        """The search is of no use if there are `problems`."""
        metadata = self._pipeline.settings.katib_metadata or {}
        if not (listed := metadata.get("parameters")) or not isinstance(listed, list):
            read_spec(metadata)  # It says what is wrong, and nothing else can be judged.
        sound = [found for stated in metadata["parameters"] if (found := self._parameter(stated))]
        spec, is_whole = self._spec(metadata, sound), len(sound) == len(metadata["parameters"])
        if seed is not None:
            spec = replace(spec, settings=spec.settings | {"random_state": str(seed)})
        spec, departures = fitted_spaces(spec, self._distributions, _points_of_ranges(spec))
        spec, changes = validation.fitted(spec)
        self.notices = changes + departures
        policy, fixed = str(metadata.get("resumePolicy") or ""), self._fixed(parameters)
        self.problems += validation.search_problems(spec, is_whole) + space_problems(
            spec, self._distributions
        )
        self.problems += validation.policy_problems(policy)
        metrics = {folded(name): name for name in (*spec.objective.additional, spec.objective.metric)}
        return KatibSearch(spec, self._deliveries, metrics, fixed, self._distributions, policy)

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            self.problems.append(re.sub(r"^The sweep in .*? cannot be used: ", "", str(error)).rstrip("."))

    def _convert(self, name: str, value: Any) -> Any:
        return typed(self._plan, {name: value})[name]

    def _parameter(self, stated: Any) -> Any:
        """As a local sweep would state it, or None if it has a problem."""
        space = stated.get("feasibleSpace") if isinstance(stated, dict) else None
        if isinstance(space, dict):
            given = re.sub(r"[_ -]", "", str(space.get("distribution")).lower())
            if given in _DISTRIBUTIONS:
                self._distributions[str(stated.get("name"))], alike = _DISTRIBUTIONS[given]
                stated = stated | {"feasibleSpace": space | {"distribution": alike}}
        with self._noting():
            (dimension,) = read_spec(_SOUND | {"parameters": [stated]}, self._convert).dimensions
            if dimension.name in self._deliveries:
                raise UsageError(f"the parameter '{dimension.name}' is listed twice")
            self._deliveries[dimension.name] = self._delivery(dimension)
            return stated
        return None

    def _delivery(self, dimension: Dimension) -> dict[str, Any]:
        name = dimension.name
        values = labelled(dimension) or {
            end: self._convert(name, getattr(dimension, end)) for end in ("low", "high")
        }
        sent = {label: run_arguments(self._plan, {name: value}) for label, value in values.items()}
        (target,) = next(iter(sent.values()))
        if dimension.values:
            return {"input": target, "choices": {label: each[target] for label, each in sent.items()}}
        whole = dimension.kind == "int" or type(values["low"]) is int
        return {"input": target, "whole": whole, "as_text": isinstance(sent["low"][target], str)}

    def _spec(self, metadata: Mapping[str, Any], parameters: list[Any]) -> SweepSpec:
        usable = dict(_SOUND)
        for key in _PARTS:
            with self._noting():
                read_spec(_SOUND | {key: metadata.get(key)})
                usable[key] = metadata.get(key)
        if not parameters:
            return read_spec(usable)
        usable["parameters"] = parameters
        if usable["objective"] is not _SOUND["objective"]:
            probe = copy.copy(self._pipeline)
            probe.settings = replace(probe.settings, katib_metadata=usable)
            with self._noting():
                return spec_of(probe)
        with self._noting():
            return read_spec(usable, self._convert)
        return read_spec(_SOUND)

    def _fixed(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        fixed: dict[str, Any] = {}
        for name, value in parameters.items():
            with self._noting():
                check_not_swept(name, self._deliveries)
                run_arguments(self._plan, checked := check_overrides(self._plan, {name: value}))
                fixed |= checked
        return fixed
