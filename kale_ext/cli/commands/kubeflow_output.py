"""Packages, and what is on a Kubeflow server, as text."""

from collections.abc import Sequence
from datetime import datetime

from kale_ext.api.pipeline import Pipeline
from kale_ext.cli.commands.notebook import show_cautions, show_found
from kale_ext.cli.commands.runs import short_value, show_table
from kale_ext.cli.terminal import STATUS_STYLES, Terminal, counted
from kale_ext.kubeflow.client.models import ClusterRun, Schedule, Submission
from kale_ext.model.diagnostic import Diagnostic

_MAX_FILES = 10


def show_contents(
    out: Terminal, pipeline: Pipeline, files: Sequence[str], diagnostics: Sequence[Diagnostic]
) -> None:
    """What the package carries, and what its pods will lack."""
    show_cautions(out, pipeline)
    show_found(out, pipeline, diagnostics)
    if files:
        more = f" and {len(files) - _MAX_FILES} more" if len(files) > _MAX_FILES else ""
        out.line(f"The package carries {counted(len(files), 'file')}: {', '.join(files[:_MAX_FILES])}{more}")


def show_submission(out: Terminal, done: Submission) -> None:
    out.line(
        f"Uploaded to {done.host}: ", (done.upload.name, "bold"), f", version {done.upload.version_name}"
    )
    out.line(f"  {done.upload.link}")
    place = f" in the experiment '{done.experiment.name}'" if done.experiment else ""
    if done.run:
        out.line(f"Started run {done.run.id}{place}")
        out.line(f"  {done.run.link}")
    if done.schedule:
        out.line(f"Created schedule {done.schedule.id}{place}: {_when(done.schedule)}")
        out.line(f"  {done.schedule.link}")


def show_run(out: Terminal, run: ClusterRun) -> None:
    after = "" if run.seconds is None else f" after {run.seconds:.0f} s"
    out.line((run.name, "bold"), "  ", (run.status, _style(run)), after)
    out.line(f"  {run.link}")
    if run.error:
        out.line(("  error: ", "red"), run.error)
    for title, values in {"Parameters": run.parameters, "Metrics": run.metrics | run.metric_flags}.items():
        if values:
            out.line((title, "bold"))
        for name, value in values.items():
            out.line(f"  {name:<{max(map(len, values))}}  {short_value(value)}")
    if run.metrics_problem:
        out.line(("Metrics are in the dashboard. ", "bold"), run.metrics_problem)


def show_cluster_runs(out: Terminal, runs: Sequence[ClusterRun], experiment: str) -> None:
    if not runs:
        out.line(f"The experiment '{experiment}' has no runs.")
        return
    rows = [("run", "started", "status", "name")]
    for run in runs:
        started = f"{datetime.fromisoformat(run.created).astimezone():%Y-%m-%d %H:%M}" if run.created else "-"
        rows.append((run.id, started, run.status, run.name))
    show_table(out, rows, [_style(run) for run in runs])


def show_schedules(out: Terminal, schedules: Sequence[Schedule], experiment: str) -> None:
    if not schedules:
        out.line(f"The experiment '{experiment}' has no schedules.")
        return
    rows = [(s.id, _when(s), "enabled" if s.enabled else "disabled", s.name) for s in schedules]
    show_table(out, [("schedule", "when", "state", "name"), *rows], [""] * len(rows))


def _when(schedule: Schedule) -> str:
    return f"cron {schedule.cron}" if schedule.cron else f"every {schedule.every} s"


def _style(run: ClusterRun) -> str:
    return STATUS_STYLES.get(run.status.lower().replace("canceled", "cancelled"), "")
