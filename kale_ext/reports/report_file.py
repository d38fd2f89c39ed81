"""Renders a run's report as an HTML page, and writes the page to a file."""

import logging
from dataclasses import dataclass, fields, replace
from pathlib import Path

from kale_ext.model.errors import UsageError
from kale_ext.model.report import Report
from kale_ext.reports.report import RunReporter
from kale_ext.store.project import ProjectStore
from kale_ext.util.atomic_write import write_atomically

_LOG = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class WrittenReport(Report):
    """A report, and where its page is."""

    html: str | None
    """The page's path. None if it could not be written, and then a notice says why."""


def render_page(reporter: RunReporter, report: Report) -> str:
    """The report as an HTML document. Raises `UsageError` if the run's record has values of wrong types."""
    # Imported here, so that `kale-ext lineage` does not wait for jinja2.
    from jinja2 import UndefinedError

    from kale_ext.reports.html.page import report_page

    try:
        return report_page(report, reporter.past)
    except (TypeError, ValueError, AttributeError, OverflowError, UndefinedError) as error:
        _LOG.debug("Cannot render the page of run %s", report.run.id, exc_info=True)
        raise UsageError(f"The record of run {report.run.id} is damaged: {error}.") from error


def write_report(notebook: Path, run: str | None = None, output: Path | None = None) -> WrittenReport:
    """Writes a run's page: by default that of the latest run, and into that run's folder."""
    if output:
        _check_output(output, notebook)
    reporter = RunReporter(notebook, run)
    report = reporter.report()
    path = output.absolute() if output else ProjectStore(notebook).run_folder(report.run.id) / "report.html"
    report_fields = {field.name: getattr(report, field.name) for field in fields(report)}
    written = WrittenReport(**report_fields, html=str(path))
    try:
        # This replaces a link that someone left in the run's folder, and does not write through it.
        write_atomically(path, render_page(reporter, report).encode())
    except OSError as error:
        notice = f"The page could not be written to {path}: {error.strerror}. Choose a place with -o FILE."
        return replace(written, html=None, notices=[*report.notices, notice])
    return written


def _check_output(output: Path, notebook: Path) -> None:
    """Refuses to put the page in the place of a notebook, a folder or a device."""
    if output.suffix.lower() == ".ipynb" or (output.exists() and output.samefile(notebook)):
        raise UsageError(f"{output} names a notebook. Give the page another name, such as report.html.")
    if output.exists() and not output.is_file():
        raise UsageError(f"{output} is not a file. Give the page a name, such as report.html.")
