"""Renders the whole page from its sections."""

from importlib.resources import files
from pathlib import PurePath

from kale_ext.model.report import Report
from kale_ext.reports.html.anchors import Anchors
from kale_ext.reports.html.environment import template_environment
from kale_ext.reports.html.errors import errors_section
from kale_ext.reports.html.graph import graph_section
from kale_ext.reports.html.lineage import lineage_section
from kale_ext.reports.html.outputs import outputs_section
from kale_ext.reports.html.slowest import slowest_section
from kale_ext.reports.html.source import source_section
from kale_ext.reports.html.summary import summary_section
from kale_ext.reports.html.timeline import timeline_section
from kale_ext.reports.run_reader import PastRun
from kale_ext.util.html import page


def report_page(report: Report, past: PastRun) -> str:
    """The report as an HTML document. The cells' outputs are read from `past`."""
    anchors = Anchors(report)
    notebook_name = PurePath(report.run.notebook).name
    template = template_environment().get_template("page.html")
    body = template.render(
        report=report,
        run=report.run,
        notebook_name=notebook_name,
        anchors=anchors,
        errors=errors_section(report.run, anchors.cell_titles),
        summary=summary_section(report),
        graph=graph_section(report),
        timeline=timeline_section(report),
        slowest=slowest_section(report),
        source=source_section(report),
        lineage=lineage_section(report),
        outputs=outputs_section(past, len(report.cells)),
    )
    style = files("kale_ext.reports.html").joinpath("report.css").read_text(encoding="utf-8")
    document = page(f"{notebook_name}, run {report.run.id}", [body], style)
    # A record may hold half a surrogate pair, which no file or reply can.
    return document.encode(errors="replace").decode()
