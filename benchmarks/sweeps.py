"""`kale-ext sweep` beside papermill, which runs the whole notebook for each point."""

import json
import shutil
from pathlib import Path

from benchmarks import workloads
from benchmarks.measuring import Sample, program, require, run_command
from benchmarks.rows import Row, Setup
from benchmarks.shared_work import beside_papermill, papermill_loop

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
    work, theirs = f"sweep of {_TRIALS} trials", papermill_loop("modulus", _POINTS, _PARALLEL)
    return [beside_papermill(setup, notebook, work, "preparing", _PLAIN_RUNS, _ours, theirs)]


def _ours(notebook: Path, weigh: bool) -> Sample:
    shutil.rmtree(notebook.with_name(".kale"), ignore_errors=True)
    sample, printed = run_command([program("kale-ext"), "sweep", notebook, "--json"], notebook.parent, weigh)
    losses = [trial["metrics"]["loss"] for trial in json.loads(printed)["trials"]]
    require(len(losses) == _TRIALS, f"The sweep had {len(losses)} trials.")
    sample.metric = sum(losses)
    return sample
