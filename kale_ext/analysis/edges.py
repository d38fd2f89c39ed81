"""The graph that users see: steps, and edges that say why they are there."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import chain

from kale_ext.analysis.dataflow.usage import CARRIES_VARIABLE, Link, PartUsage
from kale_ext.analysis.edge_reasons import explain
from kale_ext.model.plan import Edge, Step

_ALWAYS_SHOWN = CARRIES_VARIABLE | {"declared", "together", "learned"}

_Incoming = dict[str, dict[str, list[Link]]]
"""By step, the steps that it depends on and why. The steps are in an order in which they can run."""


def step_graph(jobs: dict[str, list[PartUsage]]) -> tuple[tuple[Step, ...], tuple[Edge, ...]]:
    """Reduce the parts and their links to steps and edges, both in notebook order.

    Setup parts are not shown: a link that goes through one becomes a "shared" link between the steps.
    """
    members: dict[str, list[PartUsage]] = {}
    name_of: dict[PartUsage, str] = {}
    job_of: dict[str, str] = {}
    for job, parts in jobs.items():
        firsts: dict[str, str] = {}
        for part in parts:
            if part.kind == "step":
                name = name_of[part] = firsts.setdefault(part.step, part.id)
                members.setdefault(name, []).append(part)
                job_of[name] = job

    incoming: _Incoming = {name: {} for name in members}
    through_setup: dict[PartUsage, dict[str, list[Link]]] = {}
    outs: dict[str, set[str]] = {name: set() for name in members}
    for part in (part for parts in jobs.values() for part in parts if part.kind != "metrics"):
        own = name_of.get(part)
        sources = through_setup.setdefault(part, {}) if own is None else incoming[own]
        for source, links in part.links.items():
            if source in through_setup:
                for name, passed in through_setup[source].items():
                    if name != own:
                        sources.setdefault(name, []).extend(Link("shared", link.subject) for link in passed)
                continue
            provider = name_of.get(source, own)
            if provider and provider != own:
                sources.setdefault(provider, []).extend(links)
                outs[provider].update([link.subject for link in links if link.cause in CARRIES_VARIABLE])

    position = {name: parts[0].position for name, parts in members.items()}
    edges = [_edge(source, target, tuple(incoming[target][source])) for source, target in _shown(incoming)]
    steps = [
        Step(
            name=name,
            cells=tuple(span.cell for part in parts for span in part.code_spans),
            ins=_variables(chain.from_iterable(incoming[name].values())),
            outs=tuple(sorted(outs[name])),
            parameters=tuple(sorted({parameter for part in parts for parameter in part.parameters})),
            metrics=tuple(metric for part in parts for metric in part.metrics),
            job=job_of[name],
            parts=tuple(part.id for part in parts),
        )
        for name, parts in members.items()
    ]
    steps.sort(key=lambda step: position[step.name])
    edges.sort(key=lambda edge: (position[edge.target], position[edge.source]))
    return tuple(steps), tuple(edges)


def _variables(links: Iterable[Link]) -> tuple[str, ...]:
    return tuple(sorted({link.subject for link in links if link.cause in CARRIES_VARIABLE}))


def _shown(incoming: _Incoming) -> Iterable[tuple[str, str]]:
    """The source and target of each edge to show.

    One that only orders is left out if others imply that order.
    """
    bit = {name: 1 << number for number, name in enumerate(incoming)}
    above: dict[str, int] = {}
    for target, sources in incoming.items():
        direct = indirect = 0
        for source in sources:
            direct |= bit[source]
            indirect |= above.get(source, 0)
        above[target] = direct | indirect
        for source, links in sources.items():
            if not indirect & bit[source] or any(link.cause in _ALWAYS_SHOWN for link in links):
                yield source, target


@lru_cache(maxsize=8192)  # An edit leaves nearly all edges as they were.
def _edge(source: str, target: str, links: tuple[Link, ...]) -> Edge:
    """The edge for all the links between two steps, with their reasons joined and repeats left out."""
    plain = sorted({link.subject for link in links if link.cause == "variable" and not link.detail})
    others = [link for link in links if link.cause != "variable" or link.detail]
    others = [link for link in others if link.cause != "changed" or link.subject not in plain]
    if any(link.cause != "hidden" for link in links):
        others = [link for link in others if link.cause != "hidden"]
    if plain:
        others.insert(0, Link("variable", ", ".join(f"'{name}'" for name in plain)))
    explained = [explain(link, f"'{source}'", f"'{target}'") for link in others]
    return Edge(
        source=source,
        target=target,
        variables=_variables(links),
        declared=any(link.cause == "declared" for link in links),
        reason=" ".join(dict.fromkeys(reason for reason, _ in explained)),
        remedy=" ".join(dict.fromkeys(remedy for _, remedy in explained)),
        causes=tuple(dict.fromkeys(link.cause for link in others)),
    )
