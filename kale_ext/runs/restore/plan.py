"""Works out which cells a restore runs, and writes the code that prepares the kernel for them."""

import json
import sys
from collections.abc import Collection
from dataclasses import replace
from itertools import takewhile

from kale_ext.executors.kernel import Kernel
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Part
from kale_ext.model.restore import RUN_IS_UNDER_WAY, Restore, RestoreCell, RestoreTask
from kale_ext.runs.kernel_code import code_that_calls
from kale_ext.runs.planned_notebook import PlannedNotebook
from kale_ext.runs.preflight import RunPreflight
from kale_ext.runs.request import RunRequest
from kale_ext.runs.restore.cached_parts import cached_parts, leading_entries
from kale_ext.runs.restore.effects import repeated_effects
from kale_ext.store.run_lock import RunLock
from kale_ext.util.json_codec import encode

_KERNEL_SIDE = "kale_ext.worker.restore.restoration"


def plan_restore(
    notebook: PlannedNotebook,
    request: RunRequest,
    preflight: RunPreflight,
    cell: str | None,
    debugged: Collection[str] = (),
) -> Restore:
    """Plan a restore that ends after the cell with this id, or with None after the last.

    The parts that are `debugged` take nothing from the cache. For them the kernel needs only their inputs, so
    a step above is loaded even if it has not saved all its variables.
    """
    if RunLock(request.notebook).is_held():  # The kernel would refuse too, but only after its restart.
        raise UsageError(RUN_IS_UNDER_WAY)
    titles, cache = notebook.cell_titles(), preflight.cache
    cells = _cells_down_to(cell, notebook, titles)
    ids = {each.id for each in cells}
    parts = [
        replace(part, measured=cache.measured(part))
        for part in preflight.selection.plan.parts
        if any(span.cell in ids for span in part.code_spans)
    ]
    whole = [part for part in parts if _lies_in(part, ids)]
    entries = leading_entries(
        request, preflight, list(takewhile(lambda part: part.id not in debugged, whole))
    )
    loaded = cached_parts(request, preflight, entries, needs_every_name=not debugged)
    last = max((part.position for part in parts if part.id in loaded), default=-1)
    options = {part.id: cache.statement_options(part, "", 0) for part in parts if request.uses_cache}
    task = RestoreTask(
        notebook=str(request.notebook),
        python=request.kernel.python,
        hash_seed=request.kernel.environment().get("PYTHONHASHSEED", ""),
        cells=cells,
        parts=parts,
        replayables=[each for each in request.plan.replayables if each.span.cell in ids],
        parameters=request.parameters,
        statement_caches={part: each for part, each in options.items() if each and part not in debugged},
        manifests=[each.manifest for each in entries.values() if each.manifest.position <= last],
        cached_parts=loaded,
    )
    running = [part for part in parts if part.id not in loaded]
    cut = {part.id for part in running if not _lies_in(part, ids)}
    return Restore(
        title=titles[cell] if cell else cells[-1].title,
        cells=cells,
        effects=repeated_effects(request, cache.entries, running, cut),
        has_results=request.uses_cache and any(cache.entries.latest(part.id) for part in parts),
        begin=code_that_calls(_KERNEL_SIDE, "begin", json.dumps(encode(task))),
        end=f"__import__('sys').modules[{_KERNEL_SIDE!r}].end()",
    )


def hash_seed_variable() -> dict[str, str]:
    """The variable that gives a kernel the hash seed of a run. A kernelspec's own seed overrules both."""
    return {"PYTHONHASHSEED": Kernel(sys.executable).environment()["PYTHONHASHSEED"]}


def _lies_in(part: Part, cells: set[str]) -> bool:
    return all(span.cell in cells for span in part.code_spans)


def _cells_down_to(last: str | None, notebook: PlannedNotebook, titles: dict[str, str]) -> list[RestoreCell]:
    """The cells that Run All runs, down to one of any kind. A `notebook:` cell stands for all it includes."""
    own = [cell["id"] for cell in notebook.content["cells"]]
    if last is not None and last not in own:
        raise UsageError(f"The notebook has no cell with the id {last!r}.")
    wanted = set(own if last is None else own[: own.index(last) + 1])
    document = notebook.document
    shown_as = {cell: place.reference for cell, place in document.places.items()}
    ends = [n for n, cell in enumerate(document.cells, 1) if shown_as.get(cell.id, cell.id) in wanted]
    cells = [
        RestoreCell(cell.id, titles[cell.id], cell.source, cell.may_raise)
        for cell in document.cells[: max(ends, default=0)]
        if cell.role != "skip" and cell.source.strip()
    ]
    if not cells:
        raise UsageError("There is nothing to restore: no code runs down to that cell.")
    return cells
