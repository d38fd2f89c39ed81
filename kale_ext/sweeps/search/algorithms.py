"""The algorithms that choose the next point to try: a grid, or an Optuna study. No point is given twice."""

import math
from collections.abc import Sequence
from itertools import count
from random import Random
from typing import TYPE_CHECKING, Any, Protocol

from kale_ext.model.errors import UsageError
from kale_ext.model.sweep import Dimension, SweepSpec
from kale_ext.sweeps.search import space
from kale_ext.sweeps.search.samplers import ADAPTIVE, sampler_for, seed_of
from kale_ext.sweeps.search.space import Candidate

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution
    from optuna.trial import Trial

_MAX_DRAWS = 200


class Search(Protocol):
    """A search algorithm, with Optuna's ask-and-tell interface."""

    def ask(self, earlier: Candidate | None = None) -> Candidate | None:
        """The next point; None if none is left. `earlier` is what this call gave before an interruption."""

    def tell(self, number: int, value: float | None) -> None:
        """Report the result of a point, counted from 0. The value is None if it has none."""


def search_for(spec: SweepSpec) -> Search:
    return _Grid(spec.dimensions) if spec.algorithm == "grid" else _Study(spec)


class _Grid:
    """Grid search. Optuna's own repeats points, and raises an error at its end."""

    def __init__(self, dimensions: Sequence[Dimension]) -> None:
        for dimension in dimensions:
            if space.count_of(dimension) == math.inf:
                raise UsageError(
                    f"A grid needs a 'step' for '{dimension.name}'. Give one, or list its values."
                )
        self._dimensions, self._numbers = dimensions, count()

    def ask(self, earlier: Candidate | None = None) -> Candidate | None:
        number = next(self._numbers)
        return space.point_at(self._dimensions, number) if number < space.size_of(self._dimensions) else None

    def tell(self, number: int, value: float | None) -> None:
        """A grid does not depend on results."""


class _Study:
    """A search by one of Optuna's samplers."""

    def __init__(self, spec: SweepSpec) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._dimensions, self._seed = spec.dimensions, seed_of(spec)
        self._distributions = {each.name: _distribution(each) for each in spec.dimensions}
        directions = optuna.study.StudyDirection
        direction = directions.MAXIMIZE if spec.objective.maximize else directions.MINIMIZE
        self._study = optuna.create_study(sampler=sampler_for(spec, self._seed), direction=direction)
        self._failed = optuna.trial.TrialState.FAIL
        self._random = Random(self._seed)
        self._asked: list[Trial] = []
        self._given: set[str] = set()
        # An adaptive sampler repeats its best point, and may take a second each time, so it is asked less.
        self._max_repeats = 3 if spec.algorithm in ADAPTIVE else 20

    def ask(self, earlier: Candidate | None = None) -> Candidate | None:
        """A resumed search with a seed repeats its earlier suggestions, and so goes on as it would have."""
        found = self._suggest() if earlier is None or self._seed is not None else None
        if earlier is not None and (found is None or repr(found[1]) != repr(earlier)):
            if found:
                self._study.tell(found[0], state=self._failed)
            found = self._force(earlier)
        if found is None:
            return None
        self._asked.append(found[0])
        self._given.add(repr(found[1]))
        return found[1]

    def _suggest(self) -> "tuple[Trial, Candidate] | None":
        """A new point from the sampler; if that only repeats itself, a random one or the next in order."""
        if len(self._given) >= space.size_of(self._dimensions):
            return None
        for _ in range(self._max_repeats):
            trial = self._study.ask(self._distributions)
            point = tuple(_value(each, trial.params[each.name]) for each in self._dimensions)
            if repr(point) not in self._given:
                return trial, point
            self._study.tell(trial, state=self._failed)
        drawn = (space.any_point(self._dimensions, self._random) for _ in range(_MAX_DRAWS))
        is_finite = space.size_of(self._dimensions) < math.inf
        listed = (
            space.point_at(self._dimensions, n) for n in range(len(self._given) + 1 if is_finite else 0)
        )
        fresh = (point for points in (drawn, listed) for point in points if repr(point) not in self._given)
        return next(map(self._force, fresh), None)

    def _force(self, point: Candidate) -> "tuple[Trial, Candidate]":
        """Have the study try this very point."""
        pairs = zip(self._dimensions, point, strict=True)
        self._study.enqueue_trial({each.name: _coordinate(each, value) for each, value in pairs})
        return self._study.ask(self._distributions), point

    def tell(self, number: int, value: float | None) -> None:
        self._study.tell(self._asked[number], value, self._failed if value is None else None)


def _is_indexed(dimension: Dimension) -> bool:
    """Whether Optuna is given the number of a value, so that steps stay exact and any value can be listed."""
    return space.count_of(dimension) < math.inf and not (dimension.log and dimension.low < dimension.high)


def _ranking(dimension: Dimension) -> list[int]:
    """The numbers of a discrete dimension's values, smallest value first."""
    values = dimension.values
    is_ordered = dimension.kind == "discrete" and all(type(value) in (int, float) for value in values)
    return sorted(range(len(values)), key=values.__getitem__) if is_ordered else list(range(len(values)))


def _distribution(dimension: Dimension) -> "BaseDistribution":
    from optuna import distributions

    if dimension.kind == "categorical":
        return distributions.CategoricalDistribution(_ranking(dimension))
    if _is_indexed(dimension):
        return distributions.IntDistribution(0, int(space.count_of(dimension)) - 1)
    return distributions.FloatDistribution(dimension.low, dimension.high, log=dimension.log)


def _value(dimension: Dimension, coordinate: Any) -> Any:
    if _is_indexed(dimension):
        return space.value_at(dimension, _ranking(dimension)[coordinate] if dimension.values else coordinate)
    if dimension.step:
        return space.value_at(dimension, space.nearest_index(dimension, coordinate))
    return float(coordinate)


def _coordinate(dimension: Dimension, value: Any) -> Any:
    if dimension.values:
        return [repr(dimension.values[index]) for index in _ranking(dimension)].index(repr(value))
    return space.nearest_index(dimension, value) if _is_indexed(dimension) else value
