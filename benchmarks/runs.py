"""`kale-ext run` beside `jupyter execute`."""

import json
import os
import shutil
import sys
from functools import partial
from pathlib import Path
from statistics import mean
from unittest.mock import patch

from benchmarks import workloads
from benchmarks.measuring import (
    Sample,
    bytes_in,
    interleave,
    program,
    require,
    require_same_metric,
    run_command,
)
from benchmarks.rows import Row, Setup, duration, megabytes, time_ratio

_JUPYTER = "`jupyter execute`"
_SHORT, _LONG = 10, 20


def chain(setup: Setup) -> list[Row]:
    notebook = workloads.write(setup.folder, "chain10", workloads.chain(_SHORT))
    return [_beside_jupyter("run chain10, empty cache", notebook, setup, at_most=0.6)]


def cached(setup: Setup) -> list[Row]:
    notebook = workloads.write(setup.folder, "chain10", workloads.chain(_SHORT))
    _run_afresh(notebook, weigh=False)
    ours, theirs = interleave(setup.rounds, partial(_run, notebook, "cached"), partial(_execute, notebook))
    require_same_metric(ours, theirs)
    return [time_ratio("run chain10, nothing changed", ours, _JUPYTER, theirs, at_most=0.2)]


def further_step(setup: Setup) -> list[Row]:
    short, long = (workloads.write(setup.folder, f"chain{n}", workloads.chain(n)) for n in (_SHORT, _LONG))
    shorter, longer, plain = interleave(
        setup.rounds, partial(_run_afresh, short), partial(_run_afresh, long), partial(_step_code, long)
    )
    require_same_metric(longer, plain)
    each = (longer.seconds - shorter.seconds) / (_LONG - _SHORT)
    require(each >= plain.seconds, "A step seems quicker than its own code: noise hides it. Add rounds.")
    shares = f"{duration(plain.seconds)} is the step's code, {duration(each - plain.seconds)} ours"
    against = f"chain20 {duration(longer.seconds)}, chain10 {duration(shorter.seconds)}"
    samples = {"chain10": shorter, "chain20": longer, "step code": plain}
    return [Row("a further light step", shares, against, each * 1000, "under", 20, "ms", samples)]


def handover(setup: Setup) -> list[Row]:
    notebook = workloads.write(setup.folder, "handover", workloads.handover())
    timed = _beside_jupyter("run handover (1 GB, four readers)", notebook, setup, at_most=1.0)
    stored = bytes_in(setup.folder / ".kale")
    held, array = timed.samples["ours"].weighed.peak.process, workloads.ARRAY_BYTES
    require(held >= array, f"No process was seen to hold the array; the largest had {megabytes(held)}.")
    against = f"the array, {megabytes(array)}"
    return [
        timed,
        # The margins are for the records and for Python itself. A second copy would pass them by far.
        Row("handover: stored once", megabytes(stored), against, stored / array, "under", 1.1),
        Row("handover: no step holds two copies", megabytes(held), against, held / array, "under", 1.5),
    ]


def branches(setup: Setup) -> list[Row]:
    notebook = workloads.write(setup.folder, "branches", workloads.branches())
    return [_beside_jupyter("run branches", notebook, setup, at_most=0.6)]


def watching(setup: Setup) -> list[Row]:
    """What it costs to watch a step's files, in both ways, and the memory of a large unknown library."""
    data = setup.folder / "data"
    data.mkdir()
    for number in range(workloads.FILE_COUNT):
        (data / f"{number}.txt").write_text(f"{number}\n")
    notebook = workloads.write(setup.folder, "files", workloads.many_files())
    rows = []
    for how, mode in (("system calls", ""), ("audit events", "audit")):
        with patch.dict(os.environ, KALE_EXT_WATCH=mode):
            row = _beside_jupyter(
                f"a step opens {workloads.FILE_COUNT:,} files, by {how}", notebook, setup, 1.5
            )
        rows.append(row)
    notebook = workloads.write(setup.folder, "tracking", workloads.tracking())
    with patch.dict(os.environ, MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_ALLOW_FILE_STORE="true"):
        return [*rows, _beside_jupyter("five light steps that log to MLflow", notebook, setup, at_most=1.5)]


def _beside_jupyter(work: str, notebook: Path, setup: Setup, at_most: float) -> Row:
    ours, theirs = interleave(setup.rounds, partial(_run_afresh, notebook), partial(_execute, notebook))
    require_same_metric(ours, theirs)
    return time_ratio(work, ours, _JUPYTER, theirs, at_most)


def _run_afresh(notebook: Path, weigh: bool) -> Sample:
    shutil.rmtree(notebook.with_name(".kale"), ignore_errors=True)
    return _run(notebook, "succeeded", weigh)


def _run(notebook: Path, expected: str, weigh: bool) -> Sample:
    sample, printed = run_command([program("kale-ext"), "run", notebook, "--json"], notebook.parent, weigh)
    record = json.loads(printed)
    statuses = {step["status"] for step in record["steps"]}
    require(statuses == {expected}, f"The steps of {notebook.name} are {sorted(statuses)}, not {expected}.")
    require(len(record["metrics"]) == 1, f"{notebook.name} gave the metrics {record['metrics']}.")
    (sample.metric,) = record["metrics"].values()
    return sample


def _execute(notebook: Path, weigh: bool) -> Sample:
    executed = notebook.with_name("executed.ipynb")
    executed.unlink(missing_ok=True)
    command: list[str | Path] = [program("jupyter"), "execute", notebook, f"--output={executed.stem}"]
    sample, _ = run_command(command, notebook.parent, weigh)
    outputs = json.loads(executed.read_bytes())["cells"][-1]["outputs"]
    sample.metric = float("".join(text for output in outputs for text in output["text"]))
    return sample


def _step_code(notebook: Path, weigh: bool) -> Sample:
    """What each of the further steps takes in plain Python, with its libraries warm."""
    script = Path(__file__).with_name("inside_plain.py").absolute()
    metric, seconds = run_command([sys.executable, script, notebook], notebook.parent, weigh)[1].splitlines()
    return Sample(mean(json.loads(seconds)[:-1][_SHORT - _LONG :]), metric=float(metric))
