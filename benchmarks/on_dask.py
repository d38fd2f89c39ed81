"""A step on Dask beside a bare Dask task, and a sweep on two workers beside one."""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, Popen

from benchmarks import workloads
from benchmarks.measuring import (
    Sample,
    Series,
    interleave,
    own_environment,
    program,
    require,
    require_same_metric,
    run_command,
)
from benchmarks.rows import Row, Setup, duration

_SHORT, _LONG = 10, 60
_TRIALS = 100
_SWEEPS = (("trials", 8_000_000, 1.6), ("empty trials", 10, None))
"""Each sweep's name, the numbers that a trial sums, and the target. The first takes half a second a trial."""
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_MAX_START_SECONDS = 120


def step(setup: Setup) -> list[Row]:
    """Both sides add one, again and again, on the same cluster. The difference of two lengths is timed."""
    with _cluster(setup.folder / "cluster", workers=1) as address:
        trials = [
            partial(side, setup.folder, address, length)
            for side in (_steps, _bare_tasks)
            for length in (_SHORT, _LONG)
        ]
        short, long, bare_short, bare_long = interleave(setup.rounds, *trials)
    require_same_metric(short, bare_short)
    require_same_metric(long, bare_long)
    ours, bare = _each(short, long), _each(bare_short, bare_long)
    samples = {"short": short, "long": long, "bare short": bare_short, "bare long": bare_long}
    against = f"a bare Dask task {bare * 1000:.1f} ms"
    return [Row("a further step on Dask", duration(ours), against, ours / bare, "at most", None, "", samples)]


def sweep(setup: Setup) -> list[Row]:
    """The first row shows whether trials spread, and the second, whose trials do nothing, what each costs."""
    rows = []
    with _cluster(setup.folder / "one", workers=1) as one, _cluster(setup.folder / "two", workers=2) as two:
        for name, rounds, target in _SWEEPS:
            notebook = _sweep_notebook(setup.folder, rounds)
            on_two, on_one = interleave(
                setup.rounds, *(partial(_sweep, notebook, each) for each in (two, one))
            )
            require_same_metric(on_two, on_one)
            rows.append(
                Row(
                    f"sweep of {_TRIALS} {name} on Dask",
                    f"two workers {_for_each_trial(on_two)}",
                    f"one worker {_for_each_trial(on_one)}",
                    on_one.seconds / on_two.seconds,
                    "at least",
                    target,
                    "times faster",
                    {"ours": on_two, "against": on_one},
                )
            )
    return rows


def _each(short: Series, long: Series) -> float:
    require(long.seconds > short.seconds, "More steps seem quicker than fewer: noise hides them. Add rounds.")
    return (long.seconds - short.seconds) / (_LONG - _SHORT)


def _for_each_trial(series: Series) -> str:
    return f"{duration(series.seconds)}, {duration(series.seconds / _TRIALS)} a trial"


@contextmanager
def _cluster(folder: Path, workers: int) -> Iterator[str]:
    """The address of a cluster on loopback, whose workers have one thread each."""
    from distributed import Client

    folder.mkdir()
    file = folder / "scheduler.json"
    with ExitStack() as started:

        def start(role: str, *options: str) -> None:
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--scheduler-file", str(file)]
            process = Popen(
                [*command, *_LOOPBACK, *options],
                cwd=folder,
                env=own_environment(),
                stdout=DEVNULL,
                stderr=DEVNULL,
            )
            started.enter_context(process)
            started.callback(process.kill)

        start("scheduler", "--port", "0")
        for _ in range(workers):
            start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", str(folder))
        deadline = time.monotonic() + _MAX_START_SECONDS
        while not (file.exists() and file.read_text().endswith("}")):
            require(time.monotonic() < deadline, "The Dask scheduler did not start.")
            time.sleep(0.05)
        address: str = json.loads(file.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=_MAX_START_SECONDS)
        yield address


def _on_dask(verb: str, notebook: Path, address: str, weigh: bool) -> tuple[Sample, str]:
    shutil.rmtree(notebook.with_name(".kale"), ignore_errors=True)
    options = ["--engine", "dask", "--scheduler", address, "--json"]
    return run_command([program("kale-ext"), verb, notebook, *options], notebook.parent, weigh)


def _steps(folder: Path, address: str, length: int, weigh: bool) -> Sample:
    cells = [([f"step:s{n}"], "total = total + 1" if n else "total = 1") for n in range(length)]
    notebook = workloads.write(folder, "count", [*cells, (["pipeline-metrics"], "print(total)")])
    sample, printed = _on_dask("run", notebook, address, weigh)
    record = json.loads(printed)
    require({each["status"] for each in record["steps"]} == {"succeeded"}, "Not every step ran.")
    sample.metric = record["metrics"]["total"]
    return sample


def _bare_tasks(folder: Path, address: str, length: int, weigh: bool) -> Sample:
    """Each task is submitted when the last one's result has come, as a step is."""
    from distributed import Client

    with Client(address, set_as_default=False) as client:
        total, began = 0, time.perf_counter()
        for _ in range(length):
            total = client.submit(sum, (total, 1), pure=False).result()
        return Sample(time.perf_counter() - began, metric=total)


def _sweep_notebook(folder: Path, rounds: int) -> Path:
    cells: workloads.Cells = [
        (["pipeline-parameters"], "modulus = 2"),
        (["step:fit"], f"loss = sum(n * n % modulus for n in range({rounds}))"),
        (["pipeline-metrics"], "print(loss)"),
    ]
    content = workloads.notebook("sweep", cells)
    space = {"min": 2, "max": _TRIALS + 1}
    content["metadata"]["kubeflow_notebook"]["katib_metadata"] = {
        "parameters": [{"name": "modulus", "parameterType": "int", "feasibleSpace": space}],
        "objective": {"type": "minimize", "objectiveMetricName": "loss"},
        "algorithm": {"algorithmName": "grid"},
        "parallelTrialCount": 4,
    }
    (notebook := folder / "sweep.ipynb").write_text(json.dumps(content))
    return notebook


def _sweep(notebook: Path, address: str, weigh: bool) -> Sample:
    sample, printed = _on_dask("sweep", notebook, address, weigh)
    losses = [trial["metrics"].get("loss") for trial in json.loads(printed)["trials"]]
    require(len(losses) == _TRIALS and None not in losses, f"The sweep gave the losses {losses}.")
    sample.metric = sum(losses)
    return sample
