"""The search as a sweep sees it: what it has been told of the trials, and which trial may be next."""

from kale_ext.model.sweep import SweepSpec, Trial
from kale_ext.sweeps.search.algorithms import search_for
from kale_ext.sweeps.search.samplers import ADAPTIVE, seed_of
from kale_ext.sweeps.search.space import Choice
from kale_ext.util.json_codec import encode

UNFINISHED = ("Created", "Running", "Killed")


class Suggestions:
    def __init__(self, spec: SweepSpec, trials: list[Trial]) -> None:
        """`trials` is the sweep's own list, which grows."""
        self._spec, self._trials, self._search = spec, trials, search_for(spec)
        self._told: set[int] = set()
        self._asked = 0
        # What the search knows at each turn must then not depend on which trial happens to end first.
        self._in_step = spec.algorithm in ADAPTIVE and seed_of(spec) is not None
        self.is_exhausted = False

    def catch_up(self) -> None:
        """With the trials of a sweep that was interrupted."""
        for trial in self._trials:
            self._ask(self._point_of(trial))

    def next(self) -> dict[str, object] | None:
        """None if there is no further trial, or none until a running one has ended."""
        trials, spec = self._trials, self._spec
        must_know = trials[: max(len(trials) - spec.parallel + 1, 0)] if self._in_step else ()
        if len(trials) >= spec.max_trials or any(trial.status in UNFINISHED for trial in must_know):
            return None
        point = self._ask(None)
        self.is_exhausted = point is None
        return None if point is None else self._named(point)

    def values_of(self, trial: Trial) -> dict[str, object]:
        """As the search has them: a number that the notebook takes as text is a number here."""
        return self._named(self._point_of(trial))

    def _named(self, point: Choice) -> dict[str, object]:
        return {each.name: value for each, value in zip(self._spec.dimensions, point, strict=True)}

    def _point_of(self, trial: Trial) -> Choice:
        return tuple(
            next(value for value in each.values if encode(value) == encode(given))
            if each.values
            else (int if each.kind == "int" else float)(given)
            for each in self._spec.dimensions
            for given in [trial.parameters[each.name]]
        )

    def _ask(self, earlier: Choice | None) -> Choice | None:
        known = self._asked - self._spec.parallel + 1 if self._in_step else self._asked
        for number, trial in enumerate(self._trials[: max(known, 0)]):
            if number not in self._told and trial.status not in UNFINISHED:
                self._told.add(number)
                self._search.tell(number, trial.metrics.get(self._spec.objective.metric))
        point = self._search.ask(earlier)
        self._asked += point is not None
        return point
