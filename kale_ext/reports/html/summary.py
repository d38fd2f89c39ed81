"""The page's "Summary" section: how the run went, what it was given, and what it measured."""

from collections import Counter
from dataclasses import dataclass

from kale_ext.model.report import Report
from kale_ext.model.run import StepStatus


@dataclass(frozen=True, slots=True)
class SummarySection:
    started: str
    """In UTC, to the second."""
    status_counts: Counter[StepStatus]
    critical_seconds: float
    """The length of the critical path."""
    saved_seconds: float
    """How long the cached steps took in the runs that made them."""
    parameters: dict[str, str]
    """The `repr` of each value."""
    metrics: dict[str, str]
    """Each metric's value with all its digits, or the flag that says why it has none."""


def summary_section(report: Report) -> SummarySection:
    run = report.run
    critical_steps = [step for step in report.steps if step.critical]
    return SummarySection(
        started=run.started[:19].replace("T", " "),
        status_counts=Counter(step.status for step in run.steps),
        critical_seconds=sum(step.seconds for step in critical_steps),
        saved_seconds=sum(step.saved_seconds for step in report.steps),
        parameters={name: repr(value) for name, value in run.parameters.items()},
        metrics={name: str(value) for name, value in (run.metrics | run.metric_flags).items()},
    )
