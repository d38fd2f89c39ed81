"""The notebooks that speed is measured on."""

import json
import re
from pathlib import Path
from typing import Any

Cells = list[tuple[list[str], str]]

ARRAY_LENGTH = 125_000_000
FILE_COUNT = 20_000
ARRAY_BYTES = 8 * ARRAY_LENGTH

IMPORTS = """\
import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler"""

STEP = """\
def features_{n}(frame, power=2):
    out = frame.copy()
    out["x{slot}"] = out["x0"] ** power * scale + offset_{p}
    return out

offset_{n} = offset_{p} + 1
frame_{n} = features_{n}(frame_{p})
inputs_{n} = StandardScaler().fit_transform(frame_{n}.drop(columns="y"))
model_{n} = Ridge(alpha=alpha).fit(inputs_{n}, frame_{n}["y"])
scores_{n} = [model_{n}.score(inputs_{n}[k::2], frame_{n}["y"][k::2]) for k in range(2)]
if min(scores_{n}) > 0:
    best = max(best, float(np.mean(scores_{n})))"""

FIRST = """\
scale, offset_0, best = 0.5, 0, 0.0
frame_0 = pd.DataFrame({"x0": np.linspace(0, 1, 2000)})
frame_0["y"] = np.sin(frame_0["x0"] * 3)"""


def chain(steps: int) -> Cells:
    """Light, typical code in a row of steps: shows analysis time and the cost of a step."""
    cells = [(["imports"], IMPORTS), (["pipeline-parameters"], "alpha = 0.1"), (["step:s0"], FIRST)]
    for n in range(1, steps):
        cells.append(([f"step:s{n}", f"prev:s{n - 1}"], STEP.format(n=n, p=n - 1, slot=n % 5 + 1)))
    return [*cells, (["pipeline-metrics"], "print(best)")]


def handover() -> Cells:
    """One array of 1 GB, read by four steps: shows the cost of passing data on."""
    first = f"big = np.arange({ARRAY_LENGTH}.0)\ntotal = 0.0"
    cells = [(["imports"], "import numpy as np"), (["step:s0"], first)]
    for n in range(1, 5):
        cells.append(([f"step:s{n}", f"prev:s{n - 1}"], f"total = total + float(big[{n}:].sum())"))
    return [*cells, (["pipeline-metrics"], "print(total)")]


def branches() -> Cells:
    """Four single-threaded fits on the same data: shows whether independent steps overlap."""
    imports = "from sklearn.datasets import make_classification\n"
    imports += "from sklearn.ensemble import RandomForestClassifier"
    cells = [(["imports"], imports), (["step:data"], "X, y = make_classification(8000, random_state=0)")]
    for n in range(4):
        fit = f"model_{n} = RandomForestClassifier(100, random_state={n})\n"
        fit += f"model_{n}.fit(X, y)\nscore_{n} = model_{n}.score(X, y)"
        cells.append(([f"step:fit{n}", "prev:data"], fit))
    cells.append(
        (["step:pick", *(f"prev:fit{n}" for n in range(4))], "best = max(score_0, score_1, score_2, score_3)")
    )
    return [*cells, (["pipeline-metrics"], "print(best)")]


def many_files() -> Cells:
    """One step that reads every file of the folder "data"."""
    read = "total = sum(int(path.read_text()) for path in Path('data').iterdir())"
    return [
        (["imports"], "from pathlib import Path"),
        (["step:read"], read),
        (["pipeline-metrics"], "print(total)"),
    ]


def tracking() -> Cells:
    """Light steps that use a large library of which nothing is known, so that its memory is watched."""
    start = "mlflow.set_tracking_uri('./mlruns')\nrun = mlflow.start_run()\ntotal = 0"
    cells = [(["imports"], "import mlflow"), (["step:s0"], start)]
    for n in range(1, 5):
        cells.append(([f"step:s{n}"], f"total += {n}\nmlflow.log_metric('total', total)"))
    return [*cells, (["pipeline-metrics"], "print(total)")]


def renamed(cells: Cells, variant: int) -> Cells:
    """The same work in other words, so that no cache of the analysis has seen any cell."""
    return [
        (tags, re.sub(r"_(?=\d+\b)", f"_v{variant}_", source) + f"\n# variant {variant}")
        for tags, source in cells
    ]


def step_names(cells: Cells) -> list[str]:
    return [tag.removeprefix("step:") for tags, _ in cells for tag in tags if tag.startswith("step:")]


def notebook(name: str, cells: Cells) -> dict[str, Any]:
    code: dict[str, Any] = {"cell_type": "code", "execution_count": None, "outputs": []}
    return {
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": {
            "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
            "kubeflow_notebook": {"pipeline_name": name, "experiment_name": "speed"},
        },
        "cells": [
            {**code, "id": f"c{index}", "metadata": {"tags": tags}, "source": source}
            for index, (tags, source) in enumerate(cells)
        ],
    }


def write(folder: Path, name: str, cells: Cells) -> Path:
    path = folder / f"{name}.ipynb"
    path.write_text(json.dumps(notebook(name, cells), indent=1), encoding="utf-8")
    return path
