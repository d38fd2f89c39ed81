"""What every engine is given, and what it must do."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from kale_ext.engines.kernel import Kernel
from kale_ext.engines.recorder import Recorder
from kale_ext.model.plan import Plan


@dataclass(frozen=True, slots=True)
class Request:
    notebook: Path
    plan: Plan
    parameters: dict[str, str]
    """Overrides, as Python literals."""
    kernel: Kernel
    workers: int
    cache: bool = True


class Engine(Protocol):
    def run(self, recorder: Recorder) -> None:
        """Run the parts, telling the recorder of each. No process is left when this returns or raises."""

    def cancel(self) -> None:
        """Make `run` return soon. It may be called from any thread or signal handler, also before `run`."""
