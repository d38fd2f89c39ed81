"""What is told about the runs that a notebook has had."""

from dataclasses import dataclass, field
from typing import Any, Literal

from kale_ext.model.plan import Edge, Part, ReplayableStatement
from kale_ext.util.json_codec import stored_as

SNAPSHOT_FORMAT = 1


@dataclass(frozen=True, slots=True)
class PlanSnapshot:
    """What a run's manifests build on. With it, a run can be read after the notebook has changed."""

    replayables: tuple[ReplayableStatement, ...] = field(default=(), metadata=stored_as("recipes"))
    parameters: dict[str, str] | None = None
    codes: dict[str, str] | None = None
    """A digest of each step's code."""
    parts: tuple[Part, ...] = ()
    """Only their code, order and metrics."""
    edges: tuple[Edge, ...] = ()
    cells: dict[str, str] = field(default_factory=dict)
    """The source of each cell that runs, by id."""
    titles: dict[str, str] = field(default_factory=dict)
    """Each of those as a message names it, such as "cell 3"."""
    own_modules: tuple[str, ...] = ()
    format: int = SNAPSHOT_FORMAT


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    step: str
    """The last one to bind or change it."""
    type: str
    size: int


@dataclass(frozen=True, slots=True)
class ComparisonRow:
    """One thing, as it was in each of the runs that are compared. None where a run lacks it."""

    kind: Literal["parameter", "metric", "step", "seconds", "code"]
    name: str
    values: list[Any]
    differs: bool


@dataclass(frozen=True, slots=True)
class Comparison:
    runs: list[str]
    rows: list[ComparisonRow]


@dataclass(frozen=True, slots=True)
class GcResult:
    """Sizes are in bytes."""

    freed: int
    size: int
    """What `.kale/` holds now."""
    max_size: int
    runs: list[str]
    """Those whose logs and values were removed. Their records stay."""
    entries: int
    """How many cached results were removed."""
    in_progress: list[str]
    notices: list[str]
