"""The records of `verify`: what a kernel or a pipeline made of a notebook, and how the two differ."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(slots=True)
class NotebookOutcome:
    """What one run of the notebook gave, in a kernel or as a pipeline."""

    outputs: dict[str, list[dict[str, Any]]]
    """nbformat outputs by cell id, in notebook order."""
    metrics: dict[str, str] = field(default_factory=dict)
    """The metrics' values as text, so that NaN equals NaN."""
    failure: str | None = None
    """Why the run stopped, or None if it ran to the end."""
    failed_cell: str | None = None


@dataclass(frozen=True, slots=True)
class Difference:
    """One place where the pipeline and the kernel disagree, with what each of them gave there."""

    kind: Literal["output", "metric", "failure"]
    cell: str | None
    step: str | None
    message: str
    kernel: str
    pipeline: str


@dataclass(frozen=True, slots=True)
class Verdict:
    """Whether the pipeline computes what Run All computes, and where it does not."""

    same: bool
    differences: tuple[Difference, ...]
    """The differences that count, in notebook order, so the first is where the trouble starts."""
    unsteady: tuple[Difference, ...]
    """The differences that do not count, as they show from one kernel run to the next anyway."""
    kernel_runs: int
    run: str
    """The id of the pipeline's run."""
