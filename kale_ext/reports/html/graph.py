"""The steps and their edges, as inline SVG."""

from itertools import pairwise

from kale_ext.model.report import Report, StepProfile
from kale_ext.reports.html.anchors import Links
from kale_ext.reports.html.formatting import Markup, duration, shortened, tag
from kale_ext.reports.html.graph_layout import Spot, lay_out

_COLUMN, _ROW = 176, 70
_WIDTH, _HEIGHT = 148, 42


def graph(report: Report, links: Links) -> list[Markup]:
    steps = {step.name: step for step in report.steps}
    tagged = {step.name for step in report.run.steps}
    edges = {(e.source, e.target): e for e in report.edges if e.source in steps and e.target in steps}
    joined = {name for link in edges for name in link}
    drawn = [name for name in steps if name in tagged or name in joined]
    layout = lay_out(drawn, list(edges), set(report.critical_path))
    if not layout.spots:
        return []
    # Shared cells on the path may not be drawn.
    critical = set(pairwise(name for name in report.critical_path if name in layout.spots))
    lines = [
        tag(
            f"path.edge.{'critical' * (link in critical)}.{'inferred' * (not edges[link].declared)}",
            tag("title", " → ".join(link), ": ", ", ".join(edges[link].variables) or edges[link].reason),
            d=_course(route),
        )
        for link, route in sorted(layout.routes.items(), key=lambda item: item[0] in critical)
    ]
    spots = [*layout.spots.values(), *(spot for route in layout.routes.values() for spot in route)]
    left, right = (pick(column for column, _ in spots) * _COLUMN for pick in (min, max))
    width, height = round(right - left + _COLUMN), max(row for _, row in spots) * _ROW + _HEIGHT + 8
    picture = tag(
        "svg",
        tag("defs", _arrow("arrow"), _arrow("critical-arrow")),
        lines,
        (_node(steps[name], spot, links) for name, spot in layout.spots.items()),
        width=width,
        height=height,
        viewBox=f"{left - _COLUMN / 2:.0f} {-_HEIGHT / 2 - 4:.0f} {width} {height}",
        role="group",
        aria_label="The steps and their order",
    )
    implied = len(edges) - len(layout.routes)
    legend = tag(
        "p.quiet",
        tag("span.critical", "The critical path"),
        " is the longest row of steps that wait for each other. A dashed edge was inferred.",
        implied > 0 and f" Edges that longer paths imply are not drawn ({implied}).",
    )
    return [legend, tag("div.graph", picture, tabindex=0)]


def _arrow(name: str) -> Markup:
    head = tag("path", d="M0 0 8 4 0 8z")
    sizes = {"markerWidth": 8, "markerHeight": 8, "markerUnits": "userSpaceOnUse"}
    return tag("marker", head, id=name, refX=7, refY=4, orient="auto", **sizes)


def _node(step: StepProfile, spot: Spot, links: Links) -> Markup:
    timed = f", {duration(step.seconds)}" if step.seconds else ""
    return tag(
        f"a.node.{'critical' * step.critical}",
        tag("title", step.name, ", on the critical path" * step.critical),
        tag("rect", x=-_WIDTH // 2, y=-_HEIGHT // 2, width=_WIDTH, height=_HEIGHT, rx=6),
        tag("text", shortened(step.name, 19), y=-3),
        tag("text.outcome", step.status, timed, y=13),
        href=f"#{links.steps.get(step.name, 'timeline')}",
        data_status=step.status,
        transform=f"translate({spot[0] * _COLUMN:.0f} {spot[1] * _ROW})",
    )


def _course(route: list[Spot]) -> str:
    points = [(round(column * _COLUMN), row * _ROW) for column, row in route]
    (x, y), (last_x, last_y) = points[0], points[-1]
    if y == last_y:
        side = _WIDTH // 2 if last_x > x else -_WIDTH // 2
        return f"M{x + side} {y}H{last_x - side}"
    half = _HEIGHT // 2 if last_y > y else -_HEIGHT // 2
    bends = (
        f"C{x1} {(y1 + y2) // 2} {x2} {(y1 + y2) // 2 - half // 3} {x2} {y2 - half * 4 // 3}V{y2 - half}"
        for (x1, y1), (x2, y2) in pairwise(points)
    )
    return f"M{x} {y + half}" + f"v{2 * half}".join(bends)
