"""Reads the notebook's search in the form that Katib takes, and finds every problem in it at once."""

import copy
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from kale_ext.analysis.parameters import check_overrides
from kale_ext.katib import validation
from kale_ext.katib.experiment import KatibSearch, values_by_label
from kale_ext.katib.search_space import MAX_LIST_LENGTH, adapted_spaces, space_problems
from kale_ext.katib.secret_arguments import SecretArguments
from kale_ext.kubeflow.client.arguments import arguments_for
from kale_ext.kubeflow.compiler.secret_parameters import secret_defaults
from kale_ext.masking.names import is_secret_parameter
from kale_ext.model.errors import UsageError
from kale_ext.model.metric_labels import metric_labels
from kale_ext.model.sweep import Dimension, SweepSpec
from kale_ext.model.sweep_secrets import labelled
from kale_ext.runs.planned_notebook import PlannedNotebook
from kale_ext.sweeps.metrics import folded
from kale_ext.sweeps.prepare import check_not_swept, may_have_effects, spec_of, swept_value
from kale_ext.sweeps.search.space import count_of, value_at
from kale_ext.sweeps.spec import SweepSpecError, read_spec

# A local sweep lacks these, so each is read as the one with the same bounds.
_KATIB_ONLY_DISTRIBUTIONS = {"normal": ("normal", "uniform"), "lognormal": ("logNormal", "logUniform")}
# `read_spec` stops at the first problem. So each section is read on its own, as part of this search.
_VALID_SEARCH: dict[str, Any] = {
    "parameters": [{"name": "x", "parameterType": "categorical", "feasibleSpace": {"list": ["x"]}}],
    "objective": {"type": "minimize", "objectiveMetricName": "x"},
}
_ONE_AT_A_TIME = (
    "Trials run one at a time, as the notebook may change a database or a shared file, and Katib cannot keep "
    "them apart. If each trial keeps to its own data, set 'parallelTrialCount'."
)
_SECTIONS = (
    "objective",
    "algorithm",
    "earlyStopping",
    "maxTrialCount",
    "parallelTrialCount",
    "maxFailedTrialCount",
)


def _points_of_ranges(spec: SweepSpec) -> dict[str, tuple[Any, ...]]:
    """By parameter, the values of its range that a local sweep would try, if they are few enough to list."""
    return {
        each.name: tuple(value_at(each, index) for index in range(int(count)))
        for each in spec.dimensions
        if not each.values and (count := count_of(each)) <= MAX_LIST_LENGTH
    }


