"""What a benchmark is given, and the rows of the table that it gives back."""

import operator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from benchmarks.measuring import Series
from benchmarks.peer import Peer

Bound = Literal["at most", "at least", "under"]
_HOLDS = {"at most": operator.le, "at least": operator.ge, "under": operator.lt}


@dataclass(frozen=True)
class Setup:
    folder: Path
    """Empty, and removed afterwards."""
    rounds: int
    peer: Peer
    times_every_edit: bool = False
    """Whether `jupyter execute` is timed again after an edit that leaves its work the same."""


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    against: str
    figure: float
    bound: Bound
    target: float | None
    unit: str = ""
    samples: dict[str, Series] = field(default_factory=dict)

    @property
    def met(self) -> bool | None:
        return None if self.target is None else bool(_HOLDS[self.bound](self.figure, self.target))


def time_ratio(work: str, ours: Series, name: str, theirs: Series, at_most: float | None) -> Row:
    ratio, samples = ours.seconds / theirs.seconds, {"ours": ours, "against": theirs}
    return Row(work, cost(ours), f"{name} {cost(theirs)}", ratio, "at most", at_most, samples=samples)


def cost(series: Series) -> str:
    stored = series.timed[0].stored
    store = "" if stored is None else f", stores {megabytes(stored)}"
    return f"{duration(series.seconds)}, {megabytes(series.weighed.peak.tree)}{store}"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.2f} s"


def megabytes(size: int) -> str:
    return f"{size / 1e6:.{1 if size < 10e6 else 0}f} MB"


def table(rows: list[Row]) -> str:
    lines = ["| Work | kale-ext | Against | Result | Target | |", "|---|---|---|---|---|---|"]
    for row in rows:
        figure = f"{row.figure:.{2 if abs(row.figure) < 20 else 0}f} {row.unit}".strip()
        target = "" if row.target is None else f"{row.bound} {row.target:g} {row.unit}".strip()
        verdict = {True: "met", False: "**missed**", None: ""}[row.met]
        cells = (row.work, row.ours, row.against, figure, target, verdict)
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
