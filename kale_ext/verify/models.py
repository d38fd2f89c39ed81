"""What a kernel or a pipeline made of a notebook, and how two of those differ."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(slots=True)
class Outcome:
    outputs: dict[str, list[dict[str, Any]]]
    """nbformat outputs by cell id, in notebook order."""
    metrics: dict[str, str] = field(default_factory=dict)
    """As text, so that NaN equals NaN."""
    failure: str | None = None
    failed_cell: str | None = None


@dataclass(frozen=True, slots=True)
class Difference:
    kind: Literal["output", "metric", "failure"]
    cell: str | None
    step: str | None
    message: str
    kernel: str
    pipeline: str


@dataclass(frozen=True, slots=True)
class Verdict:
    same: bool
    differences: tuple[Difference, ...]
    """In notebook order, so the first is where the trouble starts."""
    unsteady: tuple[Difference, ...]
    """What differs from one kernel run to the next anyway."""
    kernel_runs: int
    run: str
    """The id of the pipeline's run."""
