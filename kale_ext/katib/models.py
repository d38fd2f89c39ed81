"""The records that describe an Experiment in Katib and its submission."""

from dataclasses import dataclass
from typing import Any

from kale_ext.kubeflow.client.models import Submission
from kale_ext.model.sweep import SweepStatus


@dataclass(frozen=True, slots=True)
class KatibExperiment:
    """A summary of an Experiment, without its trials."""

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
    """The file name of the notebook that the Experiment was made from. Empty if there was none."""


@dataclass(frozen=True, slots=True)
class KatibSubmission:
    """The outcome of submitting a sweep to Katib."""

    experiment: KatibExperiment
    pipeline: Submission
    """The version that the trials run."""
    manifest: dict[str, Any]
    notices: list[str]
