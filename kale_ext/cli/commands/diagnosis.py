"""The `diagnose` and `collect` commands, and the short diagnosis that a failed run prints."""

from __future__ import annotations

import logging
import shlex
import shutil
import textwrap
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from kale_ext.cli.commands.common import (
    Outcome,
    add_notebook_argument,
    add_run_id_flag,
    existing_path,
    set_handler,
)
from kale_ext.cli.tables import show_table
from kale_ext.cli.terminal import Console, Terminal, counted, short_path
from kale_ext.cli.tracebacks import short_traceback

if TYPE_CHECKING:
    from kale_ext.diagnosis.models import Cause, Diagnosis, Unexplained
    from kale_ext.model.run import RunRecord

_LOG = logging.getLogger(__name__)

_MAX_SHORT_ITEMS = 5


def define_diagnose(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    set_handler(parser, _diagnose)
    parser.add_argument(
        "--rules",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a TOML file of your own rules",
    )
    parser.add_argument("--slow", action="store_true", help="also say what made the run slow")
    add_run_id_flag(parser)


def _diagnose(arguments: Namespace, console: Console) -> Outcome:
    from kale_ext.diagnosis.diagnose import diagnose

    source = existing_path(arguments, may_be_folder=True)
    diagnosis = diagnose(source, arguments.run, rules=arguments.rules, slow=arguments.slow)
    if not arguments.json:
        _show_diagnosis(console.out, diagnosis, arguments.slow)
    return 0, diagnosis


def define_collect(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    set_handler(parser, _collect)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="a new folder")
    add_run_id_flag(parser)


def _collect(arguments: Namespace, console: Console) -> Outcome:
    from kale_ext.diagnosis.diagnose import collect

    out = console.out
    found = collect(existing_path(arguments, may_be_folder=True), arguments.output.absolute(), arguments.run)
    for name, fault in found.collectors.items():
        out.line(f"  {name:<10}", (f"failed: {fault}", "yellow") if fault else ("collected", "green"))
    out.notes(found.notices)
    out.line(f"Evidence: {short_path(found.folder)} ({counted(len(found.files), 'file')})")
    out.line(("It holds code and logs. Secrets that could be recognised are left out.", "dim"))
    return 0, found


def show_short_diagnosis(out: Terminal, notebook: Path, record: RunRecord) -> None:
    """Show the causes of a run that has just failed.

    This takes the record itself, since a full disk may have kept it from being saved.
    """
    from kale_ext.diagnosis.diagnose import diagnose

    out.line()
    try:
        found = diagnose(notebook, record)
    except Exception as error:  # The failure has been shown, and nothing here may get in its way.
        _LOG.debug("The diagnosis failed", exc_info=True)
        out.line(("No diagnosis: ", "yellow"), str(error) or type(error).__name__)
    else:
        _show_causes(out, found)
    for hint in failure_hints(notebook, record):
        out.line((hint, "dim"))
    out.line((f"More: kale-ext diagnose {shlex.quote(short_path(notebook))}", "dim"))


def failure_hints(notebook: Path, record: RunRecord) -> list[str]:
    """The lines that give the commands for reading a failed run's output, and for debugging its step."""
    failed = next((step for step in record.all_steps if step.status == "failed"), None)
    path = short_path(notebook)
    words = [f"./{path}" if path.startswith("-") else path]
    if failed and failed.kind == "step":
        words.append(failed.name)
    arguments = shlex.join([*words, "--run", record.id])
    hints = [f"Output: kale-ext logs {arguments}"] if any(step.logs for step in record.all_steps) else []
    if failed and failed.error and failed.error.kind in ("exception", "exit", "runtime"):
        hints.append(f"Debug: kale-ext debug {arguments}")
    return hints


def _show_causes(out: Terminal, found: Diagnosis) -> None:
    for cause in found.causes[:_MAX_SHORT_ITEMS]:
        step = f"step '{cause.step}'" if cause.step else ""
        where = ", ".join(filter(None, (step, _place(cause))))
        out.line(
            ("Cause", "red"),
            (f" [{cause.code}]", "dim"),
            f" in {where}" if where else "",
            f": {cause.message}",
        )
        out.line(f"  {cause.remedy}")
    if more := found.causes[_MAX_SHORT_ITEMS:]:
        out.line(f"And {counted(len(more), 'more cause')}.")
    for each in found.unexplained:
        of_step = f" of step {each.step!r}" if each.step else ""
        out.line(f"No known cause fits the failure{of_step}.")
    if found.affected:
        out.line(("Affected: ", "dim"), textwrap.shorten(", ".join(found.affected), 300, placeholder=" ..."))
    for change in found.changes[:_MAX_SHORT_ITEMS]:
        out.line(("Since the last good run: ", "dim"), change.message)


def _show_diagnosis(out: Terminal, found: Diagnosis, slow: bool) -> None:
    out.line((f"Run {found.run}" if found.run else "Pods", "bold"), f": {found.status}")
    out.notes(found.notices)
    rows = [(cause.code, cause.step or "", _place(cause)) for cause in found.causes]
    rows += [("unknown", each.step or "", _place(each)) for each in found.unexplained]
    if rows:
        out.line()
        show_table(out, [("cause", "step", "place"), *rows])
    elif found.status == "succeeded":
        out.line((f"Nothing went wrong{', and nothing held it up' if slow else ''}.", "green"))
    for cause in found.causes:
        _show_cause(out, cause)
    for each in found.unexplained:
        out.line()
        step = f" step {each.step!r}" if each.step else ""
        out.line((f"No known cause fits{step}: ", "yellow"), each.message)
        for line in short_traceback(each.traceback):
            out.line(f"  {line}")
    if found.affected:
        out.line()
        out.line(("Affected: ", "bold"), ", ".join(found.affected))
    if found.last_good_run and (rows or found.changes):
        out.line()
        out.line((f"Since the last good run, {found.last_good_run}", "bold"))
        for change in found.changes:
            _show_field(out, change.kind, change.message)
        if not found.changes:
            out.line(("  No change was found in code, parameters, data or packages.", "dim"))


def _show_cause(out: Terminal, cause: Cause) -> None:
    out.line()
    out.line((cause.code, "red"), f" in step '{cause.step}'" if cause.step else "")
    _show_field(out, "what", cause.message)
    _show_field(out, "where", ": ".join(filter(None, (_place(cause), cause.source[:200]))))
    for number, text in enumerate(cause.evidence):
        _show_field(out, "" if number else "evidence", text)
    links = (f"{effect.code} ({effect.step})" if effect.step else effect.code for effect in cause.chain)
    _show_field(out, "chain", " -> ".join(links))
    _show_field(out, "remedy", cause.remedy)


def _show_field(out: Terminal, label: str, text: str) -> None:
    """Show labelled text, wrapped only on a terminal."""
    width = max(shutil.get_terminal_size().columns - 14, 40) if out.is_live else len(text) + 1
    lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    for number, line in enumerate(lines):
        out.line((f"  {'' if number else label:<11}", "dim"), line)


def _place(found: Cause | Unexplained) -> str:
    return ", ".join(filter(None, (found.place, f"line {found.line}" if found.line else "")))
