"""The interface of an engine, which is what the user chooses with `--engine`.

The engines themselves are in `kale_ext/engines/`. The command line lists them in its help, so this module
imports nothing that is slow.
"""

from abc import ABC, abstractmethod
from importlib.util import find_spec
from typing import TYPE_CHECKING, ClassVar, Protocol

from kale_ext.runs.options import RunOptions

if TYPE_CHECKING:
    from kale_ext.executors.base import Executor
    from kale_ext.runs.recorder import Recorder
    from kale_ext.runs.request import RunRequest


class Runner(Protocol):
    """Carries out one run. For most engines that is the `Scheduler`."""

    def run(self, recorder: "Recorder") -> None:
        """Run the parts, telling the recorder of each. No process is left when this returns or raises."""

    def cancel(self) -> None:
        """Make `run` return soon. It may be called from any thread or signal handler, also before `run`."""


class Engine(ABC):
    """A way of running notebooks, which states what it can do."""

    name: ClassVar[str]
    title: ClassVar[str]
    """What the sidebar calls it."""
    package: ClassVar[str | None] = None
    """The optional package that it needs, by the name that is imported."""
    options: ClassVar[frozenset[str]] = frozenset()
    """The run options marked `needs_support` that this engine accepts."""
    uses_pods: ClassVar[bool] = False
    """Whether it needs the plan for pods, as it can neither hold a part nor repair a plan while it runs."""

    def is_installed(self) -> bool:
        return self.package is None or find_spec(self.package) is not None

    def needs_worker_packages(self, options: RunOptions) -> bool:
        """Whether the kernel's Python on this machine must be able to start a worker as it is."""
        return True

    @abstractmethod
    def runner(self, request: "RunRequest") -> Runner:
        """A runner that has not started. Raises UsageError for a request that can never be met."""


class ScheduledEngine(Engine):
    """An engine that only starts processes, and leaves the rest to the scheduler.

    The scheduler brings the cache, the resource budget, retries, dry runs and sweeps.
    """

    options = frozenset({"until", "keep", "resources", "default_resources", "resource_scopes"})

    @abstractmethod
    def executor(self, request: "RunRequest") -> "Executor":
        """A new executor, which the caller must close."""

    def runner(self, request: "RunRequest") -> Runner:
        from kale_ext.runs.scheduler.scheduler import Scheduler

        return Scheduler(request, self.executor(request))
