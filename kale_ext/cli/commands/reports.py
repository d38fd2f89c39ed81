"""The `report` and `lineage` commands."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from kale_ext.cli.commands.runs import show_table
from kale_ext.cli.terminal import Terminal, counted
from kale_ext.model.report import Provenance, Related, Report, Statement
from kale_ext.reports.report import RunReporter
from kale_ext.reports.report_file import write_report
from kale_ext.runs.formatting import amount

_MAX_STATEMENTS = 10
_MAX_STEPS = 25
_MAX_RELATED = 30


def report(notebook: Path, arguments: Namespace, out: Terminal) -> Report:
    found = write_report(notebook, arguments.run, arguments.output)
    if not arguments.json:
        _show_report(out, found)
        if found.html:
            out.line()
            out.line(("The whole report: ", "bold"), found.html)
    return found


def lineage(notebook: Path, arguments: Namespace, out: Terminal) -> Provenance:
    found = RunReporter(notebook, arguments.run).provenance(arguments.name, arguments.step)
    if not arguments.json:
        _show_provenance(out, found)
    return found


def _show_report(out: Terminal, report: Report) -> None:
    out.line((f"Run {report.run.id}", "bold"), f": {report.run.status}, {report.run.seconds:.1f} s")
    for text in report.notices:
        out.line(("note: ", "yellow"), text)
    longest = {step.name for step in sorted(report.steps, key=lambda step: -step.seconds)[:_MAX_STEPS]}
    steps = [step for step in report.steps if step.name in longest]
    rows: list[tuple[str, ...]] = [
        ("step", "status", "waiting", "start-up", "loading", "code", "showing", "saving", "memory", "")
    ]
    for step in steps:
        seconds = (f"{each:.2f}" for each in asdict(step.phases).values())
        rows.append((step.name, step.status, *seconds, _size(step.memory), "critical" * step.critical))
    rows.append(("all", "", *(f"{each:.2f}" for each in asdict(report.phases).values()), "", ""))
    out.line()
    show_table(out, rows, [""] * len(steps) + ["dim"])
    if hidden := len(report.steps) - len(steps):
        out.line((f"{counted(hidden, 'shorter step')} not shown.", "dim"))
    if any(step.origin for step in steps):
        out.line(("Cached steps show the times of the runs that made them.", "dim"))
    if slowest := [each for each in report.statements[:_MAX_STATEMENTS] if each.weight >= 0.01]:
        titles = {cell.cell: cell.title for cell in report.cells}
        table = [("seconds", "cpu", "memory", "step", "place", "statement")]
        for each in slowest:
            figures = f"{each.seconds:.2f}{'' if each.finished else '+'}", f"{each.cpu_seconds:.2f}"
            place = f"{titles[each.cell]}, line {each.line}"
            table.append((*figures, _size(each.memory), each.step, place, _first_line(each)))
        out.line()
        show_table(out, table, [""] * len(slowest))
        for each in (each for each in slowest[:3] if each.inside):
            _show_inside(out, each, titles)


def _show_inside(out: Terminal, statement: Statement, titles: dict[str, str]) -> None:
    out.line()
    out.line(("Inside ", "bold"), _first_line(statement))
    for call in statement.inside:
        where = titles.get(call.file.removeprefix("<cell ").removesuffix(">"), call.file)
        place = f"  {where}, line {call.line}" if call.line else ""
        out.line(f"{call.seconds:7.2f}  {'  ' * call.depth}{call.function}", (place, "dim"))


def _show_provenance(out: Terminal, found: Provenance) -> None:
    lineage = found.lineage
    shape = f" of shape {' x '.join(map(str, lineage.shape))}" if lineage.shape else ""
    stored = "not stored" if lineage.size is None else f"{_size(lineage.size)} stored"
    told = [f"{lineage.type}{shape}"] if lineage.type else []
    out.line((lineage.name, "bold"), f": {', '.join([*told, stored])}, from step '{lineage.step}'")
    for title, related in (("It came from", lineage.sources), ("What depends on it", lineage.dependents)):
        out.line()
        out.line((title, "bold"))
        _show_related(out, found, related, nearest_last=related is lineage.sources)


def _show_related(out: Terminal, found: Provenance, related: Related, nearest_last: bool) -> None:
    parameters = [f"{name}={value!r}" for name, value in related.parameters.items()]
    groups = {"steps": related.steps, "parameters": parameters, "files": related.files}
    for label, names in (groups | {"variables": related.variables, "metrics": related.metrics}).items():
        if names:
            out.line((f"  {label:<12}", "dim"), ", ".join(names))
    wanted = set(related.statements[-_MAX_RELATED:] if nearest_last else related.statements[:_MAX_RELATED])
    places = {s.id: f"{found.titles[s.cell]}, line {s.line}" for s in found.statements if s.id in wanted}
    width = max(map(len, places.values()), default=0)
    for each in (each for each in found.statements if each.id in wanted):
        out.line((f"  {places[each.id]:<{width}}  ", "dim"), _first_line(each))
    if further := len(related.statements) - len(wanted):
        out.line((f"  and {counted(further, 'statement')} further off; --json lists them", "dim"))
    if not related.statements and not related.metrics:
        out.line(("  nothing", "dim"))


def _first_line(statement: Statement) -> str:
    first, *more = statement.source.splitlines() or [""]
    return f"{first[:100]}{' ...' if more or len(first) > 100 else ''}"


def _size(size: int) -> str:
    return amount("memory", size) if size else ""
