"""Places the graph's steps on a grid, in layers from the top down."""

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

_COLUMNS = 6
"""The number of steps that fit side by side without scrolling."""
_MAX_UNFOLDED_LAYERS = 10
_EDGE_WIDTH = 0.25
"""The width in columns that an edge takes in a layer that it passes."""

EdgeEnds = tuple[str, str]
"""The names of an edge's source and target."""
GridPoint = tuple[float, int]
"""A horizontal position in columns, and a row. The middle of the first column is at 0.5."""
_Item = str | tuple[EdgeEnds, int]
"""What takes room in a layer: a step, or an edge that passes the layer of that depth."""


@dataclass(frozen=True, slots=True)
class GraphLayout:
    positions: dict[str, GridPoint]
    """The centre of each step."""
    routes: dict[EdgeEnds, list[GridPoint]]
    """The points that each edge goes through. Edges that longer paths imply are left out."""


def lay_out(names: list[str], edges: list[EdgeEnds], critical: Set[str] = frozenset()) -> GraphLayout:
    """Places the steps `names`, which are in notebook order, and routes the edges between them."""
    depths, kept_edges = _depths_and_reduced_edges(names, edges)
    layers: list[list[_Item]] = [[] for _ in range(max(depths.values(), default=-1) + 1)]
    for name in names:
        layers[depths[name]].append(name)
    paths: dict[EdgeEnds, list[_Item]] = {}
    predecessors: dict[_Item, list[_Item]] = defaultdict(list)
    for edge in kept_edges:
        source, target = edge
        path: list[_Item] = [source]
        for depth in range(depths[source] + 1, depths[target]):
            layers[depth].append((edge, depth))
            path.append((edge, depth))
        path.append(target)
        paths[edge] = path
        for upper, lower in pairwise(path):
            predecessors[lower].append(upper)
    positions = _place_layers(layers, predecessors, critical)
    routes = {edge: [positions[item] for item in path] for edge, path in paths.items()}
    return GraphLayout({name: positions[name] for name in names}, routes)


def _depths_and_reduced_edges(
    names: list[str], edges: list[EdgeEnds]
) -> tuple[dict[str, int], list[EdgeEnds]]:
    """Each step's layer, and the edges that no longer path implies. Sets of steps are bit masks."""
    sources: dict[str, list[str]] = {name: [] for name in names}
    for source, target in edges:
        sources[target].append(source)
    bits = {name: 1 << number for number, name in enumerate(names)}
    depths: dict[str, int] = {}
    ancestors: dict[str, int] = {}
    kept_edges = []
    remaining = dict.fromkeys(names)
    while remaining:
        ready = (name for name in remaining if remaining.keys().isdisjoint(sources[name]))
        # In a cycle, which a damaged record may hold, the notebook's order decides.
        name = next(ready, next(iter(remaining)))
        del remaining[name]
        placed_sources = [source for source in sources[name] if source in depths]
        direct = indirect = 0
        for source in placed_sources:
            direct |= bits[source]
            indirect |= ancestors[source]
        kept_edges += [(source, name) for source in sources[name] if not indirect & bits[source]]
        ancestors[name] = direct | indirect
        depths[name] = max((depths[source] + 1 for source in placed_sources), default=0)
    return depths, kept_edges


def _place_layers(
    layers: list[list[_Item]], predecessors: dict[_Item, list[_Item]], critical: Set[str]
) -> dict[_Item, GridPoint]:
    """Gives each layer a centred row, in which an item's order follows that of its predecessors.

    In a deep graph, a chain of single steps winds from side to side, so that 200 steps take 34 rows.
    """
    positions: dict[_Item, GridPoint] = {}

    def mean_column_above(item: _Item) -> float:
        columns = [positions[above][0] for above in predecessors[item] if above in positions]
        return fmean(columns) if columns else 0.0

    row = -1
    chain_column: int | None = None
    direction = 1
    for layer in layers:
        if len(layer) == 1 and len(layers) > _MAX_UNFOLDED_LAYERS:
            if chain_column is None:  # A chain begins.
                row += 1
                chain_column = 0
                direction = 1
            elif 0 <= chain_column + direction < _COLUMNS:
                chain_column += direction
            else:
                row += 1
                direction = -direction
            positions[layer[0]] = chain_column + 0.5, row
            continue
        row += 1
        chain_column = None
        layer.sort(key=mean_column_above)
        if len(layer) > _COLUMNS:  # The layer scrolls, and its critical step should stay in sight.
            layer.sort(key=lambda item: item not in critical)
        widths = [1 if isinstance(item, str) else _EDGE_WIDTH for item in layer]
        left = max((_COLUMNS - sum(widths)) / 2, 0)
        for item, width in zip(layer, widths, strict=True):
            positions[item] = left + width / 2, row
            left += width
    return positions
