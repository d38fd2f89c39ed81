"""What Katib holds in a namespace."""

from dataclasses import dataclass
from typing import Any

from kale_ext.kubeflow.client.models import Submission
from kale_ext.model.sweep import SweepStatus


@dataclass(frozen=True, slots=True)
class KatibExperiment:
    name: str
    namespace: str
    status: SweepStatus
    condition: str
    """Katib's own word, such as Created or Running. Empty until its controller has seen the experiment."""
    reason: str
    created: str
    trials: int
    max_trials: int | None
    notebook: str
    """Empty if it was not made from one."""


@dataclass(frozen=True, slots=True)
class KatibSubmission:
    experiment: KatibExperiment
    pipeline: Submission
    """The version that the trials run."""
    manifest: dict[str, Any]
    notices: list[str]
