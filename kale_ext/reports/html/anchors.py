"""The targets of links within the page."""

from kale_ext.model.report import Report


class Anchors:
    """The element ids of the cells, steps and metrics. Ids hold numbers, as names may hold anything."""

    def __init__(self, report: Report) -> None:
        self.cells = {cell.cell: f"cell-{number}" for number, cell in enumerate(report.cells)}
        """By cell id. A line's id is its cell's, a hyphen, and the line's number."""
        self.cell_titles = {cell.cell: cell.title for cell in report.cells}
        """By cell id: what the page calls the cell, such as "cell 3"."""
        self.steps = {cell.step: self.cells[cell.cell] for cell in reversed(report.cells)}
        """By step name: the id of the step's first cell."""
        self.metrics = {
            lineage.name: f"value-{number}"
            for number, lineage in enumerate(report.lineage)
            if lineage.kind == "metric"
        }
        """By metric name: the id of the metric's lineage."""
