"""The page's "Source" section: every cell's code, with each line shaded by its time."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from kale_ext.model.report import CellProfile, Report, SampledCall, Statement
from kale_ext.reports.html.formatting import shortened
from kale_ext.reports.html.slowest import MIN_WEIGHT

_MAX_LINE_LENGTH = 2000
_MAX_CALL_INDENT = 20
_MIN_SECONDS_SHOWN = 0.001
_MIN_WEIGHT_EXPANDED = 0.5
_LINE_END = re.compile(r"\r\n|\r|\n")
"""Where Python ends a line. `splitlines` knows more ends, and would shift the line numbers."""


@dataclass(frozen=True, slots=True)
class CallRow:
    call: SampledCall
    indent: int
    cell: str
    """The id of the cell that defines the function. For a function from a file, it is no cell's id."""


@dataclass(frozen=True, slots=True)
class CallTable:
    """The calls that the sampling profiler found inside a statement."""

    first_line: int
    expanded: bool
    rows: list[CallRow]


@dataclass(frozen=True, slots=True)
class ListedLine:
    number: int
    text: str
    failed: bool
    seconds: float | None
    """The time of the statements that start on the line. None if it is too short to show."""
    finished: bool
    """False if the process ended in one of those statements."""
    weight: float | None
    """The strength of the shading, up to 1. None if the line is not shaded."""
    call_tables: list[CallTable]
    """One for each slow, sampled statement that ends on the line."""


@dataclass(frozen=True, slots=True)
class ListedCell:
    profile: CellProfile
    cached: bool
    lines: list[ListedLine]


def source_section(report: Report) -> list[ListedCell]:
    """The cells that are not blank, in notebook order."""
    statements: dict[str, list[Statement]] = defaultdict(list)
    for statement in report.statements:
        statements[statement.cell].append(statement)
    errors = [step.error for step in report.run.all_steps if step.error]
    cached_steps = {step.name for step in report.steps if step.origin}
    cells = []
    for cell in report.cells:
        if cell.source.strip():
            failed_lines = {error.line for error in errors if error.cell == cell.cell}
            lines = list(_lines(cell.source, statements[cell.cell], failed_lines))
            cells.append(ListedCell(cell, cell.step in cached_steps, lines))
    return cells


def _lines(source: str, statements: list[Statement], failed_lines: set[int | None]) -> Iterator[ListedLine]:
    texts = _LINE_END.split(source.rstrip())
    statements_by_line: dict[int, list[Statement]] = defaultdict(list)
    for statement in statements:
        for number in range(statement.line, min(statement.end_line, len(texts)) + 1):
            statements_by_line[number].append(statement)
    for number, text in enumerate(texts, 1):
        covering = statements_by_line[number]
        starting = [each for each in covering if each.line == number]
        ending = [each for each in covering if each.end_line == number]
        seconds = sum(each.seconds for each in starting)
        weight = min(sum(each.weight for each in covering), 1.0)
        yield ListedLine(
            number,
            shortened(text, _MAX_LINE_LENGTH),
            failed=number in failed_lines,
            seconds=seconds if seconds >= _MIN_SECONDS_SHOWN else None,
            finished=all(each.finished for each in starting),
            weight=weight if weight >= MIN_WEIGHT else None,
            call_tables=[_call_table(each) for each in ending if each.inside and each.weight >= MIN_WEIGHT],
        )


def _call_table(statement: Statement) -> CallTable:
    rows = [
        CallRow(
            call,
            indent=min(call.depth, _MAX_CALL_INDENT),
            cell=call.file.removeprefix("<cell ").removesuffix(">"),
        )
        for call in statement.inside
    ]
    return CallTable(statement.line, expanded=statement.weight >= _MIN_WEIGHT_EXPANDED, rows=rows)
