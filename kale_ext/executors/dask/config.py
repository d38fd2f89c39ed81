"""What the driver tells every worker of a run."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass

from kale_ext.executors.kernel import Kernel
from kale_ext.model.errors import UsageError


@dataclass(frozen=True, slots=True)
class RunConfig:
    """The settings of a run that all its workers share."""

    run: str
    """A random token. A worker that finds a file of this name sees the folder, or the store."""
    folder: str
    """The notebook's folder."""
    project_store: str
    """The notebook's `.kale` folder."""
    store: str | None
    """The location that `--store` gives; None to keep values in the project store."""
    kernel: Kernel | None
    """The kernel that runs the steps; None for the worker's own Python, with `variables`."""
    variables: dict[str, str]
    shares_folder: bool
    """Whether steps may work in the notebook's folder. If not, each worker gets a scratch one."""
    imports: tuple[str, ...]
    lease: float | None
    """Seconds without word from the driver after which steps are ended. None if the driver is the worker."""

    @property
    def location(self) -> str:
        """Where the run's values are stored."""
        return self.store or self.project_store

    def key(self, name: str) -> str:
        """The store's key for something that is there only while the run lasts."""
        return f"{'runs' if self.store else 'dask'}/{self.run}/{name}"

    @property
    def token(self) -> str:
        """The file by which a worker learns that it sees the notebook's folder."""
        return f"{self.project_store}/dask/{self.run}/token"


def seconds_from_environment(name: str, default: float) -> float:
    """The duration that an environment variable sets."""
    text = os.environ.get(name) or str(default)
    with suppress(ValueError):
        if 1 <= float(text) < math.inf:
            return float(text)
    raise UsageError(f"{name} must be a number of seconds, 1 or more, not '{text}'.")
