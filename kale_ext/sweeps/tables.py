"""The trial table, a trial's series and its points, which are the same for a sweep here and one in Katib."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from kale_ext.model.sweep import Objective, Point, Strategy, SweepRecord, Table, Trial

MEASURED = ("Succeeded", "EarlyStopped")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|-inf", re.ASCII)
_FORMULA = re.compile(r"\s*[=+@\-\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")


def pick(values: Iterable[float | None], strategy: Strategy) -> float | None:
    """The smallest, largest or latest of the values, which are in the order in which they were observed."""
    observed = list(values)
    if strategy == "latest":
        return observed[-1] if observed else None
    numbers = [value for value in observed if value is not None]
    return max(numbers, default=None) if strategy == "max" else min(numbers, default=None)


def best_of(trials: Iterable[Trial], objective: Objective) -> str | None:
    """The name of the trial with the best objective value. Of equals, the first wins."""
    sign = -1 if objective.maximize else 1
    scored = [
        (sign * value, number, trial.name)
        for number, trial in enumerate(trials)
        if (value := trial.score(objective)) is not None and math.isfinite(value)
    ]
    return min(scored)[2] if scored else None


def trial_table(sweep: SweepRecord, for_people: bool = False) -> Table:
    """A row for each trial, with the columns that Katib's own table has.

    `for_people` gives the metrics their labels, and says "nan" or "inf" where that is why a cell is empty.
    """
    objective, parameters = sweep.spec.objective, [dimension.name for dimension in sweep.spec.dimensions]
    metrics = [objective.metric, *objective.additional]
    has_runs = any(trial.kfp_run for trial in sweep.trials)

    def cell(trial: Trial, metric: str) -> float | str | None:
        value = trial.metrics.get(metric) if trial.status in MEASURED else None
        return trial.metric_flags.get(metric) if value is None and for_people else value

    rows = [
        [
            trial.status,
            trial.name,
            *(cell(trial, name) for name in metrics),
            *map(trial.parameters.get, parameters),
            *([trial.kfp_run] if has_runs else []),
        ]
        for trial in sweep.trials
    ]
    titles = [sweep.metric_labels.get(name, name) for name in metrics] if for_people else metrics
    return Table(["Status", "trialName", *titles, *parameters, *(["KFP Run"] if has_runs else [])], rows)


def series(points: Iterable[Point], objective: Objective) -> Table:
    """A row for each metric and second, in the order of time."""
    seconds: dict[tuple[int, str], list[float | None]] = {}
    for point in sorted(points, key=lambda point: point.time):
        seconds.setdefault((math.floor(point.time), point.name), []).append(point.value)
    rows: list[list[Any]] = []
    for (second, name), values in seconds.items():
        strategy = objective.strategy_of(name)
        best = pick(values, ("max" if objective.maximize else "min") if strategy == "latest" else strategy)
        rows.append([name, f"{datetime.fromtimestamp(second, UTC):%Y-%m-%dT%H:%M:%SZ}", best])
    return Table(["metricName", "time", "value"], rows)


def points_table(by_trial: Mapping[str, Iterable[Point]]) -> Table:
    """A row for each point, in the order in which they were logged. Each metric's index counts from 0."""
    rows: list[list[Any]] = []
    for trial, points in by_trial.items():
        counts: Counter[str] = Counter()
        for point in points:
            moment = f"{datetime.fromtimestamp(point.time, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
            rows.append([trial, point.name, counts[point.name], moment, point.outcome])
            counts[point.name] += 1
    return Table(["trialName", "metricName", "index", "time", "value"], rows)


def with_metric_labels(table: Table, labels: Mapping[str, str]) -> Table:
    """A series or a table of points, with the metrics' labels in place of their names."""
    at = table.columns.index("metricName")
    rows = [[*row[:at], labels.get(row[at], row[at]), *row[at + 1 :]] for row in table.rows]
    return Table(table.columns, rows)


def csv_of(table: Table) -> str:
    text = io.StringIO()
    rows: list[Sequence[Any]] = [table.columns, *table.rows]
    csv.writer(text).writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> str:
    """A value as CSV text. What a spreadsheet would run as a formula gets a leading apostrophe."""
    text = "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
