"""Links within the page. Anchors are numbers, as names may hold anything."""

import re

from kale_ext.model.report import Report, Statement
from kale_ext.reports.html.formatting import Markup, shortened, tag


class Links:
    def __init__(self, report: Report) -> None:
        self.cells = {cell.cell: f"cell-{number}" for number, cell in enumerate(report.cells)}
        self.titles = {cell.cell: cell.title for cell in report.cells}
        self.statements = {statement.id: statement for statement in report.statements}
        self.steps = {cell.step: self.cells[cell.cell] for cell in reversed(report.cells)}

    def step(self, name: str) -> Markup:
        """To its first cell."""
        return tag("a", name, href=f"#{self.steps[name]}") if name in self.steps else tag("span", name)

    def place(self, cell: str | None, line: int | None = None) -> Markup | None:
        if cell not in self.cells:
            return None
        if not line:
            return tag("a", self.titles[cell], href=f"#{self.cells[cell]}")
        return tag("a", f"{self.titles[cell]}, line {line}", href=f"#{self.cells[cell]}-{line}")

    def titled(self, traceback: str) -> str:
        """With the cells named as on this page, and not by their ids."""
        return re.sub(r"<cell ([^<>]+)>", lambda found: self.titles.get(found[1], found[0]), traceback)


def first_line(statement: Statement) -> Markup:
    first, *more = statement.source.splitlines() or [""]
    return tag("code", shortened(f"{first} …" if more else first, 100))
