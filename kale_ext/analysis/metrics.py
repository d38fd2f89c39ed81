"""Metrics: reading them from their cell, and giving each to the last step that writes it."""

import ast
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kale_ext.analysis.dataflow.bindings import Binding, GlobalNames
from kale_ext.analysis.dataflow.usage import PartUsage
from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.analysis.walker import Walker
from kale_ext.model.diagnostic import Diagnostic, Fix, nearest, offer
from kale_ext.model.document import Cell, Document, Reference, is_within


def metric_name(variable: str) -> str:
    """The name of a variable's metric. Kubeflow takes only lower-case ASCII letters, digits and hyphens."""
    plain = "".join(
        c for c in unicodedata.normalize("NFKD", variable.lower()) if not unicodedata.combining(c)
    )
    spelled = "".join(c if c.isascii() else f"-u{ord(c):x}-" for c in plain)
    return re.sub(r"[^a-z0-9]+", "-", spelled).strip("-") or "metric"


class _Metric(NamedTuple):
    variable: str
    cell: str | None
    line: int | None
    reference: Reference | None
    writer: PartUsage | None


def assign_metrics(
    document: Document, walker: Walker, diagnostics: list[Diagnostic]
) -> tuple[dict[str, str], dict[str, str]]:
    """Give each metric to the step that writes it last, and add any faults to `diagnostics`.

    Returns two maps from a metric's name: to its variable and, for the metrics of included notebooks, to the
    reference's cell.
    """
    names = walker.state.names
    wanted = [
        metric
        for reference in (None, *document.references)
        for metric in _metrics_of(document, reference, walker, diagnostics)
    ]
    rivals: dict[str, set[tuple[str, PartUsage | None]]] = {}
    for metric in wanted:
        rivals.setdefault(metric_name(metric.variable), set()).add((metric.variable, metric.writer))
    metrics: dict[str, _Metric] = {}
    for metric in wanted:
        name = metric_name(metric.variable)
        if metric.reference and len(rivals[name]) > 1:
            name = metric_name(f"{metric.reference.name}-{metric.variable}")
        first = metrics.setdefault(name, metric)
        if (first.variable, first.writer) != (metric.variable, metric.writer):
            message = f"'{metric.variable}' and '{first.variable}' would both be the metric '{name}'."
            diagnostics.append(
                Diagnostic("metric-clash", "error", message, "Rename one of them.", metric.cell, metric.line)
            )
        elif first is metric and metric.writer:
            names.undo_log.put(metric.writer.metrics, name, metric.variable)
        elif first is metric:
            diagnostics.append(_not_written(metric, names))
    ends = {name: metric.reference.cell for name, metric in metrics.items() if metric.reference}
    return {name: metric.variable for name, metric in metrics.items()}, ends


def _metrics_of(
    document: Document, reference: Reference | None, walker: Walker, diagnostics: list[Diagnostic]
) -> Iterator[_Metric]:
    """The metrics of the root notebook or of an included one, as they stand at that notebook's own end."""
    if reference and reference.broken:
        return
    names = walker.state.names
    if reference:
        scope = reference.name
        bindings, in_steps = walker.reference_ends[reference.cell]
    else:
        scope = ""
        bindings, in_steps = names.bindings, names.last_in_a_step
    listed = _listed([cell for cell in document.cells if cell.scope == scope], diagnostics)
    in_settings = ((reference.cell if reference else None, None, v) for v in (reference or document).metrics)
    for cell, line, variable in (*listed, *in_settings):
        binding = bindings.get(variable)
        if binding and binding.owner.kind == "metrics":
            # Untagged code below the metrics cell binds it again.
            binding = in_steps.get(variable)
        yield _Metric(variable, cell, line, reference, _last_writer(variable, binding, names, scope))


def _not_written(metric: _Metric, names: GlobalNames) -> Diagnostic:
    variable, cell, line = metric.variable, metric.cell, metric.line
    message = f"No step writes the metric '{variable}'."
    if variable in names.bindings and names.bindings[variable].deleted:
        message = f"The metric '{variable}' is deleted before the notebook ends."
    listing = "this line" if line else "it from the notebook's setting 'metrics'"
    meant = nearest(variable, filter(str.isidentifier, names.bindings))
    fix = Fix(f"Change to '{meant}'", "name", cell, line, variable, meant) if meant and line else None
    remedy = f"{offer(meant)}Assign it in a step, or remove {listing}."
    return Diagnostic("metric-not-written", "error", message, remedy, cell, line, fix)


def _last_writer(variable: str, binding: Binding | None, names: GlobalNames, scope: str) -> PartUsage | None:
    """The step's part that binds a metric's variable last, if any does."""
    if binding is None:
        steps = (binder for binder, _ in reversed(names.wildcard_binders) if binder.kind == "step")
        return next((binder for binder in steps if is_within(binder.step, scope)), None)
    if binding.deleted or binding.owner.kind != "step":
        return None
    if binding.earlier:
        names.link_earlier(variable, binding)
        names.undo_log.add(binding.owner.reads, variable)
    return binding.owner


def _listed(cells: Sequence[Cell], diagnostics: list[Diagnostic]) -> Iterator[tuple[str, int, str]]:
    """The cell, line and variable of each metric that the metrics cells list."""
    for cell in cells:
        if cell.role != "metrics":
            continue
        for statement in lower_cell(cell.source).nodes:
            match statement:
                case ast.Expr(ast.Name(name)) | ast.Expr(ast.Call(ast.Name("print"), [ast.Name(name)])):
                    yield cell.id, statement.lineno, name
                case _ if cell.tagged:
                    message = "This line of the metrics cell runs, but names no metric."
                    remedy = "For a metric, assign it to a variable in a step and write print(name) here."
                    diagnostics.append(
                        Diagnostic("not-a-metric", "warning", message, remedy, cell.id, statement.lineno)
                    )
