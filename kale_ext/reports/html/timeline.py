"""When each step ran, and on what it spent its time."""

import math
from collections.abc import Iterator
from dataclasses import asdict, astuple

from kale_ext.model.report import Report, StepProfile, Stretch
from kale_ext.reports.html.anchors import Links
from kale_ext.reports.html.formatting import Markup, duration, size, table, tag

_PHASES = {
    "waiting": "waiting",
    "startup": "start-up",
    "loading": "loading",
    "code": "code",
    "showing": "showing",
    "saving": "saving",
}


def timeline(report: Report, links: Links) -> list[Markup | None]:
    ends = (bar.start + bar.phases.working for step in report.steps for bar in step.stretches)
    if not (span := max(ends, default=0.0)) > 0:
        return []
    legend = (
        tag("span", tag(f"i.phase-{key}"), f"{_PHASES[key]} ", tag("b", duration(seconds)))
        for key, seconds in asdict(report.phases).items()
    )
    axis = tag("div.lane.axis", tag("span"), tag("div.track", _ticks(span)), tag("span"))
    lanes = (_lane(step, span, links) for step in report.steps)
    cached = (
        "Cached steps, drawn striped, did not run: they show the times of the run that made them, "
        "and those count in the sums."
    )
    figures = table(
        [*_PHASES.values(), "CPU", "memory", "step", "status"],
        (_figures(step, links) for step in report.steps),
        numbers=len(_PHASES) + 2,
    )
    return [
        tag("p.legend", legend, tag("span.critical", "◆ critical path")),
        tag("p.quiet", cached) if any(step.origin for step in report.steps) else None,
        tag("div.timeline", axis, lanes, tabindex=0),
        tag("details", tag("summary", "The figures by step"), figures),
    ]


def _lane(step: StepProfile, span: float, links: Links) -> Markup:
    status = "" if step.status == "succeeded" else step.status
    return tag(
        "div.lane",
        tag("span.name", tag("span.critical", "◆" * step.critical), links.step(step.name), title=step.name),
        tag("div.track", (_bars(stretch, span) for stretch in step.stretches)),
        tag("span.outcome", status, " ", duration(step.seconds) if step.seconds else ""),
        data_status=step.status,
        title=step.origin and f"The times of run {step.origin}",
    )


def _bars(stretch: Stretch, span: float) -> Iterator[Markup]:
    start = stretch.start - stretch.phases.waiting
    for key, seconds in asdict(stretch.phases).items():
        if seconds > 0:
            place = f"left:{start / span:.2%};width:{seconds / span:.2%}"
            yield tag(f"i.phase-{key}", style=place, title=f"{_PHASES[key]}: {duration(seconds)}")
        start += seconds


def _ticks(span: float) -> Iterator[Markup]:
    power = 10 ** math.floor(math.log10(span / 8))
    gap = next(power * factor for factor in (1, 2, 5, 10, 20) if span / (power * factor) <= 8)
    for number in range(int(span / gap) + 1):
        yield tag("span", f"{number * gap:g} s", style=f"left:{number * gap / span:.2%}")


def _figures(step: StepProfile, links: Links) -> list[object]:
    times = map(duration, (*astuple(step.phases), step.cpu_seconds))
    status = f"cached: the times of run {step.origin}" if step.origin else step.status
    return [*times, size(step.memory) if step.memory else "", links.step(step.name), status]
