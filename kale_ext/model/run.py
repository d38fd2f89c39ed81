"""The record of a run, and the events that tell of it while it goes on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from kale_ext.model.resources import Estimate

RUN_FORMAT = 1

RunStatus = Literal["running", "succeeded", "failed", "cancelled"]
StepStatus = Literal["waiting", "running", "succeeded", "cached", "failed", "skipped", "cancelled"]
PartKind = Literal["step", "setup", "metrics"]
""""step" is what the user tagged, "setup" is code in shared cells that must run only once, and "metrics"
prints the metrics."""
MetricValue = bool | int | float | None
NoticeCode = Literal["", "queued", "missing-seed"]
"""What a notice is about. "queued": the run waits for another run of the notebook to end.

"missing-seed": slow code cannot be cached, as it depends on an unseeded draw.
"""
FailureKind = Literal["exception", "exit", "signal", "handover", "engine", "memory", "runtime"]
FailureCode = Literal[
    "",  # Recorded before failures had codes
    # The step's code
    "exception",
    "exit-called",
    "missing-metric",
    "runs-itself",
    "write-lost",
    # Its process
    "cannot-start",
    "cannot-write",
    "exited-early",
    "killed-by-signal",
    "memory-limit",
    "missing-profiler",
    "resources-refused",
    "runtime-limit",
    "tmpdir-unwritable",
    "watchdog-error",
    # Handing values on
    "handover-error",
    "out-of-order",
    "python-mismatch",
    "replan-limit",
    "saved-value-lost",
    "missing-secret",
    "missing-variable",
    "unforeseen-input",
    "unsaveable-value",
    "wrong-value",
    # Files, where steps do not share a disk
    "file-conflict",
    "file-differs",
    "file-unavailable",
    # Dask and pods
    "dask-error",
    "dask-no-worker",
    "dask-worker-lost",
    "package-install",
    "slurm-memory-limit",
    "slurm-time-limit",
    "artifact-lost",
    "pod-lost",
    "stale-cache-hit",
    # The run as a whole
    "local-runner-error",
    "record-not-saved",
    "run-error",
    "run-killed",
]


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a step or a run failed.

    `message` is for people and may be reworded. Code decides by `code`, `exception` and `details`.
    """

    kind: FailureKind
    message: str
    cell: str | None = None
    line: int | None = None
    traceback: str = ""
    code: FailureCode = field(default="", kw_only=True)
    exception: str | None = field(default=None, kw_only=True)
    """The name of the exception's class, if an exception was the cause."""
    details: dict[str, str] = field(default_factory=dict, kw_only=True, hash=False)
    """What else is known, such as the "signal" that killed the process, or that a file was "missing".

    "cause" holds the words of the system or of a library. docs/reference/diagnosis.md lists the others.
    """

    def masked(self, mask: Callable[[str], str]) -> "Failure":
        """The failure with `mask` applied to each text that may quote the notebook's values."""
        details = {key: mask(text) for key, text in self.details.items()}
        return replace(self, message=mask(self.message), traceback=mask(self.traceback), details=details)


@dataclass(frozen=True, slots=True)
class StatementNote:
    """Why a slow statement ran, and was not taken from the cache."""

    cell: str
    line: int
    source: str
    """The start of the statement's code."""
    seconds: float
    """How long the statement took, in all the turns of a loop in which it ran for this reason."""
    code: str
    """A code for `reason`, such as "input", "effect" or "unseeded"."""
    reason: str


@dataclass(slots=True)
class StepRecord:
    """How one step, or the code outside the steps, fared in a run."""

    name: str
    status: StepStatus = "waiting"
    seconds: float = 0.0
    """How long the step worked in this run. Its wait for a process, or while it was held, does not count."""
    error: Failure | None = None
    logs: list[str] = field(default_factory=list)
    """For each part of the step, the folder in the run's folder that has its stdout.log and stderr.log."""
    reason: str = ""
    """Why the step was not taken from the cache, or why it was left out."""
    reason_code: str = field(default="", kw_only=True)
    """A code for `reason`, such as "code", "input", "input-file" or "left-out"."""
    origin: str | None = None
    """The run that made the step's result, if the result was cached."""
    attempts: int = 0
    resources: dict[str, float] = field(default_factory=dict)
    """The resources that the step's job was allocated."""
    spans: list[list[float]] = field(default_factory=list)
    """For each of `logs`, when the engine started the part and saw it end, in Unix time."""
    cached_logs: list[str] = field(default_factory=list, kw_only=True)
    """Those of `logs` whose parts came from the cache. A resumed step may have some that ran, too."""
    kind: PartKind = "step"
    retried: list[Failure] = field(default_factory=list)
    """The failures after which the step was tried again, the earliest first."""
    reused: int = 0
    """How many statements of a step that ran were taken from the cache. Each turn of a loop counts."""
    reused_seconds: float = 0.0
    """How long those statements took when they ran."""
    reuse_notes: list[StatementNote] = field(default_factory=list)
    """Why the step's other slow statements ran, where there is more to say than that they are new."""


@dataclass(slots=True)
class RunRecord:
    """One run of a notebook, as run.json holds it."""

    id: str
    notebook: str
    """The name of the notebook's file when the run began."""
    engine: str
    started: str
    """When the run began, in ISO 8601 and UTC."""
    status: RunStatus = "running"
    seconds: float = 0.0
    parameters: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, MetricValue] = field(default_factory=dict)
    metric_flags: dict[str, str] = field(default_factory=dict)
    """Why a metric is null: "nan", "inf", "-inf" or "not a number (TYPE)"."""
    metric_labels: dict[str, str] = field(default_factory=dict, kw_only=True)
    """What to call each metric, such as "test_accuracy" for "test-accuracy"."""
    steps: list[StepRecord] = field(default_factory=list)
    setup: list[StepRecord] = field(default_factory=list)
    """Code outside the steps: what runs once in shared cells, and the metrics cell."""
    notices: list[str] = field(default_factory=list)
    error: Failure | None = None
    """What went wrong, where no step is to blame."""
    estimate: Estimate | None = None
    """What the run was expected to take before it began."""
    store: str | None = None
    """Where the run's values are, if not in `.kale/`."""
    sources: dict[str, str] = field(default_factory=dict)
    """A digest of each step's text, and of all other code under "(setup)"."""
    cells: list[str] = field(default_factory=list)
    """The ids that the code cells had."""
    trial: str | None = None
    """The sweep's trial that this run was, if any."""
    queued: bool = False
    """Whether the run is waiting for another run of the notebook to end."""
    queued_seconds: float = 0.0
    """How much of `seconds` the run has been queued."""
    notebook_key: str = ""
    """Which notebook of the folder the run belongs to, whatever its name is now. Empty for `notebook`."""
    name: str = ""
    """What the user has called the run."""
    pinned: bool = False
    """Whether the user wants the run's logs and values kept."""
    format: int = RUN_FORMAT

    @property
    def all_steps(self) -> tuple[StepRecord, ...]:
        """The records of `setup`, and then those of `steps`."""
        return (*self.setup, *self.steps)

    @property
    def first_failure(self) -> Failure | None:
        """The error of the first of `all_steps` that has one, or else the run's own."""
        return next((step.error for step in self.all_steps if step.error), self.error)


@dataclass(frozen=True, slots=True)
class Event:
    """News of a run in progress: the run or a step has changed, or there is a notice in `text`."""

    kind: Literal["run", "step", "notice"]
    record: RunRecord
    step: StepRecord | None = None
    text: str = ""
    code: NoticeCode = ""
