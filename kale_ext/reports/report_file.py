"""A run's report as an HTML file."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

from kale_ext.model.errors import UsageError
from kale_ext.model.report import Report
from kale_ext.reports.html.page import report_page
from kale_ext.reports.report import RunReporter
from kale_ext.store.project import ProjectStore
from kale_ext.util.atomic_write import write_atomically


@dataclass(frozen=True, slots=True)
class WrittenReport(Report):
    html: str | None
    """The page's path. None if it could not be written, and then a notice says why."""


def page_of(insight: RunReporter, report: Report) -> str:
    try:
        return report_page(report, insight.past)
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise UsageError(f"The record of run {report.run.id} is damaged: {error}.") from error


def write_report(notebook: Path, run: str | None = None, output: Path | None = None) -> WrittenReport:
    """By default of the latest run, and into that run's folder."""
    if output and (output.suffix.lower() == ".ipynb" or (output.exists() and output.samefile(notebook))):
        raise UsageError(f"{output} names a notebook. Give the page another name, such as report.html.")
    if output and output.exists() and not output.is_file():
        raise UsageError(f"{output} is not a file. Give the page a name, such as report.html.")
    insight = RunReporter(notebook, run)
    report = insight.report()
    path = output.absolute() if output else ProjectStore(notebook).run_folder(report.run.id) / "report.html"
    written = WrittenReport(
        **{each.name: getattr(report, each.name) for each in fields(report)}, html=str(path)
    )
    try:
        # This replaces a link that someone left in the run's folder, and does not write through it.
        write_atomically(path, page_of(insight, report).encode())
    except OSError as error:
        notice = f"The page could not be written to {path}: {error.strerror}. Choose a place with -o FILE."
        return replace(written, html=None, notices=[*report.notices, notice])
    return written
