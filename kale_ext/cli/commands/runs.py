"""Dry runs, the list of runs, comparisons and freed space, as text."""

from collections.abc import Sequence
from datetime import datetime

from kale_ext.cli.terminal import STATUS_STYLES, Terminal, counted
from kale_ext.model.cache import Preview
from kale_ext.model.history import Comparison, GcResult
from kale_ext.model.run import RunRecord
from kale_ext.runs.formatting import amount, expectation

_WIDEST = 60


def show_preview(out: Terminal, preview: Preview) -> None:
    shown = [*(step for step in preview.setup if step.name == "(setup)"), *preview.steps]
    width = min(max(len(step.name) for step in shown), 40)
    for text in preview.notices:
        out.line(("note: ", "yellow"), text)
    for step in shown:
        style = STATUS_STYLES.get(step.status, "yellow")
        out.line((f"  {step.status:<11}", style), f"{step.name:<{width}}  ", (step.reason, "dim"))
    out.line(expectation(preview.estimate) or "Nothing has to run.")


def show_runs(out: Terminal, runs: Sequence[RunRecord]) -> None:
    if not runs:
        out.line("No runs yet.")
        return
    rows = [("run", "started", "status", "time", "cached", "parameters", "metrics")]
    # Only those that tell the runs apart
    varied = {name for run in runs for name in run.parameters if _differs(name, runs)}
    for run in runs:
        cached = sum(step.status == "cached" for step in run.steps)
        started = f"{datetime.fromisoformat(run.started).astimezone():%Y-%m-%d %H:%M}"
        parameters = (f"{name}={value!r}" for name, value in run.parameters.items() if name in varied)
        metrics = (f"{name}={short_value(value)}" for name, value in (run.metrics | run.metric_flags).items())
        figures = (f"{run.seconds:.1f} s", f"{cached}/{len(run.steps)}")
        rows.append((run.id, started, run.status, *figures, " ".join(parameters), " ".join(metrics)))
    show_table(out, rows, [""] * len(runs))


def _differs(parameter: str, runs: Sequence[RunRecord]) -> bool:
    return len({repr(run.parameters.get(parameter)) for run in runs}) > 1


def show_comparison(out: Terminal, comparison: Comparison) -> None:
    rows, styles = [("", "", *comparison.runs, "change")], []
    for row in comparison.rows:
        if row.kind == "code" and not row.differs:
            continue
        first, last = row.values[0], row.values[-1]
        texts = [short_value(value) if row.kind != "parameter" else repr(value) for value in row.values]
        if row.kind == "code":
            texts = [
                "-" if value is None else f"version {_number_of(value, row.values)}" for value in row.values
            ]
        is_number = all(type(value) in (int, float) for value in (first, last))
        change = f"{last - first:+.6g}" if is_number and row.differs else "differs" if row.differs else ""
        rows.append((row.kind, row.name, *texts, change if row.kind != "seconds" or is_number else ""))
        styles.append("" if row.differs else "dim")
    show_table(out, rows, styles)


def _number_of(version: str, versions: list[str | None]) -> int:
    return list(dict.fromkeys(filter(None, versions))).index(version) + 1


def short_value(value: object) -> str:
    return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def show_table(out: Terminal, rows: Sequence[Sequence[str]], styles: list[str]) -> None:
    cut = [[text if len(text) <= _WIDEST else f"{text[: _WIDEST - 3]}..." for text in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cut, strict=True)]
    for row, style in zip(cut, ["bold", *styles], strict=True):
        out.line(("  ".join(map(str.ljust, row, widths)).rstrip(), style))


def show_freed(out: Terminal, freed: GcResult, dry_run: bool) -> None:
    for text in freed.notices:
        out.line(("note: ", "yellow"), text)
    runs = counted(len(freed.runs), "run")
    what = f"{counted(freed.entries, 'cached result')}, and the logs and values of {runs}"
    out.line(
        f"{'Would free' if dry_run else 'Freed'} {amount('disk', freed.freed)}",
        f": {what}." if freed.entries or freed.runs else ".",
        f" That leaves {amount('disk', freed.size)}, with --max-size {amount('disk', freed.max_size)}.",
    )
    if freed.size > freed.max_size:
        live = (
            f", and all of {counted(len(freed.in_progress), 'run')} in progress" if freed.in_progress else ""
        )
        out.line(f"The records of runs always stay{live}.")
