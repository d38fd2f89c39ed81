"""What a Kubeflow Pipelines server holds."""

from dataclasses import dataclass, field
from typing import Any

from kale_ext.model.diagnostic import Diagnostic


@dataclass(frozen=True, slots=True)
class ServerState:
    host: str | None
    """None if no server is configured."""
    source: str
    """What named the host."""
    namespace: str
    experiment: str
    """The one that the notebook's runs go to."""
    problem: str | None
    notices: list[str]


@dataclass(frozen=True, slots=True)
class Experiment:
    id: str
    name: str


@dataclass(frozen=True, slots=True)
class Upload:
    pipeline_id: str
    version_id: str
    name: str
    version_name: str
    link: str


@dataclass(frozen=True, slots=True)
class ClusterRun:
    id: str
    name: str
    status: str
    """Kubeflow's own word, such as RUNNING or CANCELED."""
    finished: bool
    link: str
    created: str | None = None
    seconds: float | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    """As they were sent."""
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
