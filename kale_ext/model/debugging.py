"""The records of `kale-ext debug`, which runs one step with a terminal and a debugger."""

from dataclasses import dataclass, field
from typing import Any, Literal

from kale_ext.model.restore import RestoreCell
from kale_ext.model.run import Failure

TASK_FILE = "task.json"
OUTCOME_FILE = "outcome.json"

DebugStatus = Literal["succeeded", "failed", "quit", "interrupted"]
""""quit": the user left the debugger before the step's end."""


@dataclass(frozen=True, slots=True)
class DebugTask:
    """All that the kernel's Python needs to debug a step."""

    step: str
    begin: str
    """The code that begins the restore, as in `Restore`."""
    cells: list[RestoreCell]
    """From the notebook's first cell to the step's last."""
    steps: dict[str, str]
    """The step of each cell that is in one, by the cell's id."""
    parameters: list[tuple[str, str]]
    """The name and the literal of each parameter, for finding the secrets among them."""
    secret_variables: list[str]
    """The environment variables whose values are secrets."""
    is_relayed: bool
    """Whether standard error leads to the command, which masks the secrets in it."""


@dataclass(frozen=True, slots=True)
class DebugOutcome:
    """How a step ended under the debugger."""

    step: str
    status: DebugStatus
    error: Failure | None = None
    failed_step: str | None = None
    """The step that raised `error`, which may be one above. None for code outside the steps."""
    stops: int = 0
    """How often the debugger stopped."""
    run: str | None = None
    """The run whose parameters and results were taken, if any."""
    parameters: dict[str, Any] = field(default_factory=dict)
