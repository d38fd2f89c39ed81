"""Four untagged notebooks of the kinds that people work in, each with its data and a series of edits.

Their code is in `notebooks/`, in the percent format, with a `$name` wherever a size goes.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from string import Template
from typing import Self

from benchmarks.measuring import require
from kale_ext.notebook.percent import read_percent

NOTEBOOK_NAME = "notebook.ipynb"
_TEMPLATES = Path(__file__).with_name("notebooks")
_KERNELSPEC = {"name": "python3", "display_name": "Python 3", "language": "python"}
_FEATURES = """\
import numpy as np

def add_features(frame):
    return frame.assign(log_spend=np.log1p(frame["spend"]), years=frame["months"] / 12)
"""


@dataclass(frozen=True)
class Edit:
    """What is changed before one run."""

    name: str
    at_most: float
    """The target for that run's time, as a share of `jupyter execute`'s."""
    old: str = ""
    new: str = ""
    changes_work: bool = False
    """Whether Run All takes another time than before the edit."""

    def apply(self, source: str) -> str:
        require(not self.old or source.count(self.old) == 1, f"The code does not hold {self.old!r} once.")
        return source.replace(self.old, self.new)


@dataclass(frozen=True)
class WorkingNotebook:
    """A notebook that prints its results on lines that begin with "result"."""

    name: str
    sizes: Mapping[str, int]
    larger_sizes: Mapping[str, int]
    """Ten times the data, with fewer trees or epochs, so that a run takes about as long."""
    edits: tuple[Edit, ...]
    """Each adds to those before it. The first changes nothing, and meets an empty cache."""
    make_data: Callable[[Path, int], None] | None = None
    """Writes the files that the notebook reads, with this many rows, into a folder."""
    is_larger: bool = False

    @property
    def title(self) -> str:
        return f"{self.name} with ten times the data" if self.is_larger else self.name

    def larger(self) -> Self:
        return replace(self, sizes=self.larger_sizes, is_larger=True)

    def source(self, variant: str = "") -> str:
        """The code before any edit. A `variant` is the same notebook written for another tool."""
        template = _TEMPLATES / f"{self.name}{variant and '_'}{variant}.txt"
        return Template(template.read_text(encoding="utf-8")).substitute(self.sizes)

    def versions(self) -> list[str]:
        """The code after each edit."""
        source = self.source()
        return [source := edit.apply(source) for edit in self.edits]

    def prepare(self, folder: Path) -> Path:
        """Make `folder`, with the notebook's data in it."""
        folder.mkdir()
        if self.make_data:
            self.make_data(folder, self.sizes["rows"])
        return folder


def write_notebook(source: str, folder: Path, name: str = NOTEBOOK_NAME) -> Path:
    """Write code in the percent format as a notebook."""
    cells = [{**cell, "id": f"c{number}"} for number, cell in enumerate(read_percent(source)["cells"])]
    for cell in cells:
        if cell["cell_type"] == "code":
            cell |= {"execution_count": None, "outputs": []}
    content = {"nbformat": 4, "nbformat_minor": 5, "metadata": {"kernelspec": _KERNELSPEC}, "cells": cells}
    path = folder / name
    path.write_text(json.dumps(content, indent=1), encoding="utf-8")
    return path


def _customers(folder: Path, rows: int) -> None:
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {
            "id": range(rows),
            "age": rng.integers(18, 80, rows),
            "months": rng.integers(1, 120, rows),
            "plan": rng.choice(["free", "basic", "pro"], rows),
            "tickets": rng.poisson(1.5, rows),
        }
    )
    people["left"] = (0.5 * people.tickets - 0.02 * people.months + rng.normal(size=rows) > 0).astype(int)
    people.to_csv(folder / "people.csv", index=False)
    orders = pd.DataFrame({"id": rng.integers(0, rows, 6 * rows), "cents": rng.integers(1, 9000, 6 * rows)})
    orders.to_parquet(folder / "orders.parquet")
    (folder / ".env").write_text("EXPERIMENT=churn\n")
    (folder / "src").mkdir()
    (folder / "src" / "features.py").write_text(_FEATURES)


def _table(folder: Path, rows: int) -> None:
    import numpy as np

    inputs = np.random.default_rng(0).normal(size=(rows, 20)).astype("float32")
    np.savez(
        folder / "table.npz", X=inputs, y=(inputs[:, 0] * inputs[:, 1] + inputs[:, 2] > 0).astype("int64")
    )


_FIRST_RUN = Edit("first run", 1.1)
EDIT_THE_PLOT = Edit("edit the plot", 0.3, "Top features", "What matters")
EDIT_ONE_MODEL = Edit("edit one model", 0.55, "TREES, learning_rate=0.02", "TREES, learning_rate=0.03")

CHURN = WorkingNotebook(
    "churn",
    {"rows": 60_000, "trees": 1500, "forest": 150},
    {"rows": 600_000, "trees": 120, "forest": 10},
    (_FIRST_RUN, EDIT_THE_PLOT, EDIT_ONE_MODEL),
    _customers,
)
NOTEBOOKS = (
    CHURN,
    WorkingNotebook(
        "network",
        {"rows": 20_000, "training_rows": 16_000, "epochs": 24},
        {"rows": 200_000, "training_rows": 160_000, "epochs": 2},
        (_FIRST_RUN, Edit("edit the end", 0.2, "bins=4", "bins=5"), Edit("nothing changed", 0.05)),
        _table,
    ),
    WorkingNotebook(
        "records",
        {"rows": 2_000_000},
        {"rows": 20_000_000},
        (_FIRST_RUN, Edit("edit the end", 0.2, "most_common(2)", "most_common(3)")),
    ),
    WorkingNotebook(
        "regions",
        {"rows": 4000, "trees": 200},
        {"rows": 40_000, "trees": 15},
        (Edit("first run", 0.7), Edit("one more region", 0.3, "7, 8]", "7, 8, 9]", changes_work=True)),
    ),
)
