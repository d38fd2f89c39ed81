"""The top of the page: how the run went, what it was given, and what it measured."""

from pathlib import PurePath

from kale_ext.model.report import Report
from kale_ext.model.run import Failure, RunRecord
from kale_ext.reports.html.anchors import Links
from kale_ext.reports.html.formatting import Markup, duration, facts, shortened, tag, with_code
from kale_ext.util.html import text_block

_MAX_FAILURES = 20
_MAX_TRACEBACK = 20_000


def title_of(run: RunRecord) -> str:
    return f"{PurePath(run.notebook).name}, run {run.id}"


def heading(report: Report) -> Markup:
    run = report.run
    return tag(
        "header",
        tag("h1", PurePath(run.notebook).name, " ", tag("span.outcome", run.status), data_status=run.status),
        (tag("p.notice", with_code(text)) for text in (*run.notices, *report.notices)),
    )


def summary(report: Report) -> list[Markup]:
    run = report.run
    statuses = [step.status for step in run.steps]
    path = sum(step.seconds for step in report.steps if step.critical)
    uncached = ", with cached times" * any(step.critical and step.origin for step in report.steps)
    about: dict[str, object] = {
        "id": run.id,
        "started": f"{run.started[:19].replace('T', ' ')} UTC",
        "took": duration(run.seconds) if run.status != "running" else "",
        "engine": run.engine,
        "steps": ", ".join(f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses)),
        "critical path": f"{duration(path)}{uncached}" if path else "",
        "trial": run.trial,
    }
    traced = {each.name: number for number, each in enumerate(report.lineage) if each.kind == "metric"}
    boxes: dict[str, list[tuple[object, object]]] = {
        "Run": [(name, value) for name, value in about.items() if value],
        "Parameters": [(name, tag("code", shortened(repr(v), 300))) for name, v in run.parameters.items()],
        "Metrics": [
            (tag("a", name, href=f"#value-{traced[name]}") if name in traced else name, _metric(run, name))
            for name in run.metrics
        ],
    }
    return [tag("div.columns", (tag("div", tag("h3", n), facts(rows)) for n, rows in boxes.items() if rows))]


def _metric(run: RunRecord, name: str) -> Markup:
    value = run.metrics[name]
    return tag(
        "b", run.metric_flags.get(name) or (f"{value:.6g}" if isinstance(value, float) else str(value))
    )


def failures(report: Report, links: Links) -> list[Markup]:
    run = report.run
    # A broken import fails every first step alike.
    alike: dict[Failure, list[str]] = {run.error: []} if run.error else {}
    for step in (*run.setup, *run.steps):
        if step.error:
            alike.setdefault(step.error, []).append(step.name)
    blocks = [
        tag(
            "div.failure",
            tag("h3", shortened(", ".join(steps), 200) or "The run", links.place(error.cell, error.line)),
            tag("p", shortened(error.message, 2000)),
            error.traceback
            and Markup(text_block(links.titled(error.traceback), "traceback", _MAX_TRACEBACK)),
        )
        for error, steps in list(alike.items())[:_MAX_FAILURES]
    ]
    further = len(alike) - len(blocks)
    return [*blocks, tag("p.quiet", f"And {further} more.")] if further else blocks