class SearchReader:
    """Reads one notebook's search. It collects `problems` and `notices` in place of raising."""

    def __init__(self, pipeline: PlannedNotebook) -> None:
        self._pipeline = pipeline
        self._plan = pipeline.plan
        self._conversions: dict[str, dict[str, Any]] = {}
        self._distributions: dict[str, str] = {}
        self._arguments: dict[str, Any] = {}
        self._secrets = SecretArguments()
        self.problems: list[str] = []
        self.notices: list[str] = []

    def read(self, parameters: Mapping[str, Any], seed: int | None) -> KatibSearch:
        """The search, with `parameters` fixed for all trials. It is of no use if there are `problems`."""
        metadata = self._pipeline.settings.katib_metadata or {}
        listed = metadata.get("parameters")
        if not listed or not isinstance(listed, list):
            read_spec(metadata)  # It raises and says what is wrong. Nothing else can be judged.
        valid = [found for stated in metadata["parameters"] if (found := self._read_parameter(stated))]
        is_complete = len(valid) == len(metadata["parameters"])
        spec = self._read_spec(metadata, valid)
        if seed is not None:
            spec = replace(spec, settings=spec.settings | {"random_state": str(seed)})
        takes_turns = (
            spec.parallel > 1 and not metadata.get("parallelTrialCount") and may_have_effects(self._pipeline)
        )
        if takes_turns:
            spec = replace(spec, parallel=1)
        spec, space_notices = adapted_spaces(spec, self._distributions, _points_of_ranges(spec))
        spec, spec_notices = validation.adapted_spec(spec)
        self.notices = spec_notices + space_notices + ([_ONE_AT_A_TIME] if takes_turns else [])
        fixed = self._read_fixed(parameters)
        policy = str(metadata.get("resumePolicy") or "")
        self.problems += validation.search_problems(spec, is_complete)
        self.problems += space_problems(spec, self._distributions)
        self.problems += validation.policy_problems(policy)
        metrics = {folded(name): name for name in (*spec.objective.additional, spec.objective.metric)}
        return KatibSearch(
            spec,
            self._conversions,
            metrics,
            fixed,
            self._distributions,
            policy,
            self._arguments,
            self._secrets,
            metric_labels(self._plan.metrics),
        )

    @contextmanager
    def _collecting_problems(self) -> Iterator[None]:
        """Add a UsageError in the block to `problems`, and go on after the block."""
        try:
            yield
        except UsageError as error:
            problem = error.problem if isinstance(error, SweepSpecError) else str(error)
            self.problems.append(problem.rstrip("."))

    def _typed(self, name: str, value: Any) -> Any:
        return swept_value(self._plan, name, value)

    def _read_parameter(self, stated: Any) -> Any:
        """An entry of 'parameters' as a local sweep would state it, or None if it has a problem."""
        space = stated.get("feasibleSpace") if isinstance(stated, dict) else None
        if isinstance(space, dict):
            given = re.sub(r"[_ -]", "", str(space.get("distribution")).lower())
            if given in _KATIB_ONLY_DISTRIBUTIONS:
                in_katib, local = _KATIB_ONLY_DISTRIBUTIONS[given]
                self._distributions[str(stated.get("name"))] = in_katib
                stated = stated | {"feasibleSpace": space | {"distribution": local}}
        with self._collecting_problems():
            (dimension,) = read_spec(_VALID_SEARCH | {"parameters": [stated]}, self._typed).dimensions
            if dimension.name in self._conversions:
                raise SweepSpecError(f"the parameter '{dimension.name}' is listed twice")
            self._conversions[dimension.name] = self._conversion(dimension)
            return stated
        return None

    def _conversion(self, dimension: Dimension) -> dict[str, Any]:
        """How `trial_main.argument` makes a run's argument of the text that Katib gives for a parameter.

        Raises UsageError if Kubeflow would alter a listed value, or either end of a range.
        """
        name = dimension.name
        if dimension.values:
            values = dict(zip(values_by_label(labelled(dimension)), dimension.values, strict=True))
        else:
            values = {"low": self._typed(name, dimension.low), "high": self._typed(name, dimension.high)}
        sent = {}
        for number, (label, value) in enumerate(values.items(), 1):
            input_name, sent[label] = self._argument(name, value, f".{number}")
        if dimension.values:
            return {"input": input_name, "choices": sent}
        whole = dimension.kind == "int" or type(values["low"]) is int
        return {"input": input_name, "whole": whole, "as_text": isinstance(sent["low"], str)}

    def _argument(self, name: str, value: Any, suffix: str = "") -> tuple[str, Any]:
        """A parameter's input, and what is sent for the value. `suffix` tells swept secrets apart.

        Raises UsageError if Kubeflow would alter the value.
        """
        parameter = next(each for each in self._plan.parameters if each.name == name)
        is_secret = is_secret_parameter(parameter.secret_variable or name, value)
        [(input_name, argument)] = arguments_for(self._plan, {name: value}).items()
        return input_name, self._secrets.add(input_name + suffix, argument) if is_secret else argument

    def _read_spec(self, metadata: Mapping[str, Any], parameters: list[Any]) -> SweepSpec:
        """The search with these valid `parameters`, and a placeholder for each section with a problem."""
        usable = dict(_VALID_SEARCH)
        for key in _SECTIONS:
            with self._collecting_problems():
                read_spec(_VALID_SEARCH | {key: metadata.get(key)})
                usable[key] = metadata.get(key)
        if not parameters:
            return read_spec(usable)
        usable["parameters"] = parameters
        if usable["objective"] is not _VALID_SEARCH["objective"]:
            # `spec_of` also checks that the notebook has the objective's metrics.
            probe = copy.copy(self._pipeline)
            probe.settings = replace(probe.settings, katib_metadata=usable)
            with self._collecting_problems():
                return spec_of(probe)
        with self._collecting_problems():
            return read_spec(usable, self._typed)
        return read_spec(_VALID_SEARCH)

    def _read_fixed(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """The values for all trials that have no problem, in their parameters' types."""
        fixed: dict[str, Any] = {}
        for name, value in parameters.items():
            with self._collecting_problems():
                check_not_swept(name, self._conversions)
                checked = check_overrides(self._plan, {name: value})
                self._arguments.update([self._argument(name, checked[name])])
                fixed |= checked
        for name, value in secret_defaults(self._plan).items():  # The package lacks these.
            if name not in parameters and name not in self._conversions:
                with self._collecting_problems():
                    self._arguments.update([self._argument(name, value)])
        return fixed
