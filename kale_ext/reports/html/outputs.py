"""The page's "Outputs" section: what the cells printed and drew, within a size that opens at once."""

import logging
from dataclasses import dataclass

from kale_ext.model.run import StepRecord
from kale_ext.reports.run_reader import PartRun, PastRun
from kale_ext.store.cell_outputs import Output
from kale_ext.util.html import output_markup

_LOG = logging.getLogger(__name__)

# Lengths are in characters. A rich output is an image or HTML.
_MAX_TOTAL_TEXT_LENGTH = 2_000_000
_MAX_CELL_TEXT_LENGTH = 40_000
_MIN_OUTPUT_TEXT_LENGTH = 200
_MAX_TOTAL_RICH_LENGTH = 15_000_000
_MAX_OUTPUTS_PER_CELL = 60


@dataclass(frozen=True, slots=True)
class CellOutputs:
    """The first and last outputs of a cell."""

    cell: str
    html: list[str | None]
    """The markup of each output, or None for a rich output that the page has no room for."""
    omitted: int
    """The number of outputs that are left out from the middle of `html`."""


@dataclass(frozen=True, slots=True)
class PartOutputs:
    step: StepRecord
    cells: list[CellOutputs]
    damaged: bool
    """Whether reading failed. Then `cells` holds what came before the damage."""


def outputs_section(past: PastRun, cell_count: int) -> list[PartOutputs]:
    """The outputs of each part that has any, in notebook order."""
    renderer = _OutputRenderer(cell_count)
    parts = [renderer.render_part(part_run) for part_run in past.parts.values()]
    return [part for part in parts if part.cells or part.damaged]


class _OutputRenderer:
    """Turns outputs into markup, and counts how much room the page has left."""

    def __init__(self, cell_count: int) -> None:
        # Each cell has a share of the text, so that one that prints much leaves room for those below it.
        self._text_per_cell = min(_MAX_TOTAL_TEXT_LENGTH // max(cell_count, 1), _MAX_CELL_TEXT_LENGTH)
        self._rich_room = _MAX_TOTAL_RICH_LENGTH

    def render_part(self, part_run: PartRun) -> PartOutputs:
        cells = []
        try:
            for cell, outputs in part_run.attempt.outputs().items():
                if outputs:
                    cells.append(self._render_cell(cell, outputs))
        except (OSError, LookupError, TypeError, AttributeError) as error:
            _LOG.debug("Cannot read the outputs in %s: %s", part_run.attempt.folder, type(error).__name__)
            return PartOutputs(part_run.step, cells, damaged=True)
        return PartOutputs(part_run.step, cells, damaged=False)

    def _render_cell(self, cell: str, outputs: list[Output]) -> CellOutputs:
        omitted = max(len(outputs) - _MAX_OUTPUTS_PER_CELL, 0)
        if omitted:
            half = _MAX_OUTPUTS_PER_CELL // 2
            outputs = outputs[:half] + outputs[-half:]
        text_count = sum(not _is_rich(output) for output in outputs)
        max_text_length = max(self._text_per_cell // max(text_count, 1), _MIN_OUTPUT_TEXT_LENGTH)
        return CellOutputs(cell, [self._render(output, max_text_length) for output in outputs], omitted)

    def _render(self, output: Output, max_text_length: int) -> str | None:
        html = output_markup(output, max_text_length)
        if _is_rich(output):
            if len(html) > self._rich_room:
                return None
            self._rich_room -= len(html)
        return html


def _is_rich(output: Output) -> bool:
    return any(kind == "text/html" or kind.startswith("image/") for kind in output.get("data", ()))
