"""The `diagnose` and `collect` commands, and the short form that a failed run prints."""

import shutil
import textwrap
from argparse import Namespace
from pathlib import Path

from kale_ext.cli.commands.runs import show_table
from kale_ext.cli.terminal import Terminal, counted, short_path
from kale_ext.diagnosis import diagnose as diagnosing
from kale_ext.diagnosis.evidence.models import Collected
from kale_ext.diagnosis.models import Cause, Diagnosis, Unexplained
from kale_ext.model.run import RunRecord

_MAX_IN_SHORT = 5


def diagnose(source: Path, arguments: Namespace, out: Terminal) -> Diagnosis:
    found = diagnosing.diagnose(source, arguments.run, rules=arguments.rules, slow=arguments.slow)
    if not arguments.json:
        _show(out, found, arguments.slow)
    return found


def collect(source: Path, arguments: Namespace, out: Terminal) -> Collected:
    found = diagnosing.collect(source, arguments.output.absolute(), arguments.run)
    for name, fault in found.collectors.items():
        out.line(f"  {name:<10}", (f"failed: {fault}", "yellow") if fault else ("collected", "green"))
    for text in found.notices:
        out.line(("note: ", "yellow"), text)
    out.line(f"Evidence: {short_path(found.folder)} ({counted(len(found.files), 'file')})")
    out.line(("It holds code and logs. Secrets that could be recognised are left out.", "dim"))
    return found


def show_short_form(out: Terminal, notebook: Path, record: RunRecord) -> None:
    """From the record in hand, since a full disk may have kept it from being saved."""
    out.line()
    try:
        found = diagnosing.diagnose(notebook, record)
    except Exception as error:  # The failure has been shown, and nothing here may get in its way.
        out.line(("No diagnosis: ", "yellow"), str(error) or type(error).__name__)
        return
    for cause in found.causes[:_MAX_IN_SHORT]:
        where = ", ".join(filter(None, (cause.step and f"step '{cause.step}'", _place(cause))))
        out.line(
            ("Cause", "red"),
            (f" [{cause.code}]", "dim"),
            f" in {where}" if where else "",
            f": {cause.message}",
        )
        out.line(f"  {cause.remedy}")
    if more := found.causes[_MAX_IN_SHORT:]:
        out.line(f"And {counted(len(more), 'more cause')}.")
    for each in found.unexplained:
        out.line(f"No known cause fits the failure{f' of step {each.step!r}' if each.step else ''}.")
    if found.affected:
        out.line(("Affected: ", "dim"), textwrap.shorten(", ".join(found.affected), 300, placeholder=" ..."))
    for change in found.changes[:_MAX_IN_SHORT]:
        out.line(("Since the last good run: ", "dim"), change.message)
    out.line((f"More: kale-ext diagnose {short_path(notebook)}", "dim"))


def _show(out: Terminal, found: Diagnosis, slow: bool) -> None:
    out.line((f"Run {found.run}" if found.run else "Pods", "bold"), f": {found.status}")
    for text in found.notices:
        out.line(("note: ", "yellow"), text)
    rows = [(cause.code, cause.step or "", _place(cause)) for cause in found.causes]
    rows += [("unknown", each.step or "", _place(each)) for each in found.unexplained]
    if rows:
        out.line()
        show_table(out, [("cause", "step", "place"), *rows], [""] * len(rows))
    elif found.status == "succeeded":
        out.line((f"Nothing went wrong{', and nothing held it up' if slow else ''}.", "green"))
    for cause in found.causes:
        _show_cause(out, cause)
    for each in found.unexplained:
        out.line()
        out.line(
            (f"No known cause fits{f' step {each.step!r}' if each.step else ''}: ", "yellow"), each.message
        )
        for line in each.traceback.splitlines()[-40:]:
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
    width = max(shutil.get_terminal_size().columns - 14, 40) if out.is_live else len(text) + 1
    lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    for number, line in enumerate(lines):
        out.line((f"  {'' if number else label:<11}", "dim"), line)


def _place(found: Cause | Unexplained) -> str:
    return ", ".join(filter(None, (found.place, f"line {found.line}" if found.line else "")))
