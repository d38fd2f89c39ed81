"""The page's "Graph" section: turns the grid of `graph_layout.py` into the pixels and paths of an SVG."""

from dataclasses import dataclass
from itertools import chain, pairwise

from kale_ext.model.plan import Edge
from kale_ext.model.report import Report, StepProfile
from kale_ext.reports.html.graph_layout import GridPoint, lay_out

_COLUMN_WIDTH = 176
_ROW_HEIGHT = 70
_NODE_WIDTH = 148
_NODE_HEIGHT = 42
_MARGIN = 4
"""Above the first row and below the last."""


@dataclass(frozen=True, slots=True)
class DrawnNode:
    """A step's box, whose centre is at `x` and `y`."""

    step: StepProfile
    x: int
    y: int
    width: int = _NODE_WIDTH
    height: int = _NODE_HEIGHT


@dataclass(frozen=True, slots=True)
class DrawnEdge:
    edge: Edge
    critical: bool
    path: str
    """The `d` attribute of an SVG path."""


@dataclass(frozen=True, slots=True)
class GraphSection:
    nodes: list[DrawnNode]
    edges: list[DrawnEdge]
    """The critical edges come last, so that they are drawn on top."""
    implied_edges: int
    """The number of edges that are not drawn because longer paths imply them."""
    left: int
    top: int
    width: int
    height: int


def graph_section(report: Report) -> GraphSection | None:
    """The graph, or None if there is no step. Code outside the steps is drawn only if it has an edge."""
    steps = {step.name: step for step in report.steps}
    edges = {
        (edge.source, edge.target): edge
        for edge in report.edges
        if edge.source in steps and edge.target in steps
    }
    tagged = {step.name for step in report.run.steps}
    connected = {name for ends in edges for name in ends}
    drawn = [name for name in steps if name in tagged or name in connected]
    if not drawn:
        return None
    layout = lay_out(drawn, list(edges), set(report.critical_path))

    # Shared cells on the critical path may not be drawn.
    critical_edges = set(pairwise(name for name in report.critical_path if name in layout.positions))
    drawn_edges = [
        DrawnEdge(edges[ends], ends in critical_edges, _svg_path(route))
        for ends, route in layout.routes.items()
    ]
    points = [*layout.positions.values(), *chain.from_iterable(layout.routes.values())]
    x_values = [column * _COLUMN_WIDTH for column, _ in points]
    last_row = max(row for _, row in points)
    return GraphSection(
        nodes=[DrawnNode(steps[name], *_pixels(point)) for name, point in layout.positions.items()],
        edges=sorted(drawn_edges, key=lambda edge: edge.critical),
        implied_edges=len(edges) - len(drawn_edges),
        left=round(min(x_values) - _COLUMN_WIDTH / 2),
        top=-_NODE_HEIGHT // 2 - _MARGIN,
        width=round(max(x_values) - min(x_values) + _COLUMN_WIDTH),
        height=last_row * _ROW_HEIGHT + _NODE_HEIGHT + 2 * _MARGIN,
    )


def _pixels(point: GridPoint) -> tuple[int, int]:
    column, row = point
    return round(column * _COLUMN_WIDTH), row * _ROW_HEIGHT


def _svg_path(route: list[GridPoint]) -> str:
    """A path from the border of the route's first node to the border of its last.

    Within a row it is a straight line. Otherwise it curves from each row to the next, and goes straight
    through the rows that it passes.
    """
    points = [_pixels(point) for point in route]
    start_x, start_y = points[0]
    end_x, end_y = points[-1]
    if start_y == end_y:
        half_width = _NODE_WIDTH // 2 if end_x > start_x else -_NODE_WIDTH // 2
        return f"M{start_x + half_width} {start_y}H{end_x - half_width}"
    half_height = _NODE_HEIGHT // 2 if end_y > start_y else -_NODE_HEIGHT // 2
    curves = []
    for (x1, y1), (x2, y2) in pairwise(points):
        middle = (y1 + y2) // 2
        # The curve ends a little early, so that the arrowhead sits on a vertical piece.
        curve = f"C{x1} {middle} {x2} {middle - half_height // 3} {x2} {y2 - half_height * 4 // 3}"
        curves.append(f"{curve}V{y2 - half_height}")
    through_row = f"v{2 * half_height}"
    return f"M{start_x} {start_y + half_height}{through_row.join(curves)}"
