"""What a run's steps printed, as plain text."""

from dataclasses import dataclass

from kale_ext.model.run import RunStatus, StepStatus


@dataclass(frozen=True, slots=True)
class LogLine:
    """One line that a step printed, without its line break."""

    step: str
    stream: str
    """"stdout" or "stderr"."""
    text: str
    cell: str | None = None
    """The id of the cell that was running. None between cells, where a failure's traceback is printed."""
    attempt: int = 1
    """1, or more if the step ran again, as after a retry."""


@dataclass(frozen=True, slots=True)
class StepLog:
    """All that one step printed."""

    name: str
    status: StepStatus
    stdout: str
    stderr: str
    text: str
    """Both streams, in the order in which they were printed."""


@dataclass(frozen=True, slots=True)
class RunLog:
    """All that a run's steps printed."""

    run: str
    status: RunStatus
    steps: list[StepLog]
