"""What every engine is given, and what it must do."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from kale_ext.executors.local.kernel import Kernel
from kale_ext.model.plan import Plan
from kale_ext.model.resources import ResourceOptions
from kale_ext.runs.recorder import Recorder


@dataclass(frozen=True, slots=True)
class RunRequest:
    notebook: Path
    plan: Plan
    parameters: dict[str, str]
    """Overrides, as Python literals."""
    kernel: Kernel
    workers: int | None
    """The most steps at a time, beside what the budget allows."""
    cache: bool = True
    resources: ResourceOptions = field(default_factory=ResourceOptions)
    until: str | None = None
    """The step with which the run ends."""
    keep: tuple[str, ...] = ()
    """Variables to save although no later step reads them."""
    scheduler: str | None = None
    """The address of a Dask cluster."""
    store: str | None = None
    """Where a Dask run keeps its values: a folder or an fsspec URL."""
    sample: bool = False
    """Whether a sampling profiler is to look inside the statements."""


class Runner(Protocol):
    def run(self, recorder: Recorder) -> None:
        """Run the parts, telling the recorder of each. No process is left when this returns or raises."""

    def cancel(self) -> None:
        """Make `run` return soon. It may be called from any thread or signal handler, also before `run`."""
