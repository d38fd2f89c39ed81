"""Plans a notebook so that it runs as under papermill: every cell in its place, from top to bottom."""

import ast
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from papermill.log import logger

from kale_ext.analysis.checks import names_bound_by
from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.libraries.magics import only_restores
from kale_ext.model.document import Cell, Document, StepOptions
from kale_ext.model.errors import KaleError
from kale_ext.notebook.normalize import Json, plain
from kale_ext.notebook.settings import METADATA_KEY
from kale_ext.notebook.tags import tags_of
from kale_ext.papermill_engine.injected import split_values
from kale_ext.runs.planned_notebook import PlannedNotebook


class UnsupportedError(KaleError):
    """kale-ext would not do what papermill's own engine does, so that engine must run the notebook."""


def is_injected(cell: Json) -> bool:
    return cell["cell_type"] == "code" and "injected-parameters" in tags_of(cell)


def is_executed(cell: Json) -> bool:
    """Whether papermill sends a cell to the kernel."""
    has_code = cell["cell_type"] == "code" and bool(cell["source"].strip())
    return has_code and "skip-execution" not in tags_of(cell)


def plan_notebook(notebook: Json, path: Path) -> tuple[PlannedNotebook, dict[str, Any]]:
    """The pipeline of the notebook that papermill has prepared, and the values of its injected parameters.

    The pipeline's `content` has the same cells in the same order. Raises KaleError if it cannot stand in.
    """
    cells = [plain({**cell, "outputs": []}) for cell in notebook["cells"]]
    executed = [index for index, cell in enumerate(cells) if is_executed(cell)]
    _check_code([cells[index]["source"] for index in executed])
    may_raise = [index for index in executed if "raises-exception" in tags_of(cells[index])]
    injected = next((index for index in executed if is_injected(cells[index])), None)
    values: dict[str, Any] = {}
    if injected is not None:
        if not (found := split_values(cells[injected]["source"])):
            raise UnsupportedError("The injected-parameters cell does more than give values to names.")
        source, values = found
        # `skip` keeps it from changing the steps of the cells around it. papermill's id for it is random.
        cells[injected] |= {"id": "injected-parameters", "source": source, "metadata": {"tags": ["skip"]}}
    metadata = {
        key: plain(value)
        for key, value in notebook["metadata"].items()
        if key in ("kernelspec", "language_info", METADATA_KEY)
    }
    pipeline = PlannedNotebook.open(path, content={"nbformat": 4, "cells": cells, "metadata": metadata})
    if pipeline.document.references:
        raise UnsupportedError("The notebook has a `notebook:` cell, which papermill does not follow.")

    ids = [cell["id"] for cell in pipeline.content["cells"]]
    pipeline.document = _as_papermill_runs_it(
        pipeline.document,
        executed={ids[index] for index in executed},
        may_raise={ids[index] for index in may_raise},
        injected=None if injected is None else ids[injected],
        names=frozenset(values),
    )
    if any(each.code == "defined-below" for each in pipeline.plan.diagnostics):
        raise UnsupportedError("The notebook uses a name above the cell that defines it.")
    if values and any(part.inputs_above for part in pipeline.plan.parts):
        raise UnsupportedError("The notebook reads IPython's input history.")
    if injected is not None:
        _warn_if_overwritten(cells[injected + 1 :], values)
    return pipeline, values


def _check_code(sources: list[str]) -> None:
    """Raise UnsupportedError for code that does something else in a worker than in papermill's kernel."""
    if any(map(only_restores, sources)):
        raise UnsupportedError("The notebook uses %kale.")
    for name in ("exit", "quit"):  # IPython's own end the kernel after the cell. In a worker they raise.
        users = [source for source in sources if name in source]
        nodes = (node for source in users for each in lower_cell(source).nodes for node in ast.walk(each))
        is_used = any(isinstance(node, ast.Name) and node.id == name for node in nodes)
        if is_used and not any(name in names_bound_by(source) for source in users):
            raise UnsupportedError(f"The notebook uses IPython's {name}(). Write sys.exit() to have reuse.")


def _warn_if_overwritten(below: list[Json], values: dict[str, Any]) -> None:
    """Warn if a cell with Kale's tag for parameters, which papermill does not know, sets injected names."""
    for cell in filter(is_executed, below):
        is_kales = "pipeline-parameters" in tags_of(cell)
        if is_kales and (names := sorted(values.keys() & names_bound_by(cell["source"]))):
            logger.warning(
                f"kale-ext: the 'pipeline-parameters' cell overwrites the injected {', '.join(names)}. "
                "Tag that cell 'parameters', which both papermill and kale-ext read."
            )


def _as_papermill_runs_it(
    document: Document, executed: set[str], may_raise: set[str], injected: str | None, names: frozenset[str]
) -> Document:
    """The document without the effects of those tags and settings that would change what is computed.

    `injected` is the id of the cell that gives values to `names`. The first two sets have cell ids too.
    """
    defaults = _for_reuse(document.defaults)
    options = {step: _for_reuse(own) for step, own in document.options.items()}
    last = next((cell for cell in reversed(document.cells) if cell.id in executed), None)
    cells: list[Cell] = []
    for cell in document.cells:
        if cell.id == injected:
            cell = replace(cell, role="parameters")
        elif cell.id in executed:
            # A pipeline leaves out `skip` cells, may move a metrics cell, and repeats the imports and
            # definitions of a shared cell only for the steps below it.
            if cell.role in ("skip", "metrics") or (cell is last and not cell.step):
                kind = "skipped" if cell.role == "skip" else cell.role
                step = next(name for n in count(1) if (name := f"{kind}_{n}") not in options)
                options[step] = defaults
                cell = replace(cell, role="step", step=step, tagged=True)
            # Only the injected cell gets the values. What is derived above it keeps the defaults.
            cell = replace(cell, fixed=names, may_raise=cell.id in may_raise)
        cells.append(cell)
    return replace(
        document, cells=tuple(cells), options=options, defaults=defaults, metrics=(), ordered_random=True
    )


def _for_reuse(options: StepOptions) -> StepOptions:
    """The options that say what may be reused and stored. Limits and retries would change how a run ends."""
    return StepOptions(cache=options.cache, cache_age=options.cache_age, secrets=options.secrets)
