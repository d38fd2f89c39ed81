"""Records about a notebook's past runs: their code, their variables, comparisons, and `gc`'s result."""

from dataclasses import dataclass, field
from typing import Any, Literal

from kale_ext.model.plan import Edge, Part, ReplayableStatement
from kale_ext.util.json_codec import stored_as

SNAPSHOT_FORMAT = 1


@dataclass(frozen=True, slots=True)
class PlanSnapshot:
    """The code and the parameters of a run, kept so that it can be read after the notebook has changed.

    The run's manifests build on it: a saved value may point to what a replayable statement defines.
    """

    replayables: tuple[ReplayableStatement, ...] = field(default=(), metadata=stored_as("recipes"))
    parameters: dict[str, str] | None = None
    """The run's parameter overrides, as Python literals."""
    codes: dict[str, str] | None = None
    """A digest of each step's code, and of the shared cells' code under "(shared cells)"."""
    parts: tuple[Part, ...] = ()
    """The plan's parts. Release 0.1 filled in only their code, order and metrics."""
    edges: tuple[Edge, ...] = ()
    cells: dict[str, str] = field(default_factory=dict)
    """The source of each cell that runs, by id."""
    titles: dict[str, str] = field(default_factory=dict)
    """How a message names each of those cells, such as "cell 3"."""
    own_modules: tuple[str, ...] = ()
    """The names that could be imported from the notebook's folder."""
    kernel: str | None = None
    """The name of the kernelspec."""
    ordered_random: bool = True
    kept: tuple[str, ...] | None = None
    """The variables that the user asked to keep. None if the run's release did not record them."""
    shown_under: dict[str, str] = field(default_factory=dict)
    """For each cell that the run was asked for, in order, the notebook's own cell that gets its outputs."""
    format: int = SNAPSHOT_FORMAT

    def with_cell_titles(self, text: str) -> str:
        """The text with a title, such as "cell 3", in place of each `<cell ID>`."""
        for cell, title in self.titles.items():
            text = text.replace(f"<cell {cell}>", title)
        return text


@dataclass(frozen=True, slots=True)
class Variable:
    """A variable that a run saved, and that can be loaded."""

    name: str
    step: str
    """The last step to bind or change the variable."""
    type: str
    """The name of the value's type. Empty if the value was saved within another one."""
    size: int
    """The bytes that loading the variable reads."""


@dataclass(frozen=True, slots=True)
class ComparisonRow:
    """One parameter, metric or fact about a step, as it was in each of the runs that are compared."""

    kind: Literal["parameter", "metric", "step", "seconds", "code"]
    name: str
    values: list[Any]
    """One value for each run, in the order of `Comparison.runs`. None where a run lacks it."""
    differs: bool
    label: str = ""
    """What to call the row. Only a metric's may differ from `name`."""


@dataclass(frozen=True, slots=True)
class Comparison:
    """Several runs side by side, as a table with a column for each."""

    runs: list[str]
    """The ids of the runs."""
    rows: list[ComparisonRow]


@dataclass(frozen=True, slots=True)
class GcResult:
    """What `gc` removed from a project store, or would remove in a dry run. Sizes are in bytes."""

    freed: int
    size: int
    """What `.kale/` holds now."""
    max_size: int
    runs: list[str]
    """The ids of the runs whose logs and values were removed. Their records stay."""
    entries: int
    """How many cached results were removed."""
    in_progress: list[str]
    """The ids of the runs that are still going on, and so were spared."""
    notices: list[str]
