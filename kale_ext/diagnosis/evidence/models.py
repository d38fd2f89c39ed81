"""The records of evidence. They are plain data, so they can be sent to another machine."""

from dataclasses import dataclass, field
from typing import Any

from kale_ext.diagnosis.models import Cause, Change
from kale_ext.model.run import FailureCode, PartKind

EVIDENCE_FORMAT = 1


@dataclass(frozen=True, slots=True)
class ErrorSummary:
    """One exception of a chain, or a failure of our own, which has a `code` and no `types`."""

    types: tuple[str, ...]
    """The names of the exception's class, then of its bases."""
    text: str
    frames: tuple[tuple[Any, ...], ...] = ()
    """The cell and line of each of the notebook's frames, the innermost last."""
    facts: dict[str, str] = field(default_factory=dict)
    incidental: bool = False
    """Whether the error only came before the failure, which need not follow from it."""
    code: FailureCode = ""
    details: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class VariableSummary:
    """What a variable looked like. Its data is never kept."""

    name: str
    type: str
    shape: list[int] | None = None
    columns: list[str] | None = None
    """A frame's columns, or a dict's keys."""
    nan: int = 0
    """How many numbers are missing or infinite."""
    nan_columns: list[str] = field(default_factory=list)
    part: str = ""
    """The part at whose end the variable looked so."""


@dataclass(frozen=True, slots=True)
class Incident:
    """The failure of one step or pod, or of the run itself."""

    step: str | None
    kind: str
    message: str
    cell: str | None = None
    line: int | None = None
    traceback: str = ""
    time: float = 0.0
    errors: tuple[ErrorSummary, ...] = ()
    """The chain of errors, the outermost first."""
    facts: dict[str, str] = field(default_factory=dict)
    variables: tuple[VariableSummary, ...] = ()
    """The variables of the failing lines."""
    earlier: tuple[VariableSummary, ...] = ()
    """Arrays and frames as the steps above saved them."""


@dataclass(frozen=True, slots=True)
class StepOutcome:
    """How a step ended, and which steps it waited for."""

    name: str
    status: str
    after: tuple[str, ...] = ()
    ended: float = 0.0
    kind: PartKind = "step"


@dataclass(frozen=True, slots=True)
class ExecutedStatement:
    """A top-level statement that ran."""

    id: int
    step: str
    part: str
    cell: str
    line: int
    end_line: int
    takes: dict[str, list[int]]
    """For each name that it used, the statements that made or changed the value."""
    files_read: list[str] = field(default_factory=list)
    files_written: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Evidence:
    """All that a diagnosis may look at."""

    run: str | None
    status: str
    steps: list[StepOutcome] = field(default_factory=list)
    parameters: dict[str, Any] = field(default_factory=dict)
    incidents: list[Incident] = field(default_factory=list)
    logs: dict[str, dict[str, str]] = field(default_factory=dict)
    """The ends of the logs, by step and stream."""
    cells: dict[str, str] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    statements: list[ExecutedStatement] = field(default_factory=list)
    values: list[VariableSummary] = field(default_factory=list)
    """The variables as they stood at the end of each part."""
    memory: dict[str, list[list[float]]] = field(default_factory=dict)
    """Memory samples by step, each a Unix time and resident bytes."""
    packages: dict[str, str] = field(default_factory=dict)
    gaps: dict[str, list[str]] = field(default_factory=dict)
    """For each table file that was read, the columns that have empty fields."""
    last_good_run: str | None = None
    changes: list[Change] = field(default_factory=list)
    slowness: list[Cause] = field(default_factory=list)
    collectors: dict[str, str] = field(default_factory=dict)
    """Why each collector failed; empty for those that did not."""
    notices: list[str] = field(default_factory=list)
    format: int = EVIDENCE_FORMAT

    def lines(self, cell: str | None, first: int | None, last: int | None = None) -> str:
        """The source of these lines of a cell."""
        lines = self.cells.get(cell or "", "").split("\n")
        return "\n".join(lines[first - 1 : last or first]).strip() if first else ""

    def place(self, cell: str | None, line: int | None) -> str:
        """A cell and line as a message names them, such as "cell 3, line 2"."""
        title = self.titles.get(cell, f"cell {cell}") if cell else ""
        return f"{title}, line {line}" if title and line else title


@dataclass(frozen=True, slots=True)
class CollectionResult:
    """The result of `kale-ext collect`."""

    folder: str
    run: str | None
    files: list[str]
    collectors: dict[str, str]
    """Why each collector failed; empty for those that did not."""
    notices: list[str]
