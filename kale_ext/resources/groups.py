"""What steps that run as one job ask for together.

Level by level, the steps that can run together are packed, longest and widest first, into layers
that fit the limits. Within a layer amounts add and runtime is the longest; across layers the amount
is the largest and runtimes add.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kale_ext.model.errors import UsageError
from kale_ext.resources.names import RUNTIME

Amounts = Mapping[str, float]


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    amounts: Amounts
    after: Sequence[str] = ()
    """Names that are not those of members are ignored."""
    alive_with: Sequence[str] = ()
    texts: Mapping[str, str] = field(default_factory=dict)


def request_of(members: Sequence[Member], limits: Amounts) -> dict[str, float]:
    """What passes a limit even alone has a layer to itself, and so shows in the result."""
    return _in_sequence(layer for level in _levels(members) for layer in _packed(level, limits))


def agreed_texts(members: Iterable[Member]) -> dict[str, str]:
    first: dict[str, Member] = {}
    for member in members:
        for resource, text in member.texts.items():
            if (other := first.setdefault(resource, member)).texts[resource] != text:
                raise UsageError(
                    f"Steps '{other.name}' and '{member.name}' run as one job, but ask for "
                    f"{resource} '{other.texts[resource]}' and '{text}'."
                )
    return {resource: member.texts[resource] for resource, member in first.items()}


def exceeds(amount: float, limit: float) -> bool:
    """0.1 + 0.2 cores fit in 0.3."""
    return amount - limit > 1e-6


def _side_by_side(requests: Iterable[Amounts]) -> dict[str, float]:
    total: dict[str, float] = {}
    for request in requests:
        for resource, amount in request.items():
            before = total.get(resource, 0)
            total[resource] = max(before, amount) if resource == RUNTIME else round(before + amount, 6)
    return total


def _in_sequence(requests: Iterable[Amounts]) -> dict[str, float]:
    total: dict[str, float] = {}
    for request in requests:
        for resource, amount in request.items():
            before = total.get(resource, 0)
            total[resource] = before + amount if resource == RUNTIME else max(before, amount)
    return total


def _packed(level: list[Amounts], limits: Amounts) -> list[Amounts]:
    if len(level) == 1:
        return level
    shared = {resource: limit for resource, limit in limits.items() if resource != RUNTIME}

    def width(request: Amounts) -> list[float]:
        shares = (request.get(resource, 0) / (limit or 1) for resource, limit in shared.items())
        return sorted(shares, reverse=True)

    def fits(layer: Amounts, request: Amounts) -> bool:
        return not any(exceeds(layer.get(r, 0) + request.get(r, 0), limit) for r, limit in shared.items())

    least = {resource: min(request.get(resource, 0) for request in level) for resource in shared}
    full: list[Amounts] = []
    layers: list[Amounts] = []
    for request in sorted(level, key=lambda request: (request.get(RUNTIME, 0), width(request)), reverse=True):
        place = next((place for place, layer in enumerate(layers) if fits(layer, request)), len(layers))
        layers[place : place + 1] = [_side_by_side([*layers[place : place + 1], request])]
        if not fits(layers[place], least):  # Not looking at it again keeps a wide level quick.
            full.append(layers.pop(place))
    return full + layers


def _levels(members: Sequence[Member]) -> list[list[Amounts]]:
    by_name = {member.name: member for member in members}
    sources = {member.name: [name for name in member.after if name in by_name] for member in members}
    # An edge both ways makes two members one, along with whatever must run between them.
    for member in members:
        for other in filter(by_name.__contains__, member.alive_with):
            sources[member.name].append(other)
            sources[other].append(member.name)
    levels: dict[int, list[Amounts]] = {}
    depths: dict[str, int] = {}
    for unit in _strong_components(sources):
        depth = 1 + max((depths.get(source, -1) for name in unit for source in sources[name]), default=-1)
        depths |= dict.fromkeys(unit, depth)
        levels.setdefault(depth, []).append(_side_by_side(by_name[name].amounts for name in unit))
    return list(levels.values())


def _strong_components(sources: dict[str, list[str]]) -> list[list[str]]:
    """Each after its sources, by Kosaraju's method."""
    followers: dict[str, list[str]] = {name: [] for name in sources}
    for name, above in sources.items():
        for source in above:
            followers[source].append(name)
    seen: set[str] = set()
    finished = [name for start in reversed(sources) for name in _postorder(start, followers, seen)]
    seen.clear()
    return [unit for start in reversed(finished) if (unit := _postorder(start, sources, seen))]


def _postorder(start: str, edges: dict[str, list[str]], seen: set[str]) -> list[str]:
    order, path = [], [] if start in seen else [(start, iter(edges[start]))]
    seen.add(start)
    while path:
        if (onward := next((name for name in path[-1][1] if name not in seen), None)) is None:
            order.append(path.pop()[0])
        else:
            seen.add(onward)
            path.append((onward, iter(edges[onward])))
    return order
