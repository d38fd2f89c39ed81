"""What the cells printed and drew, within a size that a browser opens at once."""

from collections.abc import Iterator

from kale_ext.reports.html.anchors import Links
from kale_ext.reports.html.formatting import Markup, tag
from kale_ext.reports.run_reader import PastRun
from kale_ext.store.attempt import Output
from kale_ext.util.html import output_markup

_ALL_TEXT = 2_000_000
_TEXT_OF_A_CELL = 40_000
_ALL_DISPLAYS = 15_000_000
_OUTPUTS_OF_A_CELL = 60
_DAMAGED = (OSError, LookupError, TypeError, AttributeError)


class PageOutputs:
    def __init__(self, past: PastRun, links: Links) -> None:
        self._past, self._links = past, links
        # Each cell has a share, so that a talkative one leaves room for those below it.
        self._share = min(_ALL_TEXT // max(len(links.cells), 1), _TEXT_OF_A_CELL)
        self._room = _ALL_DISPLAYS

    def blocks(self) -> Iterator[Markup]:
        for run in self._past.parts.values():
            step = tag("span.quiet", run.step.name, ", cached" * (run.step.status == "cached"))
            try:
                for cell, outputs in run.attempt.outputs().items():
                    if outputs:
                        title = tag("h3", self._links.place(cell) or "a cell", step)
                        yield tag("div.cell", title, tag("div.outputs", self._of_cell(outputs)))
            except _DAMAGED:
                yield tag("p.notice", f"The outputs of {run.step.name} cannot be read.")

    def _of_cell(self, outputs: list[Output]) -> Iterator[Markup]:
        half, left_out = _OUTPUTS_OF_A_CELL // 2, len(outputs) - _OUTPUTS_OF_A_CELL
        shown = outputs[:half] + outputs[-half:] if left_out > 0 else outputs
        texts = sum(not _is_rich(output) for output in shown)
        for number, output in enumerate(shown):
            if number == half and left_out > 0:
                yield tag("p.quiet", f"Outputs left out here: {left_out}.")
            markup = Markup(output_markup(output, max(self._share // max(texts, 1), 200)))
            if not _is_rich(output):
                yield markup
            elif len(markup) <= self._room:
                self._room -= len(markup)
                yield markup
            else:
                yield tag("p.quiet", "An output is left out for its size.")


def _is_rich(output: Output) -> bool:
    return any(kind == "text/html" or kind.startswith("image/") for kind in output.get("data", ()))
