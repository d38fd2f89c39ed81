"""Shows how a run has ended, or what a dry run expects."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from kale_ext.cli.problems import show_place
from kale_ext.cli.tables import metrics_of
from kale_ext.cli.terminal import STATUS_STYLES, Console, Terminal, short_path
from kale_ext.cli.tracebacks import short_traceback

if TYPE_CHECKING:
    from kale_ext.api.pipeline import Pipeline
    from kale_ext.model.cache import Preview
    from kale_ext.model.run import Failure, RunRecord

_MAX_NAME_WIDTH = 40


def show_preview(out: Terminal, preview: Preview) -> None:
    from kale_ext.runs.formatting import expectation

    shown = [*(step for step in preview.setup if step.kind == "setup"), *preview.steps]
    width = min(max(len(step.name) for step in shown), _MAX_NAME_WIDTH)
    out.notes(preview.notices)
    for step in shown:
        style = STATUS_STYLES.get(step.status, "yellow")
        out.line((f"  {step.status:<11}", style), f"{step.name:<{width}}  ", (step.reason, "dim"))
    out.line(expectation(preview.estimate) or "Nothing has to run.")


def show_result(console: Console, pipeline: Pipeline, record: RunRecord, folder: Path) -> None:
    """Show a run's metrics, its failures with their diagnosis, and how it ended."""
    out, errors = console
    if metrics := metrics_of(record):
        out.line(("Metrics", "bold"))
        width = max(map(len, metrics))
        for label, value in metrics.items():
            out.line(f"  {label:<{width}}  ", (value, "yellow") if isinstance(value, str) else repr(value))
    show_failures(errors, pipeline, record)
    style = {"succeeded": "green", "cancelled": "yellow"}.get(record.status, "red")
    out.line("Run ", (record.status, style), f" in {record.seconds:.1f} s. Logs: {short_path(folder)}")


def show_failures(errors: Terminal, pipeline: Pipeline, record: RunRecord) -> None:
    """Show where a run failed, and the diagnosis."""
    shown: list[Failure] = []
    for step in record.all_steps:
        if step.error and step.error not in shown:  # A broken import fails every first step alike.
            shown.append(step.error)
            subject = "Code outside the steps" if step in record.setup else f"Step '{step.name}'"
            _show_failure(errors, pipeline, f"{subject} failed", step.error)
    if record.error:
        _show_failure(errors, pipeline, "The run failed", record.error)
    if record.status == "failed":
        from kale_ext.cli.commands.diagnosis import show_short_diagnosis

        show_short_diagnosis(errors, pipeline.path, record)


def _show_failure(out: Terminal, pipeline: Pipeline, title: str, failure: Failure) -> None:
    out.line()
    for line in short_traceback(failure.traceback):
        out.line((f"  {line}", "dim"))
    out.line((f"{title}: ", "red"), failure.message)
    show_place(out, pipeline, failure.cell, failure.line)
