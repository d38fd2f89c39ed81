"""Records the code that a run was of, so that the run can be read, and later edits told, after a change."""

from collections.abc import Iterable
from dataclasses import replace

from kale_ext.masking.names import HIDDEN, is_masked
from kale_ext.model.document import Document
from kale_ext.model.history import PlanSnapshot
from kale_ext.model.plan import ReplayableStatement, Step, as_written
from kale_ext.runs.request import RunRequest
from kale_ext.runs.selection import last_position
from kale_ext.store.blobs import digest_of


def source_digests(document: Document, steps: Iterable[Step]) -> dict[str, str]:
    """A digest of each step's text. All else that runs is under "(setup)"."""
    sources = {cell.id: cell.source.strip() for cell in document.cells}
    cells = {step.name: step.cells for step in steps}
    cells["(setup)"] = tuple(cell.id for cell in document.cells if not cell.step and cell.role != "skip")
    texts = {name: "\0".join(filter(None, map(sources.get, ids))) for name, ids in cells.items()}
    return {name: digest_of(text.encode(errors="replace"))[:12] for name, text in texts.items()}


def snapshot_for(request: RunRequest, document: Document, titles: dict[str, str]) -> PlanSnapshot:
    """What is stored of a run's plan. `titles` has what messages call each cell."""
    plan, mask = request.plan, request.secrets.masked_text
    code = {part.id: part.code for part in plan.parts}
    codes = {step.name: "+".join(code[part] for part in step.parts) for step in plan.steps}
    shared = [
        *(r.code for r in as_written(plan.replayables) if not r.is_parameter),
        *(p.code for p in plan.parts if p.kind == "setup"),
    ]
    codes["(shared cells)"] = digest_of(" ".join(shared).encode())
    step_of = {part: step.name for step in plan.steps for part in step.parts}  # A resumed one may be two.
    parts = tuple(replace(p, step=step_of.get(p.id, p.step)) for p in plan.parts)
    parts = tuple(replace(p, inputs_above=tuple(map(mask, p.inputs_above))) for p in parts)
    cells = {
        cell.id: mask(cell.source) for cell in document.cells if cell.role != "skip" and cell.source.strip()
    }
    named = {cell: titles.get(cell, "a cell") for cell in cells}
    modules = tuple(sorted(document.own_modules))
    return PlanSnapshot(
        tuple(_without_secrets(each, request) for each in plan.replayables),
        request.stored_parameters,
        codes,
        parts,
        plan.edges,
        cells,
        named,
        modules,
        request.kernel.name,
        plan.ordered_random,
        tuple(request.options["keep"]),
        shown_under=_shown_under(request, document),
    )


def _shown_under(request: RunRequest, document: Document) -> dict[str, str]:
    """`PlanSnapshot.shown_under`. A `notebook:` cell gets all that its notebook's cells put out."""
    cells = [cell.id for cell in document.cells if cell.role != "skip"]
    if request.options["until"] is not None:
        end = last_position(request.plan, request.options["until"])
        asked_for = {
            span.cell for part in request.plan.parts if part.position <= end for span in part.code_spans
        }
        while cells and cells[-1] not in asked_for:
            cells.pop()
    return {cell: document.places[cell].reference if cell in document.places else cell for cell in cells}


def _without_secrets(statement: ReplayableStatement, request: RunRequest) -> ReplayableStatement:
    """A statement without its default, if it is that of a secret parameter."""
    if not (statement.is_parameter and is_masked(request.stored_parameters.get(statement.binds[0], ""))):
        return statement
    source = request.secrets.masked_text(statement.span.source)
    return replace(statement, code=repr(HIDDEN), span=replace(statement.span, source=source))
