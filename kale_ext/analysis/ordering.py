"""The order that the user asks for with `prev:`, and the one that earlier runs found necessary."""

from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise, product
from typing import TYPE_CHECKING

from kale_ext.analysis.dataflow.usage import Link, Usage
from kale_ext.analysis.walker import Walker
from kale_ext.model.diagnostic import Diagnostic, nearest, offer, tag_fix
from kale_ext.model.document import Cell, Document, is_within
from kale_ext.model.plan import LearnedDependency

if TYPE_CHECKING:
    import networkx as nx


_Wish = tuple[Cell, str, Usage, Usage]
"""A cell, the name in its `prev:` tag, and the two parts that this puts in order."""


def link_declared(walk: Walker, document: Document) -> list[Diagnostic]:
    by_step: dict[str, list[Usage]] = {}
    for part in walk.parts:
        if part.kind == "step":
            by_step.setdefault(part.step, []).append(part)
    for parts in by_step.values():
        for first, second in pairwise(parts):
            second.link(first, Link("resumed"))

    diagnostics = []
    downward: list[_Wish] = []
    references = {reference.cell: reference.name for reference in document.references}
    held = {
        name: [part for step, parts in by_step.items() if is_within(step, name) for part in parts]
        for name in references.values()
    }
    for cell in document.cells:
        for name in cell.prev:
            own, named = references.get(cell.id) or cell.step or "", by_step.get(name)
            pairs, upward = [], named is not None or name in held
            for target in _firsts(held[own]) if cell.id in references else (walk.part_of[cell.id],):
                for source in (_meant(named, target),) if named else _lasts(held.get(name, [])):
                    pairs.append((source, target))
                    upward &= source.position < target.position
            if upward:
                for source, target in pairs:
                    target.link(source, Link("declared"))
            elif not cell.tagged:
                message = f"'prev:{name}' is left over on a cell that starts no step, so it is ignored."
                diagnostics.append(
                    Diagnostic(
                        "leftover-tag",
                        "warning",
                        message,
                        "Remove the tag.",
                        cell.id,
                        1,
                        tag_fix(cell.id, f"prev:{name}"),
                    )
                )
            elif pairs:
                downward += [(cell, name, *pair) for pair in pairs]
            else:
                message = f"Step '{own}' has 'prev:{name}', but there is no step '{name}'."
                meant = nearest(name, {*by_step, *held} - {own})
                remedy = f"{offer(meant)}Name an existing step, or remove the tag."
                fix = tag_fix(cell.id, f"prev:{name}", f"prev:{meant}" if meant else "")
                diagnostics.append(Diagnostic("unknown-prev", "error", message, remedy, cell.id, 1, fix))
    for scope in ("", *held) if held else ():
        _link_around_references([part for part in walk.parts if part.kind == "step"], scope)
    return [*diagnostics, *_link_downward(walk.parts, downward)]


def _meant(named: list[Usage], target: Usage) -> Usage:
    """Which part of a step a `prev:` means."""
    if target in named:
        return target
    for part in reversed(named):
        if part.position < target.position:
            return part
    return named[0]


def _firsts(parts: list[Usage]) -> list[Usage]:
    members = set(parts)
    return [part for part in parts if members.isdisjoint(part.links)]


def _lasts(parts: list[Usage]) -> list[Usage]:
    awaited = {source for part in parts for source in part.links}
    return [part for part in parts if part not in awaited]


def _link_around_references(steps: list[Usage], scope: str) -> None:
    """Kale has no `prev:` for a reference: its users rely on the order in which the cells stand."""
    inside = (part for part in steps if is_within(part.step, scope))
    runs = [list(run) for _, run in groupby(inside, lambda part: part.step.rpartition("/")[0] == scope)]
    for above, below in pairwise(runs):
        for source, target in product(_lasts(above), _firsts(below)):
            if source not in target.links:
                target.link(source, Link("reference"))


def _link_downward(parts: list[Usage], wishes: list[_Wish]) -> Iterator[Diagnostic]:
    """All other links point up the notebook, so only these can close a cycle."""
    if not wishes:
        return
    import networkx as nx

    graph = graph_of(parts)
    refused = set()
    for cell, name, source, target in wishes:
        if (cell.id, name) in refused:
            continue
        if nx.has_path(graph, target, source):
            refused.add((cell.id, name))
            cycle = " -> ".join(part.step for part in (*nx.shortest_path(graph, target, source), target))
            message = f"'prev:{name}' makes steps wait for each other in a cycle: {cycle}."
            yield Diagnostic(
                "cyclic-prev",
                "error",
                message,
                f"Remove 'prev:{name}'.",
                cell.id,
                1,
                tag_fix(cell.id, f"prev:{name}"),
            )
        else:
            graph.add_edge(source, target)
            target.link(source, Link("declared"))


def link_learned(
    parts: list[Usage], learned_dependencies: Iterable[LearnedDependency]
) -> list[LearnedDependency]:
    """Returns the lessons that still hold."""
    by_id = {part.id: part for part in parts}
    holding = []
    for dependency in learned_dependencies:
        source, target = by_id.get(dependency.source), by_id.get(dependency.target)
        if not source or not target or source.position >= target.position:
            continue
        if (source.code, target.code) != dependency.codes:
            continue
        holding.append(dependency)
        if dependency.kind == "together":
            target.link(source, Link("together", dependency.subject, dependency.reason))
        else:
            target.link(source, Link("learned", dependency.subject, dependency.reason))
        if dependency.kind == "name":
            source.trail.add(source.saves, dependency.subject)
            target.trail.add(target.reads, dependency.subject)
    return holding


def graph_of(parts: Iterable[Usage]) -> "nx.DiGraph[Usage]":
    # Importing networkx takes longer than analysing most notebooks, and few of them need it.
    import networkx as nx

    graph: nx.DiGraph[Usage] = nx.DiGraph()
    for part in parts:
        graph.add_node(part)
        graph.add_edges_from((source, part) for source in part.links)
    return graph
