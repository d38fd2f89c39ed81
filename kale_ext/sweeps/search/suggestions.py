"""Feeds a sweep's results to its search algorithm, and asks it for the next trial."""

from typing import Any

from kale_ext.model.sweep import Dimension, SweepSpec, Trial
from kale_ext.sweeps.search.algorithms import search_for
from kale_ext.sweeps.search.samplers import ADAPTIVE, seed_of
from kale_ext.sweeps.search.space import Candidate
from kale_ext.sweeps.tables import pick
from kale_ext.util.json_codec import encode

UNFINISHED = ("Created", "Running", "Killed")


class Suggestions:
    """The parameter values for a sweep's trials, one trial at a time."""

    def __init__(self, spec: SweepSpec, trials: list[Trial]) -> None:
        """`trials` is the sweep's own list, which grows."""
        self._spec = spec
        self._trials = trials
        self._search = search_for(spec)
        self._told: set[int] = set()
        self._asked = 0
        self._is_reproducible = spec.algorithm in ADAPTIVE and seed_of(spec) is not None
        """If so, what the search is told before each point must not depend on which trial ends first."""
        self.is_exhausted = False

    def catch_up(self) -> None:
        """Take the search through the trials of a sweep that was interrupted."""
        for trial in self._trials:
            self._ask(self._point_of(trial))

    def next(self) -> dict[str, object] | None:
        """The next trial's values. None if there is no further trial, or none until a running one ends."""
        trials, spec = self._trials, self._spec
        must_know = trials[: max(len(trials) - spec.parallel + 1, 0)] if self._is_reproducible else ()
        if len(trials) >= spec.max_trials or any(trial.status in UNFINISHED for trial in must_know):
            return None
        point = self._ask(None)
        self.is_exhausted = point is None
        return None if point is None else self._named(point)

    def values_of(self, trial: Trial) -> dict[str, object]:
        """A trial's values as the search has them: a number that the notebook takes as text is a number."""
        return self._named(self._point_of(trial))

    def _named(self, point: Candidate) -> dict[str, object]:
        return {each.name: value for each, value in zip(self._spec.dimensions, point, strict=True)}

    def _point_of(self, trial: Trial) -> Candidate:
        return tuple(_value_in(each, trial.parameters[each.name]) for each in self._spec.dimensions)

    def _ask(self, earlier: Candidate | None) -> Candidate | None:
        known = self._asked - self._spec.parallel + 1 if self._is_reproducible else self._asked
        for number, trial in enumerate(self._trials[: max(known, 0)]):
            if number not in self._told and trial.status not in UNFINISHED:
                self._told.add(number)
                self._search.tell(number, self._feedback(trial, self._trials[:number]))
        point = self._search.ask(earlier)
        if point is not None:
            self._asked += 1
        return point

    def _feedback(self, trial: Trial, earlier: list[Trial]) -> float | None:
        """What the search learns of a trial. One that was stopped before its final value ranks last."""
        objective = self._spec.objective
        if trial.status != "EarlyStopped" or trial.score(objective) is not None:
            return trial.score(objective)
        return pick((each.score(objective) for each in earlier), "min" if objective.maximize else "max")


def _value_in(dimension: Dimension, recorded: Any) -> Any:
    """The dimension's value that a trial's record has as `recorded`."""
    if dimension.values:
        return next(value for value in dimension.values if encode(value) == encode(recorded))
    return int(recorded) if dimension.kind == "int" else float(recorded)
