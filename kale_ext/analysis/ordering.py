"""The order that the user asks for with `prev:`, and the one that earlier runs found necessary."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, pairwise, product
from typing import TYPE_CHECKING

from kale_ext.analysis.dataflow.usage import Link, PartUsage
from kale_ext.analysis.walker import Walker
from kale_ext.model.diagnostic import Diagnostic, nearest, offer, tag_fix
from kale_ext.model.document import Cell, Document, is_within
from kale_ext.model.plan import LearnedDependency

if TYPE_CHECKING:
    import networkx as nx


logger = logging.getLogger(__name__)

_DeclaredOrder = tuple[Cell, str, PartUsage, PartUsage]
"""A cell, the name in its `prev:` tag, and the two parts that this puts in order."""


def link_declared(walker: Walker, document: Document) -> list[Diagnostic]:
    """Add the links of `prev:` tags, resumed steps and references. Returns diagnostics about the tags."""
    by_step: dict[str, list[PartUsage]] = {}
    for part in walker.parts:
        if part.kind == "step":
            by_step.setdefault(part.step, []).append(part)
    for parts in by_step.values():
        for first, second in pairwise(parts):
            second.link(first, Link("resumed"))

    diagnostics = []
    downward: list[_DeclaredOrder] = []
    references = {reference.cell: reference.name for reference in document.references}
    included = {
        name: [part for step, parts in by_step.items() if is_within(step, name) for part in parts]
        for name in references.values()
    }
    for cell in document.cells:
        for name in cell.prev:
            own = references.get(cell.id) or cell.step or ""
            named = by_step.get(name)
            pairs = []
            upward = named is not None or name in included
            targets = _firsts(included[own]) if cell.id in references else [walker.part_of[cell.id]]
            for target in targets:
                sources = [_meant(named, target)] if named else _lasts(included.get(name, []))
                for source in sources:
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
                meant = nearest(name, {*by_step, *included} - {own})
                remedy = f"{offer(meant)}Name an existing step, or remove the tag."
                fix = tag_fix(cell.id, f"prev:{name}", f"prev:{meant}" if meant else "")
                diagnostics.append(Diagnostic("unknown-prev", "error", message, remedy, cell.id, 1, fix))
    if included:
        for scope in ("", *included):
            _link_around_references([part for part in walker.parts if part.kind == "step"], scope)
    return [*diagnostics, *_link_downward(walker.parts, downward)]


def _meant(named: list[PartUsage], target: PartUsage) -> PartUsage:
    """The part of the `named` step that a `prev:` tag on `target` means."""
    if target in named:
        return target
    for part in reversed(named):
        if part.position < target.position:
            return part
    return named[0]


def _firsts(parts: list[PartUsage]) -> list[PartUsage]:
    """The parts that depend on no other of `parts`."""
    members = set(parts)
    return [part for part in parts if members.isdisjoint(part.links)]


def _lasts(parts: list[PartUsage]) -> list[PartUsage]:
    """The parts that no other of `parts` depends on."""
    awaited = {source for part in parts for source in part.links}
    return [part for part in parts if part not in awaited]


def _link_around_references(steps: list[PartUsage], scope: str) -> None:
    """Keep a notebook's own steps and its references in the order in which their cells stand.

    Kale has no `prev:` for a reference, so its users rely on that order.
    """
    inside = (part for part in steps if is_within(part.step, scope))
    runs = [list(run) for _, run in groupby(inside, lambda part: part.step.rpartition("/")[0] == scope)]
    for above, below in pairwise(runs):
        for source, target in product(_lasts(above), _firsts(below)):
            if source not in target.links:
                target.link(source, Link("reference"))


def _link_downward(parts: list[PartUsage], declared: list[_DeclaredOrder]) -> Iterator[Diagnostic]:
    """Add the `prev:` links that point down the notebook, and report each that would close a cycle.

    All other links point up the notebook, so only these can close one.
    """
    if not declared:
        return
    import networkx as nx

    graph = graph_of(parts)
    refused = set()
    for cell, name, source, target in declared:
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
    parts: list[PartUsage], learned_dependencies: Iterable[LearnedDependency], for_pods: bool
) -> list[LearnedDependency]:
    """Add a link for each learned dependency whose two parts are unchanged, and return those dependencies."""
    by_id = {part.id: part for part in parts}
    still_valid = []
    for dependency in (each for each in learned_dependencies if each.codes):
        source = _part_now(dependency.source, dependency.codes[0], by_id)
        target = _part_now(dependency.target, dependency.codes[-1], by_id)
        if not source or not target or source.position >= target.position:
            continue
        if (source.code_digest, target.code_digest) != dependency.codes:
            logger.debug("Dropped the learned dependency of %s on %s: code has changed", target.id, source.id)
            continue
        still_valid.append(replace(dependency, source=source.id, target=target.id))
        if dependency.kind == "library" and not for_pods:
            continue  # A local run sees a library's state for itself.
        if dependency.kind in ("together", "library"):
            target.link(source, Link("together", dependency.subject, dependency.reason))
        else:
            target.link(source, Link("learned", dependency.subject, dependency.reason))
        if dependency.kind == "name":
            source.undo_log.add(source.saves, dependency.subject)
            target.undo_log.add(target.reads, dependency.subject)
    return still_valid


def _part_now(part_id: str, code: str, by_id: dict[str, PartUsage]) -> PartUsage | None:
    """The part that had this id and this code. Its step may have been renamed since."""
    named = by_id.get(part_id)
    if named and named.code_digest == code:
        return named
    same_code = [part for part in by_id.values() if part.code_digest == code]
    return same_code[0] if len(same_code) == 1 else named


def graph_of(parts: Iterable[PartUsage]) -> "nx.DiGraph[PartUsage]":
    """The parts as a graph, with an edge to each from every part that it depends on."""
    # Importing networkx takes longer than analysing most notebooks, and few of them need it.
    import networkx as nx

    graph: nx.DiGraph[PartUsage] = nx.DiGraph()
    for part in parts:
        graph.add_node(part)
        graph.add_edges_from((source, part) for source in part.links)
    return graph
