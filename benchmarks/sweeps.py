"""`kale-ext sweep` beside papermill, which runs the whole notebook for each point."""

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

_TRIALS, _PARALLEL = 20, 2
_PLAIN_RUNS = 5
_WORK = "sum(n * n % {modulus} for n in range({rounds:_}))"
_CELLS: workloads.Cells = [
    (["parameters"], "modulus = 3"),
    (["step:prepare"], f"base = {_WORK.format(modulus=7, rounds=54_000_000)}"),
    (["step:fit"], f"loss = abs(base - 20 * {_WORK.format(modulus='modulus', rounds=6_000_000)})"),
    (["pipeline-metrics"], "print(loss)"),
]
_POINTS = range(2, 2 + _TRIALS)
_SEARCH = {
    "parameters": [
        {"name": "modulus", "parameterType": "int", "feasibleSpace": {"min": _POINTS[0], "max": _POINTS[-1]}}
    ],
    "objective": {"type": "minimize", "objectiveMetricName": "loss"},
    "algorithm": {"algorithmName": "grid"},
    "parallelTrialCount": _PARALLEL,
}


def sweep(setup: Setup) -> list[Row]:
    content = workloads.notebook("sweep", _CELLS)
    content["metadata"]["kubeflow_notebook"]["katib_metadata"] = _SEARCH
    (notebook := setup.folder / "sweep.ipynb").write_text(json.dumps(content))
    # Single runs give shares from 84% to 94% on a shared machine, so one cannot judge the workload.
    runs = [seconds_of_steps(notebook) for _ in range(_PLAIN_RUNS)]
    share, whole = median(prepare / (prepare + fit) for prepare, fit in runs), median(map(sum, runs))
    require(0.85 < share < 0.95, f"Preparing takes {share:.0%} of a run, and should take nine tenths.")
    ours, theirs = interleave(setup.rounds, partial(_ours, notebook), partial(_papermill, notebook))
    require_same_metric(ours, theirs)
    work = f"sweep of {_TRIALS} trials; preparing is {share:.0%} of a {duration(whole)} run"
    ratio, samples = theirs.seconds / ours.seconds, {"ours": ours, "against": theirs}
    return [Row(work, cost(ours), f"papermill {cost(theirs)}", ratio, "at least", 4, "times faster", samples)]


def _ours(notebook: Path, weigh: bool) -> Sample:
    shutil.rmtree(notebook.with_name(".kale"), ignore_errors=True)
    sample, printed = run_command([program("kale-ext"), "sweep", notebook, "--json"], notebook.parent, weigh)
    losses = [trial["metrics"]["loss"] for trial in json.loads(printed)["trials"]]
    require(len(losses) == _TRIALS, f"The sweep had {len(losses)} trials.")
    sample.metric = sum(losses)
    return sample


def _papermill(notebook: Path, weigh: bool) -> Sample:
    script = Path(__file__).with_name("inside_papermill.py").absolute()
    command: list[str | Path] = [
        sys.executable,
        script,
        notebook,
        str(_PARALLEL),
        "modulus",
        *map(str, _POINTS),
    ]
    sample, printed = run_command(command, notebook.parent, weigh)
    sample.metric = sum(map(int, printed.split()))
    return sample
