"""The `run` command with its dry run, and the `runs` command, which lists and compares past runs."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kale_ext.cli.assignments import add_parameter_flag, parameters_of
from kale_ext.cli.commands.common import (
    Outcome,
    add_limit_flag,
    add_notebook_argument,
    existing_path,
    set_handler,
    with_pipeline,
)
from kale_ext.cli.problems import show_place, show_warnings
from kale_ext.cli.run_options import add_option_flags, run_options
from kale_ext.cli.signals import on_interrupt
from kale_ext.cli.tables import local_time, show_table, value_text
from kale_ext.cli.terminal import STATUS_STYLES, Console, Terminal, short_path
from kale_ext.model.errors import UsageError

if TYPE_CHECKING:
    from kale_ext.api.pipeline import Pipeline
    from kale_ext.model.cache import Preview
    from kale_ext.model.history import Comparison, ComparisonRow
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
    if metrics := _metrics_of(record):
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


def _metrics_of(record: RunRecord) -> dict[str, object]:
    from kale_ext.model.metric_labels import labelled_metrics

    return labelled_metrics(record.metrics, record.metric_flags, record.metric_labels)


def _show_failure(out: Terminal, pipeline: Pipeline, title: str, failure: Failure) -> None:
    out.line()
    for line in failure.traceback.splitlines()[-_MAX_TRACEBACK_LINES:]:
        out.line((f"  {line}", "dim"))
    out.line((f"{title}: ", "red"), failure.message)
    show_place(out, pipeline, failure.cell, failure.line)


def define_runs(parser: ArgumentParser) -> None:
    from kale_ext.cli.commands.history_flags import add_change_flags

    add_notebook_argument(parser)
    set_handler(parser, _runs)
    actions = parser.add_mutually_exclusive_group()
    actions.add_argument(
        "--compare",
        nargs="*",
        metavar="ID",
        help="side by side (default: the last two); part of an id will do",
    )
    add_change_flags(parser, actions)
    parser.add_argument("--trials", action="store_true", help="also list the trials of sweeps")
    add_limit_flag(parser)


def _runs(arguments: Namespace, console: Console) -> Outcome:
    from kale_ext.cli.commands.history_flags import change_history, show_runs_left_behind
    from kale_ext.runs import history

    notebook = existing_path(arguments)
    if changed := change_history(notebook, arguments, console):
        return changed
    if arguments.compare is not None:
        comparison = history.compare_runs(notebook, arguments.compare)
        _show_comparison(console.out, comparison)
        return 0, comparison
    if arguments.limit < 1:
        raise UsageError("--limit must be at least 1.")
    runs = history.latest_and_pinned(history.list_runs(notebook, trials=arguments.trials), arguments.limit)
    _show_runs(console.out, runs)
    show_runs_left_behind(notebook, console)
    return 0, {"runs": runs}


def _show_runs(out: Terminal, runs: Sequence[RunRecord]) -> None:
    if not runs:
        out.line("No runs yet.")
        return
    rows: list[tuple[str, ...]] = [("run", "started", "status", "time", "cached", "parameters", "metrics")]
    # Only the parameters that tell the runs apart
    varied = {name for run in runs for name in run.parameters if _differs(name, runs)}
    for run in runs:
        cached = sum(step.status == "cached" for step in run.steps)
        started = local_time(run.started)
        parameters = (f"{name}={value!r}" for name, value in run.parameters.items() if name in varied)
        metrics = (f"{name}={value_text(value)}" for name, value in _metrics_of(run).items())
        figures = (f"{run.seconds:.1f} s", f"{cached}/{len(run.steps)}")
        rows.append((run.id, started, run.status, *figures, " ".join(parameters), " ".join(metrics)))
    if any(run.name or run.pinned for run in runs):
        labels = ["name", *(f"{'(pinned) ' if run.pinned else ''}{run.name}" for run in runs)]
        rows = [(row[0], label, *row[1:]) for row, label in zip(rows, labels, strict=True)]
    show_table(out, rows, whole=True)


def _differs(parameter: str, runs: Sequence[RunRecord]) -> bool:
    return len({repr(run.parameters.get(parameter)) for run in runs}) > 1


def _show_comparison(out: Terminal, comparison: Comparison) -> None:
    shown = [row for row in comparison.rows if row.differs or row.kind != "code"]
    rows = [(row.kind, row.label, *_compared_values(row), _change_of(row)) for row in shown]
    styles = ["" if row.differs else "dim" for row in shown]
    show_table(out, [("", "", *comparison.runs, "change"), *rows], styles, whole=True)


def _compared_values(row: ComparisonRow) -> list[str]:
    if row.kind == "code":  # The values are digests, which are numbered in their order of appearance.
        versions = list(dict.fromkeys(filter(None, row.values)))
        return ["-" if value is None else f"version {versions.index(value) + 1}" for value in row.values]
    return list(map(repr if row.kind == "parameter" else value_text, row.values))


def _change_of(row: ComparisonRow) -> str:
    """How the last run differs from the first."""
    if not row.differs:
        return ""
    first, last = row.values[0], row.values[-1]
    if type(first) in (int, float) and type(last) in (int, float):
        from decimal import Decimal

        # The difference of the digits that are shown. That of the floats has digits which neither has.
        return f"{Decimal(repr(last)) - Decimal(repr(first)):+g}"
    return "" if row.kind == "seconds" else "differs"
