"""A search over parameters: what is asked for, its trials, and their tables."""

from dataclasses import dataclass, field
from typing import Any, Literal

SWEEP_FORMAT = 1

Strategy = Literal["min", "max", "latest"]
TrialStatus = Literal[
    "Created", "Running", "Succeeded", "Failed", "Killed", "MetricsUnavailable", "EarlyStopped"
]
"""A trial's status, by the names of Katib's conditions."""
SweepStatus = Literal["running", "succeeded", "failed", "cancelled"]


@dataclass(frozen=True, slots=True)
class Dimension:
    """A swept parameter, with the range or the list of its values."""

    name: str
    kind: Literal["int", "double", "categorical", "discrete"]
    low: float = 0
    high: float = 0
    step: float | None = None
    log: bool = False
    values: tuple[Any, ...] = ()
    """The values of a categorical or discrete one, in the type of the notebook's parameter."""


@dataclass(frozen=True, slots=True)
class Objective:
    """The metric that a sweep optimises, and the others that it reports."""

    metric: str
    maximize: bool
    goal: float | None = None
    additional: tuple[str, ...] = ()
    strategies: dict[str, Strategy] = field(default_factory=dict)
    """Which of a metric's logged values counts, for the metrics that state it."""
    final: tuple[str, ...] = ()
    """The pipeline metrics that state no strategy. Their value at the trial's end counts."""

    def strategy_of(self, metric: str) -> Strategy:
        """Which value counts. For a metric that is only logged, Katib's default is the best one."""
        if metric in self.final:
            return "latest"
        return self.strategies.get(metric) or ("max" if self.maximize else "min")

    def is_better(self, value: float, other: float) -> bool:
        return value > other if self.maximize else value < other


@dataclass(frozen=True, slots=True)
class MedianStop:
    """The settings of the median stopping rule, which ends a trial that lags behind."""

    min_trials: int = 3
    start_step: int = 4


@dataclass(frozen=True, slots=True)
class SweepSpec:
    """A search, as `katib_metadata` describes it."""

    dimensions: tuple[Dimension, ...]
    objective: Objective
    algorithm: str
    settings: dict[str, str]
    """The algorithm's settings, by Katib's names."""
    max_trials: int
    parallel: int
    max_failed: int
    stopping: MedianStop | None = None


@dataclass(frozen=True, slots=True)
class Point:
    """A metric's value at one time."""

    name: str
    value: float | None
    """None if it was NaN or infinite."""
    time: float
    """Seconds since 1970."""
    flag: str = ""
    """Why `value` is None, such as "nan", "inf" or "-inf". The first release did not record that."""

    @property
    def outcome(self) -> float | str:
        """The value, or why there is none."""
        return (self.flag or "not finite") if self.value is None else self.value


@dataclass(slots=True)
class Trial:
    """One run of a sweep, here or in Katib."""

    name: str
    status: TrialStatus
    parameters: dict[str, Any]
    """The values of the swept parameters."""
    metrics: dict[str, float | None] = field(default_factory=dict)
    """Filled if it succeeded or was stopped early, each as its strategy says."""
    run: str | None = None
    """The id of its run in the project store."""
    kfp_run: str | None = None
    reason: str = ""
    """Why it did not succeed."""
    started: str = ""
    seconds: float = 0.0
    metric_flags: dict[str, str] = field(default_factory=dict)
    """The metrics whose last value was no finite number, each with what it was; also if the trial failed."""

    def score(self, objective: Objective) -> float | None:
        """The value by which the trial is compared with others. None if it cannot be the best.

        A trial that was stopped early has no final value, only what it logged on the way.
        """
        is_stopped = self.status == "EarlyStopped" and objective.metric not in objective.final
        return self.metrics.get(objective.metric) if self.status == "Succeeded" or is_stopped else None


@dataclass(slots=True)
class SweepRecord:
    """A sweep with its trials, as it is stored and reported."""

    id: str
    """For a Katib sweep, the Experiment's name."""
    notebook: str
    engine: str
    """The name of the engine that ran the trials, or "katib"."""
    started: str
    spec: SweepSpec
    status: SweepStatus = "running"
    reason: str = ""
    """Why it ended."""
    trials: list[Trial] = field(default_factory=list)
    best: str | None = None
    """The name of the best trial."""
    fixed: dict[str, Any] = field(default_factory=dict)
    """Parameters that were set for all trials."""
    notices: list[str] = field(default_factory=list)
    seconds: float = 0.0
    fingerprint: str = ""
    """A digest of the code and the search. Only a sweep with the same one can be resumed."""
    metric_labels: dict[str, str] = field(default_factory=dict, kw_only=True)
    """What to call each metric, such as "test_accuracy" for "test-accuracy"."""
    notebook_key: str = ""
    """As in a run's record."""
    format: int = SWEEP_FORMAT


@dataclass(frozen=True, slots=True)
class Table:
    """A trial table or a series, for the terminal, the sidebar or CSV."""

    columns: list[str]
    rows: list[list[Any]]
    """Each row has every column. An empty cell is None."""
