"""The whole page."""

from collections.abc import Sequence
from importlib.resources import files

from kale_ext.model.report import Report
from kale_ext.reports.html.anchors import Links
from kale_ext.reports.html.formatting import tag
from kale_ext.reports.html.graph import graph
from kale_ext.reports.html.lineage import origins
from kale_ext.reports.html.outputs import PageOutputs
from kale_ext.reports.html.source import slowest, source
from kale_ext.reports.html.summary import failures, heading, summary, title_of
from kale_ext.reports.html.timeline import timeline
from kale_ext.reports.run_reader import PastRun
from kale_ext.util.html import page


def report_page(report: Report, past: PastRun) -> str:
    links = Links(report)
    sections: dict[str, Sequence[object]] = {
        "Errors": failures(report, links),
        "Summary": summary(report),
        "Graph": graph(report, links),
        "Timeline": timeline(report, links),
        "Slowest statements": slowest(report, links),
        "Source": source(report, links),
        "Lineage": origins(report, links),
        "Outputs": list(PageOutputs(past, links).blocks()),
    }
    anchors = {title: title.split()[0].lower() for title, content in sections.items() if content}
    body = [
        heading(report),
        tag("nav", (tag("a", title, href=f"#{anchor}") for title, anchor in anchors.items())),
        *(tag("section", tag("h2", title), sections[title], id=anchor) for title, anchor in anchors.items()),
    ]
    style = files("kale_ext.reports.html").joinpath("report.css").read_text(encoding="utf-8")
    # A record may hold half a surrogate pair, which no file or reply can.
    return page(title_of(report.run), body, style).encode(errors="replace").decode()
