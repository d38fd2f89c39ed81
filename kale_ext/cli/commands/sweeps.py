"""The `sweep` and `sweeps` commands, and the progress and tables that the Katib commands show too."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from kale_ext.cli.assignments import add_parameter_flag, parameters_of
from kale_ext.cli.commands.common import (
    Outcome,
    add_force_flag,
    add_notebook_argument,
    existing_path,
    set_handler,
    with_pipeline,
)
from kale_ext.cli.problems import show_warnings
from kale_ext.cli.run_options import add_option_flags, run_options
from kale_ext.cli.signals import on_interrupt
from kale_ext.cli.tables import local_time, show_table, value_text
from kale_ext.cli.terminal import Console, Terminal

if TYPE_CHECKING:
    from kale_ext.api.pipeline import Pipeline
    from kale_ext.model.sweep import SweepRecord, Table, Trial
    from kale_ext.output_file import OutputFile

_ENDED_STYLES = {"Succeeded": "green", "Failed": "red", "MetricsUnavailable": "red", "EarlyStopped": "blue"}
"""The style of each status with which a trial ends for good."""


def add_csv_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write the table to this file")
    add_force_flag(parser)


def add_points_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--points", action="store_true", help="show every logged point, with its index")


def csv_file_of(arguments: Namespace) -> OutputFile | None:
    """The file that `--csv` names. Raises UsageError if it must not be written."""
    from kale_ext.sweeps import history

    return history.csv_file(arguments.csv, arguments.force) if arguments.csv else None


def define_sweep(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    set_handler(parser, with_pipeline(_sweep, empty_result={"trials": [], "best": None}))
    add_parameter_flag(parser)
    add_option_flags(parser, "sweep")
    parser.add_argument("--seed", type=int, metavar="N", help="make the search repeatable")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--resume", metavar="ID", help="go on with this sweep (default: an interrupted one)")
    which.add_argument("--new", action="store_false", dest="resume", default=None, help="start a new sweep")
    add_csv_flag(parser)


def _sweep(pipeline: Pipeline, arguments: Namespace, console: Console) -> Outcome:
    csv = csv_file_of(arguments)
    parameters = parameters_of(arguments)
    options = run_options(arguments, "sweep")
    prepared = pipeline.prepare_sweep(parameters, resume=arguments.resume, seed=arguments.seed, **options)
    show_warnings(console.errors, pipeline)
    with on_interrupt(prepared.cancel), SweepProgress(console.errors, prepared.record) as progress:
        record = prepared.execute(progress.update)
    document = show_sweep(console.out, record, csv)
    if record.status == "cancelled":
        console.out.line("The same command goes on with it.")
    return int(record.status != "succeeded"), document


def define_sweeps(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    set_handler(parser, _sweeps)
    parser.add_argument("sweep", nargs="?", metavar="ID", help="a sweep's id, part of one, or 'last'")
    parser.add_argument("--trial", metavar="NAME", help="show this trial's metrics over time")
    add_points_flag(parser)
    add_csv_flag(parser)


def _sweeps(arguments: Namespace, console: Console) -> Outcome:
    from kale_ext.sweeps import history, tables

    notebook, csv = existing_path(arguments), csv_file_of(arguments)
    if not (arguments.sweep or arguments.trial or arguments.points or arguments.csv):
        records = history.list_sweeps(notebook)
        _show_sweep_list(console.out, records)
        return 0, {"sweeps": records}
    record = history.find_sweep(notebook, arguments.sweep)
    if arguments.points:
        table = history.all_points(notebook, record, arguments.trial)
    elif arguments.trial:
        table = tables.series(history.points_of(notebook, record, arguments.trial), record.spec.objective)
    else:
        return 0, show_sweep(console.out, record, csv)
    show_sweep_table(console.out, table, csv, shown=tables.with_metric_labels(table, record.metric_labels))
    return 0, table


class SweepProgress:
    """Shows a line for each trial that ends. A status line stays below them during the `with` block."""

    def __init__(self, terminal: Terminal, record: SweepRecord) -> None:
        self._terminal = terminal
        self._notices_shown: set[str] = set()
        self._ended = {trial.name for trial in record.trials if trial.status in _ENDED_STYLES}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._terminal.set_status("")

    def update(self, record: SweepRecord) -> None:
        for text in record.notices:
            if text not in self._notices_shown:
                self._notices_shown.add(text)
                self._terminal.notes([text])
        for trial in record.trials:
            if trial.status in _ENDED_STYLES and trial.name not in self._ended:
                self._ended.add(trial.name)
                self._show_trial(record, trial)
        if self._terminal.is_live:
            running = sum(trial.status == "Running" for trial in record.trials)
            self._terminal.set_status(f"  {running} running" if record.status == "running" else "")

    def _show_trial(self, record: SweepRecord, trial: Trial) -> None:
        value = trial.metrics.get(record.spec.objective.metric)
        parameters = " ".join(f"{name}={_cell_text(given)}" for name, given in trial.parameters.items())
        self._terminal.line(
            f"  [{len(self._ended)}/{record.spec.max_trials}] ",
            (f"{trial.status:<13}", _ENDED_STYLES[trial.status]),
            f"{trial.name}  {parameters}  ",
            "" if value is None else _objective_text(record, trial),
            ("  best so far" if trial.name == record.best else "", "green"),
            (trial.reason if value is None else "", "dim"),
        )


def show_sweep(out: Terminal, record: SweepRecord, csv: OutputFile | None) -> object:
    """Show a sweep's trial table and its best trial, and return its JSON document."""
    from kale_ext.sweeps import tables
    from kale_ext.util.json_codec import encode

    table = tables.trial_table(record)
    styles = ["green" if trial.name == record.best else "" for trial in record.trials]
    show_sweep_table(out, table, csv, styles, tables.trial_table(record, for_people=True))
    out.line(f"Sweep {record.id}: {record.status}. {record.reason}".strip())
    if best := _best_trial(record):
        out.line((f"Best: {best.name}", "green"), f", {_objective_text(record, best)}")
        out.line("  " + "; ".join(f"{name} = {value!r}" for name, value in best.parameters.items()))
    return {**encode(record), "table": table}


