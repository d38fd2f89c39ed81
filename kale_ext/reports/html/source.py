"""The slowest statements, and all the source shaded by time."""

import re
from collections import defaultdict
from collections.abc import Iterator

from kale_ext.model.report import Call, CellProfile, Report, Statement
from kale_ext.reports.html.anchors import Links, first_line
from kale_ext.reports.html.formatting import Markup, duration, shortened, size, table, tag

_MAX_STATEMENTS = 15
_LEAST_WEIGHT = 0.01
_LONGEST_LINE = 2000


def slowest(report: Report, links: Links) -> list[Markup]:
    rows = [
        (
            tag("div.heat", _time([each]), style=f"--share:{each.weight:.0%}"),
            duration(each.cpu_seconds),
            size(each.memory) if each.memory else "",
            links.step(each.step),
            links.place(each.cell, each.line),
            first_line(each),
        )
        for each in report.statements[:_MAX_STATEMENTS]
        if each.weight >= _LEAST_WEIGHT
    ]
    return [table(("time", "CPU", "memory", "step", "place", "statement"), rows, numbers=3)] if rows else []


def source(report: Report, links: Links) -> list[Markup]:
    held: dict[str, list[Statement]] = defaultdict(list)
    for statement in report.statements:
        held[statement.cell].append(statement)
    errors = [step.error for step in (*report.run.setup, *report.run.steps) if step.error]
    cached = {step.name for step in report.steps if step.origin}
    return [
        tag(
            "div.cell",
            tag(
                "h3",
                cell.title,
                tag("span.quiet", cell.step, ", cached" * (cell.step in cached)),
                tag("span.total", duration(cell.seconds) if cell.seconds else ""),
            ),
            _lines(cell, held[cell.cell], {error.line for error in errors if error.cell == cell.cell}, links),
            id=links.cells[cell.cell],
        )
        for cell in report.cells
        if cell.source.strip()
    ]


def _lines(
    cell: CellProfile, statements: list[Statement], failed: set[int | None], links: Links
) -> Iterator[Markup]:
    lines = re.split(r"\r\n|\r|\n", cell.source.rstrip())  # Where Python breaks them, unlike `splitlines`
    covering: dict[int, list[Statement]] = defaultdict(list)
    for each in statements:
        for number in range(each.line, min(each.end_line, len(lines)) + 1):
            covering[number].append(each)
    for number, text in enumerate(lines, 1):
        weight = min(sum(each.weight for each in covering[number]), 1.0)
        starting = [each for each in covering[number] if each.line == number]
        yield tag(
            f"div.line.{'failed' * (number in failed)}",
            tag("span", _time(starting) if sum(each.seconds for each in starting) >= 0.001 else ""),
            tag("span", number),
            tag("code", shortened(text, _LONGEST_LINE)),
            id=f"{links.cells[cell.cell]}-{number}",
            style=f"--weight:{weight:.2f}" if weight >= _LEAST_WEIGHT else None,
        )
        for each in covering[number]:
            if each.inside and each.end_line == number and each.weight >= _LEAST_WEIGHT:
                calls = table(
                    ("time", "function", "place"), (_call(c, links) for c in each.inside), numbers=1
                )
                summary = tag("summary", f"Inside line {each.line}, as sampled")
                yield tag("details.inside", summary, calls, open=each.weight >= 0.5)


def _time(statements: list[Statement]) -> str:
    cut_short = not all(each.finished for each in statements)
    return duration(sum(each.seconds for each in statements)) + "+" * cut_short


def _call(call: Call, links: Links) -> tuple[object, ...]:
    in_notebook = links.place(call.file.removeprefix("<cell ").removesuffix(">"), call.line)
    return (
        duration(call.seconds),
        tag("code", call.function, style=f"margin-left:{min(call.depth, 20):d}em"),
        in_notebook or tag("span.quiet", f"{call.file}, line {call.line}" if call.line else ""),
    )
