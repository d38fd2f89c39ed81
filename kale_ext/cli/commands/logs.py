"""The `logs` command, which reads or follows what a run's steps print."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from kale_ext.cli.commands.common import (
    Outcome,
    add_notebook_argument,
    add_run_id_flag,
    existing_path,
    set_handler,
)
from kale_ext.cli.terminal import STATUS_STYLES, Console, Terminal

if TYPE_CHECKING:
    from kale_ext.model.logs import LogLine
    from kale_ext.model.run import RunRecord, StepRecord


def define_logs(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    set_handler(parser, _logs)
    parser.add_argument("step", nargs="?", metavar="STEP", help="only this step (default: all steps)")
    add_run_id_flag(parser)
    parser.add_argument("-f", "--follow", action="store_true", help="go on until the run or the step ends")


def _logs(arguments: Namespace, console: Console) -> Outcome:
    from kale_ext.cli.log_lines import show_log_lines
    from kale_ext.runs.logs.stored import StoredLogs

    logs = StoredLogs(existing_path(arguments), arguments.step, arguments.run)
    kept: list[LogLine] = []
    for batch in logs.batches(arguments.follow):
        lines = list(batch) if arguments.json else batch
        if arguments.json:
            kept += lines
        if arguments.follow or not arguments.json:
            show_log_lines(console.out, lines, with_names=arguments.step is None)
        if console.out.is_closed and not arguments.json:  # As after `| head`
            return 0, None
    _show_status(console.errors, logs.record, logs.steps()[0] if arguments.step else None)
    return 0, logs.summary(kept)


def _show_status(out: Terminal, record: RunRecord, step: StepRecord | None) -> None:
    """Say whose lines those were, and whether they are all."""
    subject = f"Step '{step.name}' of run {record.id}: " if step else f"Run {record.id}: "
    status = step.status if step else record.status
    failure = (step.error or record.error) if step else record.first_failure
    if failure and status in ("failed", "cancelled"):
        remark = failure.message.partition("\n")[0]
    elif status in ("running", "waiting"):
        remark = "Add --follow to see more as it comes."
    else:
        remark = f"It printed this in run {step.origin}." if step and step.origin else ""
    out.line((subject, "dim"), (status, STATUS_STYLES.get(status, "")), (f". {remark}".rstrip(), "dim"))
