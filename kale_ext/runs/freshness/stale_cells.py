"""Compares the statements of each cell with those that it had in a run."""

from collections.abc import Sequence

from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.model.document import Cell
from kale_ext.model.plan import Part, ReplayableStatement
from kale_ext.runs.cache.keys import REASONS
from kale_ext.runs.freshness.dependencies import in_order

NEW = "it was not in the run"

Statement = tuple[str, str]
"""A parameter's name and value; or "", and a digest of other code."""


def statements_by_cell(
    parts: Sequence[Part], replayables: Sequence[ReplayableStatement], parameters: dict[str, str]
) -> dict[str, list[Statement]]:
    found: dict[str, list[Statement]] = {}
    for item in in_order(parts, replayables):
        if isinstance(item, Part):
            for span in item.code_spans:
                if span.has_code:
                    found.setdefault(span.cell, []).append(("", lower_cell(span.source).code_digest))
        else:
            name = item.binds[0] if item.is_parameter else ""
            found.setdefault(item.span.cell, []).append(
                (name, item.convert + parameters.get(name, item.code))
            )
    return found


def own_change(cell: Cell, now: list[Statement], then: list[Statement]) -> str | None:
    """Why a cell is stale by its own text or parameters. None if its statements are as they were."""
    # A shared cell with a syntax error has no statements.
    if cell.role == "skip" or (now == then and (now or not lower_cell(cell.source).error)):
        return None
    if not then:
        return NEW
    changed = [name for name, value in now if (name, value) not in then]
    return f"the parameter '{changed[0]}' changed" if changed and all(changed) else REASONS["code"]
