"""Where a run spent its time, and where its values came from. Memory and sizes are in bytes."""

from dataclasses import dataclass, field
from typing import Any, Literal

from kale_ext.model.plan import Edge
from kale_ext.model.run import RunRecord, StepStatus


@dataclass(frozen=True, slots=True)
class Call:
    """A function in which the sampling profiler found a statement. Rows with more depth are its callees."""

    depth: int
    function: str
    file: str
    line: int
    seconds: float


@dataclass(slots=True)
class Statement:
    """A top-level statement. Lines count from 1 in its cell, and columns from 0."""

    id: int
    """Its number in the order of Run All."""
    step: str
    cell: str
    line: int
    column: int
    end_line: int
    end_column: int
    source: str
    seconds: float = 0.0
    weight: float = 0.0
    """`seconds` over those of the slowest statement."""
    cpu_seconds: float = 0.0
    memory: int = 0
    """The most that its process held meanwhile."""
    memory_added: int = 0
    repeated: bool = False
    """An import, definition or literal that any step may repeat. The figures are of its slowest time."""
    finished: bool = True
    """False if its process ended while it ran."""
    files_read: list[str] = field(default_factory=list)
    files_written: list[str] = field(default_factory=list)
    inside: list[Call] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Flow:
    """What analysis knows of a statement."""

    statement: Statement
    owner: str
    """The id of its part or recipe."""
    at: tuple[str | int, int]
    """As the worker's profile names it."""
    takes: dict[int, tuple[str, ...]]
    """The statements that it depends on, with the names that lead there."""
    parameters: tuple[str, ...]
    """Those that it declares."""


@dataclass(slots=True)
class Phases:
    """Seconds."""

    waiting: float = 0.0
    """From when it could have started, for a core or other resources, and for attempts that did not count."""
    startup: float = 0.0
    """Starting the process, importing, and restoring the process's state."""
    loading: float = 0.0
    code: float = 0.0
    """The statements."""
    showing: float = 0.0
    """Between the statements, mostly for drawing a cell's figures."""
    saving: float = 0.0

    @property
    def working(self) -> float:
        return self.startup + self.loading + self.code + self.showing + self.saving


@dataclass(frozen=True, slots=True)
class Stretch:
    """One bar of the timeline: a step, or a part of a resumed one."""

    start: float
    """Seconds after the run began, with the waiting behind it."""
    phases: Phases


@dataclass(frozen=True, slots=True)
class StepProfile:
    name: str
    status: StepStatus
    origin: str | None
    """The run whose times these are, if the step was cached."""
    seconds: float
    """All its phases but the waiting."""
    phases: Phases
    cpu_seconds: float
    memory: int
    critical: bool
    stretches: list[Stretch]


@dataclass(frozen=True, slots=True)
class CellProfile:
    cell: str
    title: str
    step: str
    source: str
    seconds: float
    weight: float
    """`seconds` over those of the slowest cell."""
    cpu_seconds: float
    memory: int


@dataclass(frozen=True, slots=True)
class Related:
    statements: list[int]
    steps: list[str]
    files: list[str]
    """Those that the sources read, or those that the dependents wrote."""
    parameters: dict[str, Any] = field(default_factory=dict)
    variables: list[str] = field(default_factory=list)
    metrics: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Lineage:
    name: str
    kind: Literal["metric", "variable"]
    variable: str
    step: str
    """The last one to bind or change it."""
    type: str | None
    shape: list[int] | None
    size: int | None
    """As stored. None if it was not saved."""
    sources: Related
    dependents: Related


@dataclass(frozen=True, slots=True)
class Report:
    run: RunRecord
    phases: Phases
    """Summed over the steps."""
    critical_path: list[str]
    """The longest row of steps that wait for each other. No number of cores makes a run shorter than it."""
    steps: list[StepProfile]
    edges: list[Edge]
    cells: list[CellProfile]
    statements: list[Statement]
    """Those that ran, the slowest first."""
    lineage: list[Lineage]
    notices: list[str]


@dataclass(frozen=True, slots=True)
class Provenance:
    """The lineage of one name, with the statements that it refers to, in notebook order."""

    run: str
    lineage: Lineage
    statements: list[Statement]
    titles: dict[str, str]
    """Of the cells, by id."""
