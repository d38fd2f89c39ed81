"""What the steps that run as one job ask for together.

The steps are sorted into *levels*: those of one level do not wait for each other. Each level is packed,
longest and widest first, into *layers* that fit the limits. Within a layer the amounts add up, and the
runtime is the longest. Across layers the amount is the largest, and the runtimes add up.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kale_ext.model.errors import UsageError
from kale_ext.resources.names import RUNTIME

Amounts = Mapping[str, float]


@dataclass(frozen=True, slots=True)
class GroupMember:
    """One step of a job, with what it asks for and how it is ordered among the others."""

    name: str
    amounts: Amounts
    after: Sequence[str] = ()
    """The members that must run first. Names that are not those of members are ignored."""
    alive_with: Sequence[str] = ()
    """The members that must be alive together with this one, so that their amounts add up."""
    texts: Mapping[str, str] = field(default_factory=dict)
    """The resources whose value is a text, such as tmpdir."""


def combined_request(members: Sequence[GroupMember], limits: Amounts) -> dict[str, float]:
    """The amounts that the members need together, packed within `limits`.

    A member that exceeds a limit even alone has a layer to itself, and so shows in the result.
    """
    return _in_sequence(layer for level in _levels(members) for layer in _packed(level, limits))


def agreed_texts(members: Iterable[GroupMember]) -> dict[str, str]:
    """The members' text resources. Raises UsageError if two members disagree on one."""
    first: dict[str, GroupMember] = {}
    for member in members:
        for resource, text in member.texts.items():
            other = first.setdefault(resource, member)
            if other.texts[resource] != text:
                raise UsageError(
                    f"Steps '{other.name}' and '{member.name}' run as one job, but ask for "
                    f"{resource} '{other.texts[resource]}' and '{text}'."
                )
    return {resource: member.texts[resource] for resource, member in first.items()}


def exceeds(amount: float, limit: float) -> bool:
    """Whether an amount is above a limit by more than a rounding error: 0.1 + 0.2 cores fit in 0.3."""
    return amount - limit > 1e-6


def _side_by_side(requests: Iterable[Amounts]) -> dict[str, float]:
    """The total of requests that run at the same time."""
    total: dict[str, float] = {}
    for request in requests:
        for resource, amount in request.items():
            before = total.get(resource, 0)
            total[resource] = max(before, amount) if resource == RUNTIME else round(before + amount, 6)
    return total


def _in_sequence(requests: Iterable[Amounts]) -> dict[str, float]:
    """The total of requests that run one after another."""
    total: dict[str, float] = {}
    for request in requests:
        for resource, amount in request.items():
            before = total.get(resource, 0)
            total[resource] = before + amount if resource == RUNTIME else max(before, amount)
    return total


def _packed(level: list[Amounts], limits: Amounts) -> list[Amounts]:
    """Pack a level's requests into layers, each into the first that has room. Returns each layer's total."""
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
        if place == len(layers):
            layers.append({})
        layers[place] = _side_by_side([layers[place], request])
        if not fits(layers[place], least):  # Not looking at it again keeps a wide level quick.
            full.append(layers.pop(place))
    return full + layers


def _levels(members: Sequence[GroupMember]) -> list[list[Amounts]]:
    """The members' amounts by level. Members that must be alive together count as one."""
    by_name = {member.name: member for member in members}
    sources = {member.name: [name for name in member.after if name in by_name] for member in members}
    # An edge both ways makes two members one, along with whatever must run between them.
    for member in members:
        for other in filter(by_name.__contains__, member.alive_with):
            sources[member.name].append(other)
            sources[other].append(member.name)
    levels: dict[int, list[Amounts]] = {}
    depths: dict[str, int] = {}
    for component in _strong_components(sources):
        depth = 1 + max(
            (depths.get(source, -1) for name in component for source in sources[name]), default=-1
        )
        depths |= dict.fromkeys(component, depth)
        levels.setdefault(depth, []).append(_side_by_side(by_name[name].amounts for name in component))
    return list(levels.values())


def _strong_components(sources: dict[str, list[str]]) -> list[list[str]]:
    """The strongly connected components, each after its sources, by Kosaraju's method."""
    followers: dict[str, list[str]] = {name: [] for name in sources}
    for name, above in sources.items():
        for source in above:
            followers[source].append(name)
    seen: set[str] = set()
    finished = [name for start in reversed(sources) for name in _postorder(start, followers, seen)]
    seen.clear()
    return [component for start in reversed(finished) if (component := _postorder(start, sources, seen))]


def _postorder(start: str, edges: dict[str, list[str]], seen: set[str]) -> list[str]:
    """The nodes that `start` leads to and that are not in `seen`, in depth-first postorder.

    They are added to `seen`.
    """
    if start in seen:
        return []
    seen.add(start)
    order = []
    path = [(start, iter(edges[start]))]
    while path:
        node, neighbours = path[-1]
        onward = next((name for name in neighbours if name not in seen), None)
        if onward is None:
            order.append(node)
            path.pop()
        else:
            seen.add(onward)
            path.append((onward, iter(edges[onward])))
    return order
