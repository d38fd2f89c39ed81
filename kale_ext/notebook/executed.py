"""Puts the outputs of a run into a copy of its notebook."""

from collections.abc import Mapping

from kale_ext.model.document import Place
from kale_ext.model.plan import Plan
from kale_ext.notebook.normalize import Json


def with_outputs(
    content: Json,
    plan: Plan,
    outputs: dict[str, list[Json]],
    overrides: dict[str, str],
    places: Mapping[str, Place],
) -> Json:
    """A copy of the notebook with a run's outputs, which are given by cell id.

    Cells keep their ids and code. A cell that did not run has no outputs and no execution count.
    """
    counts = {
        span.cell: span.count for part in plan.parts for span in part.code_spans if span.cell in outputs
    }
    counts |= {replayable.span.cell: replayable.span.count for replayable in plan.replayables}
    outputs = dict(outputs)
    # A reference shows all that its notebook's cells put out, as `%run` would.
    for inner in sorted(places.keys() & counts.keys(), key=counts.__getitem__):
        reference = places[inner].reference
        outputs[reference] = [*outputs.get(reference, []), *outputs.get(inner, [])]
        counts[reference] = counts[inner]
    cells = [
        {**cell, "outputs": outputs.get(cell["id"], []), "execution_count": counts.get(cell["id"]) or None}
        if cell.get("cell_type") == "code"
        else cell
        for cell in content["cells"]
    ]
    # The parameters cell still shows the defaults, so the notebook must say what it was run with.
    metadata = {key: value for key, value in content["metadata"].items() if key != "kale_ext_overrides"}
    if overrides:
        metadata["kale_ext_overrides"] = overrides
    return {**content, "cells": cells, "metadata": metadata}


def with_widgets(content: Json, widgets: Json) -> Json:
    """A copy of the notebook with the state of a run's widgets, by id, in place of any earlier run's."""
    metadata = {key: value for key, value in content["metadata"].items() if key != "widgets"}
    if widgets:
        saved = {"state": widgets, "version_major": 2, "version_minor": 0}
        metadata["widgets"] = {"application/vnd.jupyter.widget-state+json": saved}
    return {**content, "metadata": metadata}
