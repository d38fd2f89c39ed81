"""What the driver and a worker tell each other."""

from dataclasses import dataclass
from typing import NamedTuple

from kale_ext.executors.dask.file_sync.external_paths import ExternalPathStates
from kale_ext.executors.dask.file_sync.listing import Changes, Files
from kale_ext.model.manifest import Manifest
from kale_ext.model.resources import Allocation
from kale_ext.model.run import Failure
from kale_ext.model.task import Task

POLL_SECONDS = 0.2
"""How often a worker looks for what its steps have printed."""


@dataclass(frozen=True, slots=True)
class Assignment:
    """The work of one Dask task.

    The driver sends it once, to the worker on which the task has started. So a task that Dask starts a
    second time runs nothing, and no parameter lies in the Dask scheduler's graph.
    """

    job: str
    task: Task | None
    """None to release the part that is held."""
    allocation: Allocation
    external_paths: tuple[str, ...]
    """The files that steps have written outside the notebook's folder."""
    files: Changes
    """What a scratch folder lacks."""


class WorkerInfo(NamedTuple):
    """A worker's environment. `variables` are digests, and `scratch` is the root of its scratch folder."""

    python: str
    packages: dict[str, str]
    variables: dict[str, str]
    disks: str
    scratch: str | None


class Log(NamedTuple):
    """More of a file of the attempt whose folder on the driver is `folder`; of the run, if that is empty."""

    folder: str
    name: str
    data: bytes


class Held(NamedTuple):
    job: str


class Announced(NamedTuple):
    """The part waits to have an effect that must not happen twice, until the driver knows of that."""

    job: str


class Missed(NamedTuple):
    """The part needed files that its scratch folder lacks. It `is_undone` if it can start anew."""

    job: str
    paths: list[str]
    is_undone: bool


class Done(NamedTuple):
    job: str
    manifest: Manifest
    external_states: ExternalPathStates


class Ended(NamedTuple):
    job: str
    status: int
    stopped: Failure | None


JobMessage = Held | Announced | Missed | Done | Ended
Message = Log | Files | JobMessage
