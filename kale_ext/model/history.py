"""What is told about the runs that a notebook has had."""

from dataclasses import dataclass, field
from typing import Any, Literal

from kale_ext.model.plan import Edge, Part, Recipe

GROUNDWORK_FORMAT = 1


@dataclass(frozen=True, slots=True)
class Groundwork:
    """What a run's manifests build on. With it, a run can be read after the notebook has changed."""

    recipes: tuple[Recipe, ...] = ()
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
    format: int = GROUNDWORK_FORMAT


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    step: str
    """The last one to bind or change it."""
    type: str
    size: int


@dataclass(frozen=True, slots=True)
class Contrast:
    """One thing, as it was in each of the runs that are compared. None where a run lacks it."""

    kind: Literal["parameter", "metric", "step", "seconds", "code"]
    name: str
    values: list[Any]
    differs: bool


@dataclass(frozen=True, slots=True)
class Comparison:
    runs: list[str]
    rows: list[Contrast]


@dataclass(frozen=True, slots=True)
class Freed:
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
