"""The page's "Summary" section: how the run went, what it was given, and what it measured."""

from collections import Counter
from dataclasses import dataclass

from kale_ext.model.report import Report
from kale_ext.model.run import RunRecord, StepStatus


@dataclass(frozen=True, slots=True)
class SummarySection:
    started: str
    """In UTC, to the second."""
    status_counts: Counter[StepStatus]
    critical_seconds: float
    """The length of the critical path."""
    critical_has_cached_step: bool
    parameters: dict[str, str]
    """The `repr` of each value."""
    metrics: dict[str, str]


def summary_section(report: Report) -> SummarySection:
    run = report.run
    critical_steps = [step for step in report.steps if step.critical]
    return SummarySection(
        started=run.started[:19].replace("T", " "),
        status_counts=Counter(step.status for step in run.steps),
        critical_seconds=sum(step.seconds for step in critical_steps),
        critical_has_cached_step=any(step.origin for step in critical_steps),
        parameters={name: repr(value) for name, value in run.parameters.items()},
        metrics={name: _metric_text(run, name) for name in run.metrics},
    )


def _metric_text(run: RunRecord, name: str) -> str:
    """The metric's value, or the flag that says why it has none."""
    if flag := run.metric_flags.get(name):
        return flag
    value = run.metrics[name]
    return f"{value:.6g}" if isinstance(value, float) else str(value)