def show_sweep_table(
    out: Terminal,
    table: Table,
    csv: OutputFile | None,
    styles: list[str] | None = None,
    shown: Table | None = None,
) -> None:
    """Show a trial table or a trial's series, and also write it to `csv` if that is given.

    `shown` is the table as people are to see it, if that differs.
    """
    from kale_ext.sweeps import history

    shown = shown or table
    rows = [[_cell_text(value) for value in row] for row in shown.rows]
    show_table(out, [shown.columns, *rows], styles or None, whole=True)
    if csv:
        history.write_csv(csv, table)


def _show_sweep_list(out: Terminal, records: list[SweepRecord]) -> None:
    if not records:
        out.line("No sweeps yet.")
        return
    rows = [("sweep", "started", "status", "algorithm", "trials", "best")]
    for record in records:
        best = _best_trial(record)
        objective = _objective_text(record, best) if best else ""
        trials = f"{len(record.trials)}/{record.spec.max_trials}"
        started = local_time(record.started)
        rows.append((record.id, started, record.status, record.spec.algorithm, trials, objective))
    show_table(out, rows, whole=True)


def _best_trial(record: SweepRecord) -> Trial | None:
    return next((trial for trial in record.trials if trial.name == record.best), None)


def _objective_text(record: SweepRecord, trial: Trial) -> str:
    metric = record.spec.objective.metric
    return f"{record.metric_labels.get(metric, metric)}={value_text(trial.metrics[metric])}"


def _cell_text(value: object) -> str:
    """A value on one line. Text with a line break is quoted, as it would tear the table."""
    return value_text(repr(value) if isinstance(value, str) and not value.isprintable() else value)
