"""`kale-ext run --each` beside a loop over papermill, for twelve months that share their loading."""

import json
import shutil
from pathlib import Path

from benchmarks import workloads
from benchmarks.measuring import Sample, program, require, run_command
from benchmarks.rows import Row, Setup
from benchmarks.shared_work import beside_papermill, papermill_loop

_MONTHS = range(1, 13)
_PLAIN_RUNS = 3
_LOAD = """\
def checksum(number, rounds):
    return sum(number * n % 7 for n in range(rounds))

orders = pd.DataFrame({"number": range(120_000)})
orders["month"] = orders["number"] % 12 + 1
orders["amount"] = [checksum(number, 750) for number in range(len(orders))]"""
_REPORT = """\
chosen = orders[orders["month"] == month]
total = sum(checksum(amount, 1000) for amount in chosen["amount"].tolist())"""
_CELLS: workloads.Cells = [
    (["imports"], "import pandas as pd"),
    (["parameters"], "month = 1"),
    (["step:load"], _LOAD),
    (["step:report"], _REPORT),
    (["pipeline-metrics"], "print(total)"),
]


def backfill(setup: Setup) -> list[Row]:
    (notebook := setup.folder / "monthly.ipynb").write_text(json.dumps(workloads.notebook("monthly", _CELLS)))
    work, theirs = f"backfill of {len(_MONTHS)} months", papermill_loop("month", _MONTHS, parallel=1)
    return [beside_papermill(setup, notebook, work, "loading", _PLAIN_RUNS, _ours, theirs)]


def _ours(notebook: Path, weigh: bool) -> Sample:
    shutil.rmtree(notebook.with_name(".kale"), ignore_errors=True)
    flags = ["--each", f"month={_MONTHS[0]}..{_MONTHS[-1]}", "--output", "ours-{month}.ipynb", "--json"]
    sample, printed = run_command([program("kale-ext"), "run", notebook, *flags], notebook.parent, weigh)
    totals = [run["metrics"]["total"] for run in json.loads(printed)["runs"]]
    require(len(totals) == len(_MONTHS), f"The backfill had {len(totals)} runs.")
    sample.metric = sum(totals)
    return sample
