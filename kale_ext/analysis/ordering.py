"""The order that the user asks for with `prev:`, and the one that earlier runs found necessary."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from kale_ext.analysis.flow.usage import Link, Usage
from kale_ext.analysis.walk import Walk
from kale_ext.model.diagnostic import Diagnostic, nearest, offer, tag_fix
from kale_ext.model.document import Cell
from kale_ext.model.plan import Lesson

if TYPE_CHECKING:
    import networkx as nx


def link_declared(walk: Walk, cells: Sequence[Cell]) -> list[Diagnostic]:
    by_step: dict[str, list[Usage]] = {}
    for part in walk.parts:
        if part.kind == "step":
            by_step.setdefault(part.step, []).append(part)
    for parts in by_step.values():
        for first, second in pairwise(parts):
            second.link(first, Link("resumed"))

    diagnostics = []
    downward: list[tuple[Cell, Usage, Usage]] = []
    for cell in cells:
        for name in cell.prev:
            part, named = walk.part_of[cell.id], by_step.get(name, [])
            above = [other for other in named if other.position < part.position]
            if above and name != part.step:
                part.link(above[-1], Link("declared"))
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
            elif named:
                downward.append((cell, named[0] if name != part.step else part, part))
            else:
                message = f"Step '{part.step}' has 'prev:{name}', but there is no step '{name}'."
                meant = nearest(name, by_step.keys() - {part.step})
                remedy = f"{offer(meant)}Name an existing step, or remove the tag."
                fix = tag_fix(cell.id, f"prev:{name}", f"prev:{meant}" if meant else "")
                diagnostics.append(Diagnostic("unknown-prev", "error", message, remedy, cell.id, 1, fix))
    return [*diagnostics, *_link_downward(walk.parts, downward)]


def _link_downward(parts: list[Usage], wishes: list[tuple[Cell, Usage, Usage]]) -> Iterator[Diagnostic]:
    """All other links point up the notebook, so only these can close a cycle."""
    if not wishes:
        return
    import networkx as nx

    graph = graph_of(parts)
    for cell, source, target in wishes:
        if nx.has_path(graph, target, source):
            cycle = " -> ".join(part.step for part in (*nx.shortest_path(graph, target, source), target))
            message = f"'prev:{source.step}' makes steps wait for each other in a cycle: {cycle}."
            yield Diagnostic(
                "cyclic-prev",
                "error",
                message,
                f"Remove 'prev:{source.step}'.",
                cell.id,
                1,
                tag_fix(cell.id, f"prev:{source.step}"),
            )
        else:
            graph.add_edge(source, target)
            target.link(source, Link("declared"))


def link_learned(parts: list[Usage], lessons: Iterable[Lesson]) -> list[Lesson]:
    """Returns the lessons that still hold."""
    by_id = {part.id: part for part in parts}
    holding = []
    for lesson in lessons:
        source, target = by_id.get(lesson.source), by_id.get(lesson.target)
        if not source or not target or source.position >= target.position:
            continue
        if (source.code, target.code) != lesson.codes:
            continue
        holding.append(lesson)
        if lesson.kind == "together":
            target.link(source, Link("together", lesson.subject, lesson.reason))
        else:
            target.link(source, Link("learned", lesson.subject, lesson.reason))
        if lesson.kind == "name":
            source.trail.add(source.keeps, lesson.subject)
            target.trail.add(target.reads, lesson.subject)
    return holding


def graph_of(parts: Iterable[Usage]) -> "nx.DiGraph[Usage]":
    # Importing networkx takes longer than analysing most notebooks, and few of them need it.
    import networkx as nx

    graph: nx.DiGraph[Usage] = nx.DiGraph()
    for part in parts:
        graph.add_node(part)
        graph.add_edges_from((source, part) for source in part.links)
    return graph
