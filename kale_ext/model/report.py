"""The records of a run's report: where it spent its time, and where its values came from.

Memory and sizes are in bytes.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from kale_ext.model.plan import Edge
from kale_ext.model.run import RunRecord, StepStatus


@dataclass(frozen=True, slots=True)
class SampledCall:
    """A function in which the sampling profiler saw a statement spend time.

    In a list, the calls that follow with a greater `depth` are the function's callees.
    """

    depth: int
    function: str
    file: str
    line: int
    seconds: float


@dataclass(slots=True)
class Statement:
    """A top-level statement and its measurements. Lines count from 1 in its cell, and columns from 0."""

    id: int
    """The statement's number in the order of Run All."""
    step: str
    cell: str
    line: int
    column: int
    end_line: int
    end_column: int
    source: str
    seconds: float = 0.0
    weight: float = 0.0
    """`seconds` as a fraction of the slowest statement's."""
    cpu_seconds: float = 0.0
    memory: int = 0
    """The process's highest resident size while the statement ran."""
    memory_added: int = 0
    """How much the process had grown by the statement's end."""
    repeated: bool = False
    """Whether it is replayable: an import, definition or literal that any step may repeat.

    The figures are then those of its slowest time.
    """
    finished: bool = True
    """False if the process ended while the statement ran."""
    cached: bool = field(default=False, kw_only=True)
    """Whether its step came from the cache, so that the figures are those of the run that made it."""
    files_read: list[str] = field(default_factory=list)
    files_written: list[str] = field(default_factory=list)
    inside: list[SampledCall] = field(default_factory=list)
    """The calls that took most of the time, if the run was sampled."""


@dataclass(frozen=True, slots=True)
class StatementFlow:
    """A statement's place in the plan and in the data flow, as analysis finds it."""

    statement: Statement
    owner: str
    """The id of the part or replayable statement that it belongs to."""
    at: tuple[str | int, int]
    """The statement's key in the worker's timings."""
    takes: dict[int, tuple[str, ...]]
    """The ids of the statements that it depends on, each with the names that lead there."""
    parameters: tuple[str, ...]
    """The pipeline parameters that the statement declares."""


@dataclass(slots=True)
class Phases:
    """The seconds that a part, a step or a run spent in each phase."""

    waiting: float = 0.0
    """The time after it could have started: for a core or other resources, and for discarded attempts."""
    launch: float = field(default=0.0, kw_only=True)
    """Waiting for a process: for Python to start and import ahead, and on Dask for a worker and transfers."""
    startup: float = 0.0
    """In the process: the imports that it lacks, and restoring its state."""
    loading: float = 0.0
    code: float = 0.0
    """Running the statements."""
    showing: float = 0.0
    """The time between the statements, mostly for drawing a cell's figures."""
    saving: float = 0.0

    @property
    def working(self) -> float:
        """The sum of all phases but the waiting and the launch."""
        return self.startup + self.loading + self.code + self.showing + self.saving


@dataclass(frozen=True, slots=True)
class PartTiming:
    """One bar of the timeline: a step, or a part of a resumed one."""

    start: float
    """When the waiting and the launch ended and the work began, in seconds after the run's start."""
    phases: Phases

    def intervals(self) -> Iterator[tuple[str, float, float]]:
        """Each phase that took time: its name, its start and its seconds."""
        start = self.start - self.phases.waiting - self.phases.launch
        for phase, seconds in asdict(self.phases).items():
            if seconds > 0:
                yield phase, start, seconds
            start += seconds


@dataclass(frozen=True, slots=True)
class StepProfile:
    """The time and memory that a step took."""

    name: str
    status: StepStatus
    origin: str | None
    """The run that made the result, if the step was cached."""
    seconds: float
    """How long the step worked in this run, as the run's record says."""
    phases: Phases
    """In this run, so all zero for a cached step."""
    cpu_seconds: float
    memory: int
    critical: bool
    """Whether the step is on the critical path."""
    stretches: list[PartTiming]
    saved_seconds: float = 0.0
    """How long what came from the cache took in the run that made it."""


@dataclass(frozen=True, slots=True)
class CellProfile:
    """A cell's source, and the time and memory that its statements took."""

    cell: str
    title: str
    step: str
    source: str
    seconds: float
    weight: float
    """`seconds` as a fraction of the slowest cell's."""
    cpu_seconds: float
    memory: int


@dataclass(frozen=True, slots=True)
class LineageSide:
    """One side of a value's lineage: all that it came from, or all that depends on it."""

    statements: list[int]
    """The statements' ids, in notebook order."""
    steps: list[str]
    files: list[str]
    """The files that the sources read, or that the dependents wrote."""
    parameters: dict[str, Any] = field(default_factory=dict)
    variables: list[str] = field(default_factory=list)
    metrics: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Lineage:
    """What a metric or variable is, what it came from, and what depends on it."""

    name: str
    kind: Literal["metric", "variable"]
    variable: str
    """The variable that holds the value. A metric may have another name."""
    step: str
    """The last step to bind or change the variable."""
    type: str | None
    shape: list[int] | None
    size: int | None
    """The value's size in the store. None if it was not saved."""
    sources: LineageSide
    dependents: LineageSide


@dataclass(frozen=True, slots=True)
class Report:
    """A run's times by step, cell and statement, and the lineage of its values."""

    run: RunRecord
    phases: Phases
    """The steps' phases, added up. Steps overlap, so a sum may be longer than the run."""
    elapsed: Phases = field(default_factory=Phases, kw_only=True)
    """For how much of the run at least one step was in each phase."""
    critical_path: list[str]
    """The longest chain of steps that wait for each other. No number of cores makes a run shorter."""
    steps: list[StepProfile]
    edges: list[Edge]
    cells: list[CellProfile]
    statements: list[Statement]
    """The statements that ran, the slowest first."""
    lineage: list[Lineage]
    notices: list[str]


@dataclass(frozen=True, slots=True)
class Provenance:
    """The lineage of one name, with the statements that it refers to, in notebook order."""

    run: str
    lineage: Lineage
    statements: list[Statement]
    titles: dict[str, str]
    """The titles of the statements' cells, by cell id."""
    metric_labels: dict[str, str] = field(default_factory=dict)
    """What to call each metric, by its name."""
