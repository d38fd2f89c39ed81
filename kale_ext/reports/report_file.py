"""Renders a run's report as an HTML page, and writes the page to a file."""

import logging
from dataclasses import dataclass, fields, replace
from pathlib import Path

from kale_ext.model.errors import UsageError
from kale_ext.model.report import Report
from kale_ext.output_file import FileKind, OutputFile, starts_with
from kale_ext.reports.report import RunReporter
from kale_ext.store.project import ProjectStore
from kale_ext.util.atomic_write import write_atomically

_LOG = logging.getLogger(__name__)
_REPORT = FileKind(
    "a report of kale-ext",
    starts_with(rb"<!DOCTYPE html>\s<html [^\n]*<title>[^<]*, run \d{8}-\d{6}-[0-9a-f]{6}</title>"),
)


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


def write_report(
    notebook: Path, run: str | None = None, output: Path | None = None, force: bool = False
) -> WrittenReport:
    """Writes a run's page: by default that of the latest run, and into that run's folder.

    `force` lets `output` replace a file that is no report.
    """
    file = OutputFile(output.absolute(), _REPORT, force) if output else None
    if file:
        file.check()
    reporter = RunReporter(notebook, run)
    report = reporter.report()
    path = file.path if file else ProjectStore(notebook).run_folder(report.run.id) / "report.html"
    report_fields = {field.name: getattr(report, field.name) for field in fields(report)}
    written = WrittenReport(**report_fields, html=str(path))
    page = render_page(reporter, report).encode()
    if file:
        file.write(page)
        return written
    try:
        # This replaces a link that someone left in the run's folder, and does not write through it.
        write_atomically(path, page)
    except OSError as error:
        notice = f"The page could not be written to {path}: {error.strerror}. Choose a place with -o FILE."
        return replace(written, html=None, notices=[*report.notices, notice])
    return written
