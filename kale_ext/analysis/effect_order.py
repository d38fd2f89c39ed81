"""The order that pods need for their outside effects.

A local run holds a part before its first write, connection or program until all above it has succeeded. A pod
cannot be held, so a part that may have such an effect starts only after all the parts above it.
Nor does anything tell a pod that it has read a file too early, so a part that reads one waits for the code
above it whose files analysis cannot see.
"""

from collections.abc import Iterator

from kale_ext.analysis.dataflow.usage import Link, PartUsage
from kale_ext.analysis.edge_reasons import explain
from kale_ext.analysis.ordering import graph_of
from kale_ext.model.plan import Edge


def order_effects(parts: list[PartUsage], for_pods: bool) -> tuple[Edge, ...]:
    """The fewest edges that put each part with outside effects after all above it.

    They become links only `for_pods`.
    """
    edges = []
    for source, target, link in list(_missing_links(parts)):
        if for_pods:
            target.link(source, link)
        reason, remedy = explain(link, f"'{source.id}'", f"'{target.id}'")
        edges.append(Edge(source.id, target.id, (), False, reason, remedy, (link.cause,)))
    return tuple(edges)


def _missing_links(parts: list[PartUsage]) -> Iterator[tuple[PartUsage, PartUsage, Link]]:
    bit = {part: 1 << number for number, part in enumerate(parts)}
    ancestors: dict[PartUsage, int] = {}
    leaves: list[PartUsage] = []  # The parts so far that no other waits for
    unseen: PartUsage | None = None  # The last part with unseen effects. It waits for the earlier ones.
    for part in _in_running_order(parts):
        above = 0
        for source in part.links:
            above |= bit[source] | ancestors[source]
        if part.kind != "metrics":  # That runs in the last task.
            for source, link in _awaited(part, leaves, unseen):
                if not above & bit[source]:
                    above |= bit[source] | ancestors[source]
                    yield source, part, link
            leaves = [*(leaf for leaf in leaves if not above & bit[leaf]), part]
            if part.unseen_effect and not part.independent_effects:
                unseen = part
        ancestors[part] = above


def _awaited(
    part: PartUsage, leaves: list[PartUsage], unseen: PartUsage | None
) -> list[tuple[PartUsage, Link]]:
    """The parts that a pod must wait for, each with the reason."""
    if part.independent_effects:
        return []
    if part.outside_effect:
        return [(leaf, Link("effects", part.outside_effect, part.kind)) for leaf in leaves]
    return [(unseen, Link("unseen", unseen.unseen_effect))] if part.files and unseen else []


def _in_running_order(parts: list[PartUsage]) -> list[PartUsage]:
    """The parts in notebook order, but for those that a `prev:` tag puts after one below them."""
    if all(source.position < part.position for part in parts for source in part.links):
        return parts
    import networkx as nx

    return list(nx.lexicographical_topological_sort(graph_of(parts), key=lambda part: part.position))
