"""`kale-ext run --each` beside a loop over papermill, for twelve months that share their loading."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import workloads
from benchmarks.measuring import (
    Sample,
    interleave,
    program,
    require,
    require_same_metric,
    run_command,
    seconds_of_steps,
)
from benchmarks.rows import Row, Setup, cost, duration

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
    runs = [seconds_of_steps(notebook) for _ in range(_PLAIN_RUNS)]
    share, whole = median(load / (load + report) for load, report in runs), median(map(sum, runs))
    require(0.85 < share < 0.95, f"Loading takes {share:.0%} of a run, and should take nine tenths.")
    ours, theirs = interleave(setup.rounds, partial(_ours, notebook), partial(_papermill, notebook))
    require_same_metric(ours, theirs)
    work = f"backfill of {len(_MONTHS)} months; loading is {share:.0%} of a {duration(whole)} run"
    ratio, samples = theirs.seconds / ours.seconds, {"ours": ours, "against": theirs}
    return [Row(work, cost(ours), f"papermill {cost(theirs)}", ratio, "at least", 4, "times faster", samples)]


def _ours(notebook: Path, weigh: bool) -> Sample:
    shutil.rmtree(notebook.with_name(".kale"), ignore_errors=True)
    flags = ["--each", f"month={_MONTHS[0]}..{_MONTHS[-1]}", "--output", "ours-{month}.ipynb", "--json"]
    sample, printed = run_command([program("kale-ext"), "run", notebook, *flags], notebook.parent, weigh)
    totals = [run["metrics"]["total"] for run in json.loads(printed)["runs"]]
    require(len(totals) == len(_MONTHS), f"The backfill had {len(totals)} runs.")
    sample.metric = sum(totals)
    return sample


def _papermill(notebook: Path, weigh: bool) -> Sample:
    script = Path(__file__).with_name("inside_papermill.py").absolute()
    command: list[str | Path] = [sys.executable, script, notebook, "1", "month", *map(str, _MONTHS)]
    sample, printed = run_command(command, notebook.parent, weigh)
    sample.metric = sum(map(int, printed.split()))
    return sample
