"""`run --each`: shows a backfill's runs as they go, and ends with a table."""

from argparse import Namespace
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from kale_ext.api.pipeline import Pipeline
from kale_ext.cli.commands.run_results import show_failures, show_preview
from kale_ext.cli.progress import progress_of
from kale_ext.cli.signals import on_interrupt
from kale_ext.cli.tables import metrics_of, shortened, show_table, value_text
from kale_ext.cli.terminal import STATUS_STYLES, Console, Terminal, counted, short_path
from kale_ext.model.errors import UsageError
from kale_ext.model.run import RunRecord
from kale_ext.runs.backfill import Backfill, combinations, shown_varied
from kale_ext.runs.options import RunOptions
from kale_ext.runs.selection import reached_by

_MIN_SECONDS_NOTED = 1.0


def preview_each(
    pipeline: Pipeline,
    each: Mapping[str, list[str]],
    fixed: Mapping[str, Any],
    options: RunOptions,
    out: Terminal,
) -> tuple[int, object]:
    """Show a dry run for each value. Each is of the cache as it is now, before any of the runs."""
    previews = []
    for varied in combinations(each, fixed):
        previews.append(pipeline.preview({**fixed, **varied}, **options))
        out.line((_title(shown_varied(pipeline.plan, varied)), "bold"))
        show_preview(out, previews[-1])
    return 0, {"runs": previews}


def run_each(
    pipeline: Pipeline, backfill: Backfill, arguments: Namespace, console: Console
) -> tuple[int, object]:
    """Execute a backfill. The exit status is 0 only if every run has succeeded."""
    records: list[RunRecord] = []
    outputs: list[str] = []
    stopped: dict[str, str] = {}
    with on_interrupt(backfill.cancel), closing(backfill.runs()) as runs:
        try:
            for varied, run in zip(backfill.varied, runs, strict=False):
                console.errors.line((f"[{len(records) + 1}/{len(backfill.varied)}] {_title(varied)}", "bold"))
                with progress_of(run, arguments, console.errors) as progress:
                    record = run.execute(progress.update)
                records.append(record)
                outputs.append(short_path(run.output) if run.output else "")
                show_failures(console.errors, pipeline, record)
        except (UsageError, OSError) as error:
            if not records:
                raise
            console.errors.error(str(error))  # The table must still say which runs are done.
            stopped = {"error": str(error)}
    _note_unshared_steps(console.errors, pipeline, records, set(backfill.varied[0]))
    _show_table(console.out, backfill.varied, records, outputs)
    not_run = backfill.varied[len(records) :]
    has_failed = bool(not_run) or any(record.status != "succeeded" for record in records)
    return int(has_failed), {"runs": records, **({"not_run": not_run} if not_run else {}), **stopped}


def _title(varied: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in varied.items())


def _note_unshared_steps(
    out: Terminal, pipeline: Pipeline, records: Sequence[RunRecord], names: set[str]
) -> None:
    """Name the slow steps that no value reaches, and that each run has had to repeat all the same."""
    parts = reached_by(pipeline.plan, frozenset(names))
    reached = {part.step for part in pipeline.plan.parts if part.id in parts}
    repeated = {
        step.name: step.reason
        for record in records[1:]
        for step in record.steps
        if step.reason_code == "uncacheable"
        and step.seconds >= _MIN_SECONDS_NOTED
        and step.name not in reached
    }
    out.notes(f"The runs did not share '{name}': {reason}." for name, reason in repeated.items())


def _show_table(
    out: Terminal, varied: Sequence[Mapping[str, Any]], records: Sequence[RunRecord], outputs: Sequence[str]
) -> None:
    metrics = list(dict.fromkeys(label for record in records for label in metrics_of(record)))
    results = [
        {
            "status": record.status,
            "time": f"{record.seconds:.1f} s",
            "cached": f"{sum(step.status == 'cached' for step in record.steps)}/{len(record.steps)}",
            "run": record.id,
            "output": output,
            "failure": _failure_of(record),
        }
        for record, output in zip(records, outputs, strict=True)
    ]
    results += [{"status": "not run"}] * (len(varied) - len(records))
    before = [name for name in ("status", "time", "cached") if name in results[0]]
    after = [name for name in ("run", "output", "failure") if any(each.get(name) for each in results)]
    rows = [[*varied[0], *before, *metrics, *after]]
    for number, (values, result) in enumerate(zip(varied, results, strict=True)):
        measured = metrics_of(records[number]) if number < len(records) else {}
        rows.append(
            [
                *map(str, values.values()),
                *(result.get(name, "") for name in before),
                *(value_text(measured.get(label)) for label in metrics),
                *(result.get(name, "") for name in after),
            ]
        )
    statuses = [each["status"] for each in results]
    out.line()
    styles = ["" if status == "succeeded" else STATUS_STYLES.get(status, "dim") for status in statuses]
    show_table(out, rows, styles, whole=True)
    counts = ", ".join(f"{count} {status}" for status, count in Counter(statuses).items())
    out.line(f"{counted(len(varied), 'run')} in {sum(record.seconds for record in records):.1f} s: {counts}.")


def _failure_of(record: RunRecord) -> str:
    """The first line of the run's first failure, cut to fit a table."""
    failures = (f"{step.name}: {step.error.message}" for step in record.all_steps if step.error)
    return shortened(next(failures, record.error.message if record.error else "").partition("\n")[0])
