"""Groups parts into jobs: the parts that share a process."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from kale_ext.analysis.dataflow.usage import PartUsage
from kale_ext.analysis.edge_reasons import APART, separation_remedy
from kale_ext.analysis.ordering import graph_of
from kale_ext.libraries.call_effects import SEEN_WHEN_SAVED
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.document import Document
from kale_ext.model.manifest import describe
from kale_ext.model.plan import LearnedDependency


def group_into_jobs(parts: list[PartUsage], document: Document) -> list[list[PartUsage]]:
    """The jobs, and the parts of each, in an order in which they can run."""
    must_share = list(_must_share(parts, document))
    may_share = list(_may_share(parts))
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
        before = (part for part in graph.successors(first) if nx.has_path(graph, part, second))
        if all(nx.has_path(graph, second, part) for part in before):  # They are in its job already.
            graph.add_edges_from([(first, second), (second, first)])
    if nx.is_directed_acyclic_graph(graph):
        return [[part] for part in order]
    condensed = nx.condensation(graph)
    jobs: dict[int, list[PartUsage]] = {}
    for part in order:
        jobs.setdefault(condensed.graph["mapping"][part], []).append(part)
    return [
        jobs[key] for key in nx.lexicographical_topological_sort(condensed, key=lambda k: jobs[k][0].position)
    ]


def _must_share(parts: list[PartUsage], document: Document) -> Iterator[tuple[PartUsage, PartUsage]]:
    """Pairs of parts that need one process: they have one `group:` tag, or share an unpicklable value."""
    groups: dict[str, PartUsage] = {}
    for part in parts:
        if group := _group_of(part, document):
            yield groups.setdefault(group, part), part
        for source, links in part.links.items():
            if any(link.cause == "together" for link in links):
                yield source, part


def _may_share(parts: list[PartUsage]) -> Iterator[tuple[PartUsage, PartUsage]]:
    """Pairs to merge if nothing must run between them: neighbouring setup parts, and a resumed step's halves.

    The last pair comes first, so that each merge sees a graph in which its first part is still alone.
    """
    for above, below in reversed(list(pairwise(parts))):
        if above.kind == below.kind == "setup":
            yield above, below
    for part in reversed(parts):
        for source, links in part.links.items():
            if any(link.cause == "resumed" for link in links):
                yield source, part


def bound_parts(
    job: list[PartUsage], document: Document, learned: Iterable[LearnedDependency]
) -> tuple[tuple[str, ...], ...]:
    """Divide a job's parts as `Job.bound_parts` says."""
    shown = {(each.source, each.target) for each in learned if each.kind == "together"}
    sets = {part: [part] for part in job}
    for first, second in (*_must_share(job, document), *_may_share(job)):
        together = [link for link in second.links.get(first, ()) if link.cause == "together"]
        is_guess = together and all(link.detail in SEEN_WHEN_SAVED for link in together)
        is_declared = first.step == second.step or _group_of(second, document)
        if first in sets and (not is_guess or is_declared or (first.id, second.id) in shown):
            merged = [part for part in job if part in sets[first] or part in sets[second]]
            sets |= dict.fromkeys(merged, merged)
    return tuple(dict.fromkeys(tuple(part.id for part in each) for each in sets.values()))


def _group_of(part: PartUsage, document: Document) -> str | None:
    return document.options[part.step].group if part.kind == "step" else None


def sharing_notes(jobs: list[list[PartUsage]]) -> Iterator[Diagnostic]:
    """Notes on steps that must share a process, and on resumed steps whose halves cannot."""
    for job in jobs:
        for part in job:
            cell = part.code_spans[0].cell if part.code_spans else None
            line = part.code_spans[0].line if part.code_spans else None
            for source, links in part.links.items():
                for link in links:
                    if link.cause == "together" and part.kind == "step":
                        other = f"step '{source.step}'" if source.kind == "step" else "the shared cells"
                        message = (
                            f"{APART} step '{part.step}' shares a process with {other}, because "
                            f"{describe(link.subject)} holds {link.detail}, which cannot be saved."
                        )
                        remedy = f"To keep them apart: {separation_remedy(link.subject)}"
                        yield Diagnostic("shared-process", "note", message, remedy, cell, line)
                    elif link.cause == "resumed" and source not in job:
                        message = (
                            f"Step '{part.step}' is resumed here after a step that needs its first half, "
                            f"so this half runs on its own, as '{part.id}'."
                        )
                        yield Diagnostic(
                            "step-split", "note", message, "Give this cell a step of its own.", cell, line
                        )
