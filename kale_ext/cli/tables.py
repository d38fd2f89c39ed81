"""Tables as text, and the values in their cells."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from kale_ext.cli.terminal import Terminal

if TYPE_CHECKING:
    from kale_ext.model.run import RunRecord

_MAX_CELL_WIDTH = 60


def show_table(
    out: Terminal, rows: Sequence[Sequence[str]], styles: Sequence[str] | None = None, *, whole: bool = False
) -> None:
    """Show aligned columns. The first row is the heading; `styles` has one style for each other row.

    A long cell is cut, unless `whole`: two values must not look the same because they start alike.
    """
    if styles is None:
        styles = [""] * (len(rows) - 1)
    cells = [[text if whole else shortened(text) for text in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row, style in zip(cells, ["bold", *styles], strict=True):
        out.line(("  ".join(map(str.ljust, row, widths)).rstrip(), style))


def shortened(text: str) -> str:
    return text if len(text) <= _MAX_CELL_WIDTH else f"{text[: _MAX_CELL_WIDTH - 3]}..."


def value_text(value: object) -> str:
    """A metric's or a parameter's value, with the digits that `print` gives it."""
    return "-" if value is None else str(value)


def metrics_of(record: "RunRecord") -> dict[str, object]:
    """A run's metrics, by the names that the notebook gives them."""
    from kale_ext.model.metric_labels import labelled_metrics

    return labelled_metrics(record.metrics, record.metric_flags, record.metric_labels)


def local_time(timestamp: str) -> str:
    """An ISO timestamp in this machine's time zone, to the minute."""
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M}"
