"""What an editor shows of a run beside the cells: how far each cell got, and which results are stale."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Staleness:
    """Which of a run's results no longer hold for the notebook as it is now."""

    run: str
    """The id of the run."""
    cells: dict[str, str] = field(default_factory=dict)
    """Why each stale cell is stale, as a clause, by the id that the cell has now."""
    steps: dict[str, str] = field(default_factory=dict)
    """The same for each step, by the name that it has now."""
    mended: list[str] = field(default_factory=list)
    """The names of the run's step records whose failure an edit may have mended."""
    cell_ids: dict[str, str] = field(default_factory=dict)
    """By its id in the run, the id that a cell has now, where the two differ."""
    step_names: dict[str, str] = field(default_factory=dict)
    """By its name now, the name that a step had in the run, where the two differ."""
    is_stale: bool = False
    """Whether anything is stale, or code that ran has been removed."""
