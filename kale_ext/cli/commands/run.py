"""The `run` command, with its dry run."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from kale_ext.cli.assignments import add_parameter_flag, parameters_of
from kale_ext.cli.commands.common import (
    Outcome,
    add_notebook_argument,
    set_handler,
    with_pipeline,
)
from kale_ext.cli.problems import show_place, show_warnings
from kale_ext.cli.run_options import add_option_flags, run_options
from kale_ext.cli.signals import on_interrupt
from kale_ext.cli.tables import metrics_of
from kale_ext.cli.terminal import STATUS_STYLES, Console, Terminal, short_path

if TYPE_CHECKING:
    from kale_ext.api.pipeline import Pipeline
    from kale_ext.model.cache import Preview
    from kale_ext.model.run import Failure, RunRecord

_MAX_NAME_WIDTH = 40
_MAX_TRACEBACK_LINES = 30


def define_run(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    not_run: dict[str, object] = {
        "id": None,
        "status": "failed",
        "parameters": {},
        "metrics": {},
        "steps": [],
    }
    set_handler(parser, with_pipeline(_run, empty_result=not_run))
    parser.add_argument(
        "-n", "--dry-run", action="store_true", help="say what would run and why; run nothing"
    )
    add_parameter_flag(parser)
    parser.add_argument(
        "--log-output", action="store_true", help="show what the steps print, as they print it, on stderr"
    )
    add_option_flags(parser, "run")


def _run(pipeline: Pipeline, arguments: Namespace, console: Console) -> Outcome:
    from kale_ext.cli.progress import progress_of

    parameters = parameters_of(arguments)
    runs_apart = arguments.isolated or arguments.engine not in (None, "local")
    if arguments.dry_run:
        preview = pipeline.preview(parameters, **run_options(arguments, "preview"))
        show_warnings(console.errors, pipeline, runs_apart=runs_apart)
        _show_preview(console.out, preview)
        return 0, preview
    run = pipeline.prepare(parameters, **run_options(arguments, "run"))
    show_warnings(console.errors, pipeline, runs_apart=runs_apart)
    with on_interrupt(run.cancel), progress_of(run, arguments, console.errors) as progress:
        record = run.execute(progress.update)
    _show_result(console, pipeline, record, run.folder)
    if arguments.output and not record.error:
        console.out.line(f"Executed notebook: {arguments.output}")
    return int(record.status != "succeeded"), record


def _show_preview(out: Terminal, preview: Preview) -> None:
    from kale_ext.runs.formatting import expectation

    shown = [*(step for step in preview.setup if step.kind == "setup"), *preview.steps]
    width = min(max(len(step.name) for step in shown), _MAX_NAME_WIDTH)
    out.notes(preview.notices)
    for step in shown:
        style = STATUS_STYLES.get(step.status, "yellow")
        out.line((f"  {step.status:<11}", style), f"{step.name:<{width}}  ", (step.reason, "dim"))
    out.line(expectation(preview.estimate) or "Nothing has to run.")


def _show_result(console: Console, pipeline: Pipeline, record: RunRecord, folder: Path) -> None:
    """Show a run's metrics, its failures with their diagnosis, and how it ended."""
    out, errors = console
    if metrics := metrics_of(record):
        out.line(("Metrics", "bold"))
        width = max(map(len, metrics))
        for label, value in metrics.items():
            out.line(f"  {label:<{width}}  ", (value, "yellow") if isinstance(value, str) else repr(value))
    shown: list[Failure] = []
    for step in (*record.setup, *record.steps):
        if step.error and step.error not in shown:  # A broken import fails every first step alike.
            shown.append(step.error)
            subject = "Code outside the steps" if step in record.setup else f"Step '{step.name}'"
            _show_failure(errors, pipeline, f"{subject} failed", step.error)
    if record.error:
        _show_failure(errors, pipeline, "The run failed", record.error)
    if record.status == "failed":
        from kale_ext.cli.commands.diagnosis import show_short_diagnosis

        show_short_diagnosis(errors, pipeline.path, record)
    style = {"succeeded": "green", "cancelled": "yellow"}.get(record.status, "red")
    out.line("Run ", (record.status, style), f" in {record.seconds:.1f} s. Logs: {short_path(folder)}")


def _show_failure(out: Terminal, pipeline: Pipeline, title: str, failure: Failure) -> None:
    out.line()
    for line in failure.traceback.splitlines()[-_MAX_TRACEBACK_LINES:]:
        out.line((f"  {line}", "dim"))
    out.line((f"{title}: ", "red"), failure.message)
    show_place(out, pipeline, failure.cell, failure.line)
