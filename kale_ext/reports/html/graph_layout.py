"""Where the steps go in the graph: in layers from the top down, on a grid."""

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

COLUMNS = 6
_DEEPEST_UNFOLDED = 10
_LANE = 0.25
"""The width in columns that an edge takes in a layer that it passes."""

Link = tuple[str, str]
Spot = tuple[float, int]
"""The middle of a column, and a row."""
_Item = str | tuple[Link, int]
"""A step, or an edge where it passes a layer."""


@dataclass(frozen=True, slots=True)
class Layout:
    spots: dict[str, Spot]
    routes: dict[Link, list[Spot]]
    """Without the edges that longer paths imply."""


def lay_out(names: list[str], links: list[Link], critical: Set[str] = frozenset()) -> Layout:
    """`names` are in notebook order, and `links` are between them."""
    depths, kept = _depths(names, links)
    layers: list[list[_Item]] = [[] for _ in range(max(depths.values(), default=-1) + 1)]
    for name in names:
        layers[depths[name]].append(name)
    paths: dict[Link, list[_Item]] = {}
    above: dict[_Item, list[_Item]] = defaultdict(list)
    for link in kept:
        passed = [(link, depth) for depth in range(depths[link[0]] + 1, depths[link[1]])]
        for item in passed:
            layers[item[1]].append(item)
        paths[link] = [link[0], *passed, link[1]]
        for upper, lower in pairwise(paths[link]):
            above[lower].append(upper)
    spots = _spots(layers, above, critical)
    routes = {link: [spots[item] for item in path] for link, path in paths.items()}
    return Layout({name: spots[name] for name in names}, routes)


def _depths(names: list[str], links: list[Link]) -> tuple[dict[str, int], list[Link]]:
    sources: dict[str, list[str]] = {name: [] for name in names}
    for source, target in links:
        sources[target].append(source)
    bits = {name: 1 << number for number, name in enumerate(names)}
    depths: dict[str, int] = {}
    ancestors: dict[str, int] = {}
    kept, left = [], dict.fromkeys(names)
    while left:
        # In a cycle, which a damaged record may hold, the notebook's order decides.
        name = next((each for each in left if left.keys().isdisjoint(sources[each])), next(iter(left)))
        del left[name]
        placed, implied = [source for source in sources[name] if source in depths], 0
        for source in placed:
            implied |= ancestors[source]
        kept += [(source, name) for source in sources[name] if not implied & bits[source]]
        ancestors[name] = implied | sum({bits[source] for source in placed})
        depths[name] = max((depths[source] + 1 for source in placed), default=0)
    return depths, kept


def _spots(
    layers: list[list[_Item]], above: dict[_Item, list[_Item]], critical: Set[str]
) -> dict[_Item, Spot]:
    spots: dict[_Item, Spot] = {}
    row, heading, column = -1, 1, None
    for layer in layers:
        if len(layer) == 1 and len(layers) > _DEEPEST_UNFOLDED:
            # A long chain winds from side to side, so that 200 steps take 34 rows.
            if column is None:
                row, heading, column = row + 1, 1, 0
            elif 0 <= column + heading < COLUMNS:
                column += heading
            else:
                row, heading = row + 1, -heading
            spots[layer[0]] = column + 0.5, row
            continue
        row, column = row + 1, None
        layer.sort(key=lambda item: fmean([spots[up][0] for up in above[item] if up in spots] or [0]))
        if len(layer) > COLUMNS:  # Then it scrolls, and its critical step should stay in sight.
            layer.sort(key=lambda item: item not in critical)
        widths = [1 if isinstance(item, str) else _LANE for item in layer]
        left = max((COLUMNS - sum(widths)) / 2, 0)
        for item, width in zip(layer, widths, strict=True):
            spots[item] = left + width / 2, row
            left += width
    return spots
