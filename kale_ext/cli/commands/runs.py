"""The `runs` command, which lists and compares past runs."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from kale_ext.cli.commands.common import (
    Outcome,
    add_limit_flag,
    add_notebook_argument,
    existing_path,
    set_handler,
)
from kale_ext.cli.tables import local_time, metrics_of, show_table, value_text
from kale_ext.cli.terminal import Console, Terminal
from kale_ext.model.errors import UsageError

if TYPE_CHECKING:
    from kale_ext.model.history import Comparison, ComparisonRow
    from kale_ext.model.run import RunRecord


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
        metrics = (f"{name}={value_text(value)}" for name, value in metrics_of(run).items())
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
