"""The graph that users see: steps, and edges that say why they are there."""

from collections.abc import Iterable

import networkx as nx

from kale_ext.analysis.flow.surroundings import OUTSIDE
from kale_ext.analysis.flow.usage import CARRIES_VARIABLE, Link, Usage
from kale_ext.model.handover import LIBRARY, describe
from kale_ext.model.plan import Edge, Step

_ALWAYS_SHOWN = CARRIES_VARIABLE | {"declared", "together", "learned"}


def step_graph(jobs: dict[str, list[Usage]]) -> tuple[tuple[Step, ...], tuple[Edge, ...]]:
    members: dict[str, list[Usage]] = {}
    name_of: dict[Usage, str] = {}
    job_of: dict[str, str] = {}
    for job, parts in jobs.items():
        firsts: dict[str, str] = {}
        for part in parts:
            if part.kind == "step":
                name = name_of[part] = firsts.setdefault(part.step, part.id)
                members.setdefault(name, []).append(part)
                job_of[name] = job

    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(members)
    behind: dict[Usage, dict[str, list[Link]]] = {}
    outs: dict[str, set[str]] = {name: set() for name in members}
    for part in (part for parts in jobs.values() for part in parts if part.kind != "metrics"):
        sources: dict[str, list[Link]] = {}
        for source, links in part.links.items():
            if source in name_of and name_of[source] != name_of.get(part):
                sources.setdefault(name_of[source], []).extend(links)
                outs[name_of[source]].update(_variables(links))
            for name, passed in behind.get(source, {}).items():
                sources.setdefault(name, []).extend(Link("shared", link.subject) for link in passed)
        if part not in name_of:
            behind[part] = sources
        for name, found in sources.items() if part in name_of else ():
            if name != name_of[part]:
                graph.add_edge(name, name_of[part])
                graph.edges[name, name_of[part]].setdefault("links", []).extend(found)

    position = {name: parts[0].position for name, parts in members.items()}
    edges = [_edge(source, target, graph.edges[source, target]["links"]) for source, target in _shown(graph)]
    steps = [
        Step(
            name=name,
            cells=tuple(piece.cell for part in parts for piece in part.pieces),
            ins=_variables(link for source in graph.pred[name] for link in graph[source][name]["links"]),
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


def _shown(graph: "nx.DiGraph[str]") -> Iterable[tuple[str, str]]:
    """An edge that only orders is left out where other edges already give that order."""
    bit = {name: 1 << number for number, name in enumerate(graph)}
    above: dict[str, int] = {}
    for target in graph:  # Nodes were added in an order in which they can run.
        indirect = 0
        for source in graph.predecessors(target):
            indirect |= above.get(source, 0)
        above[target] = indirect | sum(bit[source] for source in graph.predecessors(target))
        for source in graph.predecessors(target):
            links = graph[source][target]["links"]
            if not indirect & bit[source] or any(link.cause in _ALWAYS_SHOWN for link in links):
                yield source, target


def _edge(source: str, target: str, links: list[Link]) -> Edge:
    plain = sorted({link.subject for link in links if link.cause == "variable" and not link.detail})
    others = [link for link in links if link.cause != "variable" or link.detail]
    if any(link.cause != "hidden" for link in links):
        others = [link for link in others if link.cause != "hidden"]
    if plain:
        others.insert(0, Link("variable", ", ".join(f"'{name}'" for name in plain)))
    explained = [_explain(link, f"'{source}'", f"'{target}'") for link in others]
    return Edge(
        source=source,
        target=target,
        variables=_variables(links),
        declared=any(link.cause == "declared" for link in links),
        reason=" ".join(dict.fromkeys(reason for reason, _ in explained)),
        remedy=" ".join(dict.fromkeys(remedy for _, remedy in explained)),
    )


def way_apart(unsaveable: str) -> str:
    if unsaveable.startswith(LIBRARY):
        return "Give a setting plain values in an 'imports' cell; give a seed to each call that needs one."
    return "Make that value anew in each step that uses it."


def _explain(link: Link, source: str, target: str) -> tuple[str, str]:
    """Why the edge is there, and how to remove it."""
    subject = describe(link.subject)
    needed = f"It stays while {target} needs a value from {source}."
    match link.cause:
        case "declared":
            return f"{target} is tagged to run after {source}.", "Remove the 'prev:' tag."
        case "variable" | "hidden" if link.detail:
            return (
                f"{link.detail} in {source} may bind {subject}, which {target} reads.",
                "Bind each name openly.",
            )
        case "variable":
            return f"{target} reads {link.subject}, last assigned in {source}.", needed
        case "hidden":
            return f"{target} needs {subject} from {source}.", needed
        case "global":
            return f"{target} uses the function {link.detail}, which reads {subject} from {source}.", needed
        case "maybe":
            reason = f"{target} assigns {subject} only sometimes, so the value from {source} may live on."
            return reason, f"Assign {subject} on every path through {target}."
        case "changed":
            reason = f"{source} may change {subject} in place, or something it shares; {target} reads it."
            return reason, f"Let {source} work on a copy."
        case "together":
            reason = f"{subject} holds {link.detail}, which cannot be saved, so both run in one process."
            return reason, way_apart(link.subject)
        case "random":
            remedy = (
                "Give each call a generator or random_state of its own, or set 'ordered_random' to false."
            )
            return f"Both may draw from {subject}, so they run in notebook order.", remedy
        case "process":
            return (
                f"{source} changes {link.subject} for all that follows.",
                "Make that change in an 'imports' cell.",
            )
        case "file":
            used = OUTSIDE if link.subject == OUTSIDE else f"the file {link.subject}"
            used = "a file whose name is computed" if link.subject == "*" else used
            verb = "reads" if link.detail == "read" else "writes"
            return (
                f"{source} {verb} {used}, which {target} may use too.",
                "Use different files, named by literals.",
            )
        case "barrier":
            reason = f"What {link.subject} in {target if link.detail else source} does cannot be seen."
            return reason, "Do the same in plain Python, or move it to an 'imports' cell."
        case "learned":
            return f"An earlier run found that {link.detail}.", "It is forgotten when either step is edited."
        case "resumed":
            return f"{target} continues {source}.", "Give the later cells a step of their own."
        case "shared":
            return f"A shared cell between them depends on {source}.", "Move that code into a step."
