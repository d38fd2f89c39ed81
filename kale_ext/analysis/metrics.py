"""Metrics: reading them from their cell, and giving each to the last step that writes it."""

import ast
import re
import unicodedata
from collections.abc import Iterator, Sequence

from kale_ext.analysis.facts.cell import facts_of
from kale_ext.analysis.flow.names import Names
from kale_ext.analysis.flow.usage import Usage
from kale_ext.model.diagnostic import Diagnostic, Fix, nearest, offer
from kale_ext.model.document import Cell, Document


def metric_name(variable: str) -> str:
    """Kubeflow takes lower-case ASCII letters, digits and hyphens."""
    plain = "".join(
        c for c in unicodedata.normalize("NFKD", variable.lower()) if not unicodedata.combining(c)
    )
    spelled = "".join(c if c.isascii() else f"-u{ord(c):x}-" for c in plain)
    return re.sub(r"[^a-z0-9]+", "-", spelled).strip("-") or "metric"


def assign_metrics(document: Document, names: Names, diagnostics: list[Diagnostic]) -> dict[str, str]:
    """Metric name to variable. `names` stands as at the notebook's end."""
    metrics: dict[str, str] = {}
    in_settings = ((None, None, variable) for variable in document.metrics)
    for cell, line, variable in (*_listed(document.cells, diagnostics), *in_settings):
        name = metric_name(variable)
        if name in metrics:
            if metrics[name] != variable:
                message = f"'{variable}' and '{metrics[name]}' would both be the metric '{name}'."
                diagnostics.append(
                    Diagnostic("metric-clash", "error", message, "Rename one of them.", cell, line)
                )
            continue
        metrics[name] = variable
        if writer := _last_writer(variable, names):
            names.trail.put(writer.metrics, name, variable)
        else:
            message = f"No step writes the metric '{variable}'."
            if variable in names.bindings and names.bindings[variable].deleted:
                message = f"The metric '{variable}' is deleted before the notebook ends."
            listing = "this line" if cell else "it from the notebook's setting 'metrics'"
            meant = nearest(variable, filter(str.isidentifier, names.bindings))
            fix = Fix(f"Change to '{meant}'", "name", cell, line, variable, meant) if meant and cell else None
            remedy = f"{offer(meant)}Assign it in a step, or remove {listing}."
            diagnostics.append(Diagnostic("metric-not-written", "error", message, remedy, cell, line, fix))
    return metrics


def _last_writer(variable: str, names: Names) -> Usage | None:
    binding = names.bindings.get(variable)
    if binding and binding.owner.kind == "metrics":  # Untagged code below the metrics cell binds it again.
        binding = names.last_in_a_step.get(variable)
    if binding is None:
        return next((binder for binder, _ in reversed(names.unseen_binders) if binder.kind == "step"), None)
    if binding.deleted or binding.owner.kind != "step":
        return None
    if binding.earlier:
        names.demand_earlier(variable, binding)
        names.trail.add(binding.owner.reads, variable)
    return binding.owner


def _listed(cells: Sequence[Cell], diagnostics: list[Diagnostic]) -> Iterator[tuple[str, int, str]]:
    for cell in cells:
        if cell.role != "metrics" or (facts := facts_of(cell.source)).error:
            continue
        for statement in facts.parsed.tree.body:
            match statement:
                case ast.Expr(ast.Name(name)) | ast.Expr(ast.Call(ast.Name("print"), [ast.Name(name)])):
                    yield cell.id, statement.lineno, name
                case _ if cell.tagged:
                    message = "This line of the metrics cell runs, but names no metric."
                    remedy = "For a metric, assign it to a variable in a step and write print(name) here."
                    diagnostics.append(
                        Diagnostic("not-a-metric", "warning", message, remedy, cell.id, statement.lineno)
                    )
