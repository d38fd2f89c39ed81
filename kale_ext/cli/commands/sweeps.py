"""The commands that run a sweep and show its views."""

import sys
from argparse import Namespace
from datetime import datetime
from pathlib import Path

from kale_ext.api.pipeline import Pipeline
from kale_ext.cli.assignments import assignments
from kale_ext.cli.commands.notebook import show_cautions
from kale_ext.cli.commands.runs import short_value, show_table
from kale_ext.cli.run_options import run_options
from kale_ext.cli.signals import on_interrupt
from kale_ext.cli.terminal import Terminal
from kale_ext.model.sweep import SweepRecord, Table, Trial
from kale_ext.sweeps import history
from kale_ext.util.json_codec import encode

_STYLES = {"Succeeded": "green", "Failed": "red", "MetricsUnavailable": "red", "EarlyStopped": "blue"}


def sweep(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> tuple[int, object]:
    if arguments.csv:
        history.check_writable(arguments.csv.absolute())
    parameters = assignments(arguments.parameter, "-p", "alpha=0.1")
    options = run_options(arguments, "sweep")
    prepared = pipeline.prepare_sweep(parameters, resume=arguments.resume, seed=arguments.seed, **options)
    show_cautions(errors := Terminal(sys.stderr), pipeline)
    with on_interrupt(prepared.cancel):
        record = prepared.execute(SweepProgress(errors, prepared.record).update)
    document = show_sweep(out, record, arguments.csv)
    if record.status == "cancelled":
        out.line("The same command goes on with it.")
    return int(record.status != "succeeded"), document


class SweepProgress:
    """A line for each trial that ends, above a status line if there is a terminal."""

    def __init__(self, terminal: Terminal, record: SweepRecord) -> None:
        self._terminal, self._told = terminal, set[str]()
        self._ended = {trial.name for trial in record.trials if trial.status in _STYLES}

    def update(self, record: SweepRecord) -> None:
        terminal, spec = self._terminal, record.spec
        terminal.write("\r\x1b[K" if terminal.is_live else "")
        for text in (text for text in record.notices if text not in self._told):
            self._told.add(text)
            terminal.line(("note: ", "yellow"), text)
        for trial in (t for t in record.trials if t.status in _STYLES and t.name not in self._ended):
            self._ended.add(trial.name)
            value = trial.metrics.get(spec.objective.metric)
            terminal.line(
                f"  [{len(self._ended)}/{spec.max_trials}] ",
                (f"{trial.status:<13}", _STYLES[trial.status]),
                f"{trial.name}  {_settings(trial)}  ",
                "" if value is None else f"{spec.objective.metric}={short_value(value)}",
                ("  best so far" if trial.name == record.best else "", "green"),
                (trial.reason if value is None else "", "dim"),
            )
        if terminal.is_live and record.status == "running":
            terminal.write(f"  {sum(trial.status == 'Running' for trial in record.trials)} running")


def _settings(trial: Trial) -> str:
    return " ".join(f"{name}={_cell(value)}" for name, value in trial.parameters.items())


def _cell(value: object) -> str:
    """A line break would tear the table."""
    return short_value(repr(value) if isinstance(value, str) and not value.isprintable() else value)


def show_sweep(out: Terminal, record: SweepRecord, csv: Path | None) -> object:
    """Also gives its JSON document."""
    table = history.trial_table(record)
    show_view(out, table, csv, ["green" if trial.name == record.best else "" for trial in record.trials])
    out.line(f"Sweep {record.id}: {record.status}. {record.reason}".strip())
    for trial in (trial for trial in record.trials if trial.name == record.best):
        metric = record.spec.objective.metric
        out.line((f"Best: {trial.name}", "green"), f", {metric}={short_value(trial.metrics[metric])}")
        out.line("  " + " ".join(f"{name} = {value!r};" for name, value in trial.parameters.items())[:-1])
    return {**encode(record), "table": table}


def show_view(out: Terminal, table: Table, csv: Path | None, styles: list[str] | None = None) -> None:
    rows = [[_cell(value) for value in row] for row in table.rows]
    show_table(out, [table.columns, *rows], styles or [""] * len(rows))
    if csv:
        history.write_csv(csv, table)


def show_sweeps(notebook: Path, arguments: Namespace, out: Terminal) -> object:
    if not (arguments.sweep or arguments.trial or arguments.csv):
        _show_list(out, records := history.list_sweeps(notebook))
        return {"sweeps": records}
    record = history.find_sweep(notebook, arguments.sweep)
    if not arguments.trial:
        return show_sweep(out, record, arguments.csv)
    table = history.series(history.points_of(notebook, record, arguments.trial), record.spec.objective)
    show_view(out, table, arguments.csv)
    return table


def _show_list(out: Terminal, records: list[SweepRecord]) -> None:
    if not records:
        out.line("No sweeps yet.")
        return
    rows = [("sweep", "started", "status", "algorithm", "trials", "best")]
    for record in records:
        metric, started = record.spec.objective.metric, datetime.fromisoformat(record.started).astimezone()
        best = "".join(
            f"{metric}={short_value(t.metrics[metric])}" for t in record.trials if t.name == record.best
        )
        counted = f"{len(record.trials)}/{record.spec.max_trials}"
        rows.append(
            (record.id, f"{started:%Y-%m-%d %H:%M}", record.status, record.spec.algorithm, counted, best)
        )
    show_table(out, rows, [""] * len(records))
