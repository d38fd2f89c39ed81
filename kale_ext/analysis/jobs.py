"""Which parts share a process."""

from collections.abc import Iterator
from itertools import pairwise

from kale_ext.analysis.dataflow.usage import Usage
from kale_ext.analysis.edge_reasons import way_apart
from kale_ext.analysis.ordering import graph_of
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.document import Document
from kale_ext.model.manifest import describe


def group_into_jobs(parts: list[Usage], document: Document) -> list[list[Usage]]:
    """Jobs, and the parts of each, in an order in which they can run."""
    must_share, may_share = list(_must_share(parts, document)), list(_may_share(parts))
    in_order = all(source.position < part.position for part in parts for source in part.links)
    if in_order and not must_share and not may_share:
        return [[part] for part in parts]
    import networkx as nx

    graph = graph_of(parts)
    order = list(nx.lexicographical_topological_sort(graph, key=lambda part: part.position))
    # An edge both ways makes two parts one component, along with whatever must run between them.
    for first, second in must_share:
        graph.add_edges_from([(first, second), (second, first)])
    for first, second in may_share:
        onward = (following for following in graph.successors(first) if following is not second)
        if not any(nx.has_path(graph, following, second) for following in onward):
            graph.add_edges_from([(first, second), (second, first)])
    if nx.is_directed_acyclic_graph(graph):
        return [[part] for part in order]
    condensed = nx.condensation(graph)
    jobs: dict[int, list[Usage]] = {}
    for part in order:
        jobs.setdefault(condensed.graph["mapping"][part], []).append(part)
    return [
        jobs[key] for key in nx.lexicographical_topological_sort(condensed, key=lambda k: jobs[k][0].position)
    ]


def _must_share(parts: list[Usage], document: Document) -> Iterator[tuple[Usage, Usage]]:
    groups: dict[str, Usage] = {}
    for part in parts:
        if part.kind == "step" and (group := document.options[part.step].group):
            yield groups.setdefault(group, part), part
        for source, links in part.links.items():
            if any(link.cause == "together" for link in links):
                yield source, part


def _may_share(parts: list[Usage]) -> Iterator[tuple[Usage, Usage]]:
    """Last first, so that each merge sees a graph in which its first part is still alone."""
    for above, below in reversed(list(pairwise(parts))):
        if above.kind == below.kind == "setup":
            yield above, below
    for part in reversed(parts):
        for source, links in part.links.items():
            if any(link.cause == "resumed" for link in links):
                yield source, part


def sharing_notes(jobs: list[list[Usage]]) -> Iterator[Diagnostic]:
    for job in jobs:
        for part in job:
            cell, line = (
                (part.code_spans[0].cell, part.code_spans[0].line) if part.code_spans else (None, None)
            )
            for source, links in part.links.items():
                for link in links:
                    if link.cause == "together" and part.kind == "step":
                        other = f"step '{source.step}'" if source.kind == "step" else "the shared cells"
                        message = (
                            f"Step '{part.step}' shares a process with {other}, because "
                            f"{describe(link.subject)} holds {link.detail}, which cannot be saved."
                        )
                        remedy = f"To keep them apart: {way_apart(link.subject)}"
                        yield Diagnostic("shared-process", "note", message, remedy, cell, line)
                    elif link.cause == "resumed" and source not in job:
                        message = (
                            f"Step '{part.step}' is resumed here after a step that needs its first half, "
                            f"so this half runs on its own, as '{part.id}'."
                        )
                        yield Diagnostic(
                            "step-split", "note", message, "Give this cell a step of its own.", cell, line
                        )
