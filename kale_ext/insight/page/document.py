"""The whole page."""

from html import escape

from kale_ext.model.markup import page
from kale_ext.model.report import Report


def report_page(report: Report) -> str:
    title = f"Run {report.run.id}: {report.run.status}"
    return page(title, [f"<h1>{escape(title)}</h1>"])
