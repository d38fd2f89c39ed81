"""The `report` and `lineage` commands."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from kale_ext.cli.commands.common import (
    Outcome,
    add_force_flag,
    add_notebook_argument,
    add_run_id_flag,
    existing_path,
    set_handler,
)
from kale_ext.cli.tables import show_table
from kale_ext.cli.terminal import Console, Terminal, counted

if TYPE_CHECKING:
    from kale_ext.model.report import LineageSide, Provenance, Report, Statement

_MAX_STATEMENTS = 10
_MAX_STEPS = 25
_MAX_RELATED = 30


def define_report(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    set_handler(parser, _report)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="the page (default: in the run's folder)"
    )
    parser.add_argument(
        "--reader",
        action="store_true",
        help="write the Markdown and outputs, with no code (default file: NB.html)",
    )
    add_force_flag(parser)
    add_run_id_flag(parser)


def _reader_report(arguments: Namespace, console: Console) -> Outcome:
    from kale_ext.runs.reader_report import write_reader_report

    notebook = existing_path(arguments)
    output = arguments.output or arguments.notebook.with_suffix(".html")
    report = write_reader_report(notebook, output, arguments.run, arguments.force)
    console.errors.notes(report.notices)
    console.out.line(f"Wrote {output}: the report of run {report.run} ({report.status})")
    return 0, report


def _report(arguments: Namespace, console: Console) -> Outcome:
    if arguments.reader:
        return _reader_report(arguments, console)
    from kale_ext.reports.report_file import write_report

    report = write_report(existing_path(arguments), arguments.run, arguments.output, arguments.force)
    if not arguments.json:
        _show_report(console.out, report)
        if report.html:
            console.out.line()
            console.out.line(("The whole report: ", "bold"), report.html)
    return 0, report


def _show_report(out: Terminal, report: Report) -> None:
    out.line((f"Run {report.run.id}", "bold"), f": {report.run.status}, {report.run.seconds:.1f} s")
    out.notes(report.notices)
    _show_longest_steps(out, report)
    _show_slowest_statements(out, report)


def _show_longest_steps(out: Terminal, report: Report) -> None:
    longest = {step.name for step in sorted(report.steps, key=lambda step: -step.seconds)[:_MAX_STEPS]}
    steps = [step for step in report.steps if step.name in longest]
    rows: list[tuple[str, ...]] = [
        (
            "step",
            "status",
            "time",
            "waiting",
            "launch",
            "start-up",
            "loading",
            "code",
            "showing",
            "saving",
            "memory",
            "",
        )
    ]
    for step in steps:
        seconds = (
            "" if step.origin else f"{each:.2f}" for each in (step.seconds, *asdict(step.phases).values())
        )
        mark = f"saved {step.saved_seconds:.2f}" if step.origin else "critical" if step.critical else ""
        rows.append((step.name, step.status, *seconds, _size(step.memory), mark))
    elapsed = (report.run.seconds, *asdict(report.elapsed).values())
    rows.append(("elapsed", "", *(f"{each:.2f}" for each in elapsed), "", ""))
    out.line()
    show_table(out, rows, [""] * len(steps) + ["dim"])
    if hidden := len(report.steps) - len(steps):
        out.line((f"{counted(hidden, 'shorter step')} not shown.", "dim"))
    if report.run.queued_seconds:
        out.line((f"The run waited {report.run.queued_seconds:.2f} s for another to end.", "dim"))


def _show_slowest_statements(out: Terminal, report: Report) -> None:
    slowest = [statement for statement in report.statements[:_MAX_STATEMENTS] if statement.weight >= 0.01]
    if not slowest:
        return
    titles = {cell.cell: cell.title for cell in report.cells}
    rows = [("seconds", "cpu", "memory", "step", "place", "statement")]
    for statement in slowest:
        seconds = f"{statement.seconds:.2f}{'' if statement.finished else '+'}"
        figures = (seconds, f"{statement.cpu_seconds:.2f}", _size(statement.memory))
        place = f"{titles[statement.cell]}, line {statement.line}"
        step = f"{statement.step}, cached" if statement.cached else statement.step
        rows.append((*figures, step, place, _first_line(statement)))
    out.line()
    show_table(out, rows)
    for statement in slowest[:3]:
        if statement.inside:
            _show_inside(out, statement, titles)


def _show_inside(out: Terminal, statement: Statement, titles: dict[str, str]) -> None:
    """Show the calls that sampling found inside a statement, as a tree."""
    out.line()
    out.line(("Inside ", "bold"), _first_line(statement))
    for call in statement.inside:
        where = titles.get(call.file.removeprefix("<cell ").removesuffix(">"), call.file)
        place = f"  {where}, line {call.line}" if call.line else ""
        out.line(f"{call.seconds:7.2f}  {'  ' * call.depth}{call.function}", (place, "dim"))


def define_lineage(parser: ArgumentParser) -> None:
    add_notebook_argument(parser)
    set_handler(parser, _lineage)
    parser.add_argument("name", metavar="NAME", help="the variable or metric")
    parser.add_argument("--step", metavar="STEP", help="as it stood after this step (default: at the end)")
    add_run_id_flag(parser)


def _lineage(arguments: Namespace, console: Console) -> Outcome:
    from kale_ext.reports.report import RunReporter

    found = RunReporter(existing_path(arguments), arguments.run).provenance(arguments.name, arguments.step)
    if not arguments.json:
        _show_provenance(console.out, found)
    return 0, found


def _show_provenance(out: Terminal, found: Provenance) -> None:
    lineage = found.lineage
    shape = f" of shape {' x '.join(map(str, lineage.shape))}" if lineage.shape else ""
    stored = "not stored" if lineage.size is None else f"{_size(lineage.size)} stored"
    described = f"{lineage.type}{shape}, {stored}" if lineage.type else stored
    out.line(
        (found.metric_labels.get(lineage.name, lineage.name), "bold"),
        f": {described}, from step '{lineage.step}'",
    )
    for title, related in (("It came from", lineage.sources), ("What depends on it", lineage.dependents)):
        out.line()
        out.line((title, "bold"))
        _show_related(out, found, related, nearest_last=related is lineage.sources)


def _show_related(out: Terminal, found: Provenance, related: LineageSide, nearest_last: bool) -> None:
    parameters = [f"{name}={value!r}" for name, value in related.parameters.items()]
    groups = {
        "steps": related.steps,
        "parameters": parameters,
        "files": related.files,
        "variables": related.variables,
        "metrics": [found.metric_labels.get(name, name) for name in related.metrics],
    }
    for label, names in groups.items():
        if names:
            out.line((f"  {label:<12}", "dim"), ", ".join(names))
    nearest = set(related.statements[-_MAX_RELATED:] if nearest_last else related.statements[:_MAX_RELATED])
    shown = [statement for statement in found.statements if statement.id in nearest]
    places = {each.id: f"{found.titles[each.cell]}, line {each.line}" for each in shown}
    width = max(map(len, places.values()), default=0)
    for each in shown:
        out.line((f"  {places[each.id]:<{width}}  ", "dim"), _first_line(each))
    if further := len(related.statements) - len(nearest):
        out.line((f"  and {counted(further, 'statement')} further off; --json lists them", "dim"))
    if not related.statements and not related.metrics:
        out.line(("  nothing", "dim"))


def _first_line(statement: Statement) -> str:
    first, *more = statement.source.splitlines() or [""]
    return f"{first[:100]}{' ...' if more or len(first) > 100 else ''}"


def _size(size: int) -> str:
    from kale_ext.util.byte_size import format_size

    return format_size(size) if size else ""
