"""The records that describe a Kubeflow Pipelines server and what is on it."""

from dataclasses import dataclass, field
from typing import Any

from kale_ext.model.diagnostic import Diagnostic


@dataclass(frozen=True, slots=True)
class ServerState:
    """Which server would be used, and what stands in the way."""

    host: str | None
    """None if no server is configured."""
    source: str
    """What named the host."""
    namespace: str
    experiment: str
    """The experiment that the notebook's runs go to."""
    problem: str | None
    notices: list[str]


@dataclass(frozen=True, slots=True)
class Experiment:
    """A named group of runs on the server. Not to be confused with an Experiment in Katib."""

    id: str
    name: str


@dataclass(frozen=True, slots=True)
class Upload:
    """An uploaded version of a pipeline."""

    pipeline_id: str
    version_id: str
    name: str
    version_name: str
    link: str


@dataclass(frozen=True, slots=True)
class ClusterRun:
    """A run on the server."""

    id: str
    name: str
    status: str
    """Kubeflow's own word, such as RUNNING or CANCELED."""
    finished: bool
    link: str
    created: str | None = None
    seconds: float | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    """The values as they were sent."""
    error: str | None = None
    pipeline_root: str | None = None
    metrics: dict[str, bool | int | float | None] = field(default_factory=dict)
    metric_flags: dict[str, str] = field(default_factory=dict)
    metrics_problem: str | None = None
    """Why the metrics of a run that succeeded could not be read."""


@dataclass(frozen=True, slots=True)
class Schedule:
    """A recurring run. It has either `cron`, with seconds first, or `every`, in seconds."""

    id: str
    name: str
    enabled: bool
    cron: str | None
    every: int | None
    link: str


@dataclass(frozen=True, slots=True)
class Submission:
    """The outcome of `submit`: the package, its upload, and the run or schedule if one was started."""

    host: str
    pipeline_package_path: str
    script_path: str
    files: list[str]
    diagnostics: list[Diagnostic]
    notices: list[str]
    upload: Upload
    experiment: Experiment | None = None
    run: ClusterRun | None = None
    schedule: Schedule | None = None
