"""Times many runs of a notebook beside papermill, where nine tenths of a run are the same in all of them."""

import json
import shutil
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.measuring import Sample, interleave, program, require, require_same_metric, run_command
from benchmarks.rows import Row, Setup, cost, duration

Side = Callable[[Path, bool], Sample]
"""Does all the runs of a notebook. It is told whether to watch memory."""


def beside_papermill(
    setup: Setup, notebook: Path, work: str, shared: str, plain_runs: int, ours: Side, theirs: Side
) -> Row:
    """The row for a notebook with two steps. `shared` is what the row calls the first, such as "loading"."""
    # Single runs give shares from 84% to 94% on a shared machine, so one cannot judge the workload.
    runs = [_seconds_of_steps(notebook) for _ in range(plain_runs)]
    share, whole = median(first / (first + second) for first, second in runs), median(map(sum, runs))
    require(0.85 < share < 0.95, f"{shared.title()} takes {share:.0%} of a run, and should take nine tenths.")
    own, peer = interleave(setup.rounds, partial(ours, notebook), partial(theirs, notebook))
    require_same_metric(own, peer)
    work = f"{work}; {shared} is {share:.0%} of a {duration(whole)} run"
    ratio, samples = peer.seconds / own.seconds, {"ours": own, "against": peer}
    return Row(work, cost(own), f"papermill {cost(peer)}", ratio, "at least", 4, "times faster", samples)


def papermill_loop(parameter: str, values: Iterable[int], parallel: int) -> Side:
    """papermill's side, which runs the whole notebook for each value."""
    script = Path(__file__).with_name("inside_papermill.py").absolute()
    arguments = [str(parallel), parameter, *map(str, values)]

    def run(notebook: Path, weigh: bool) -> Sample:
        sample, printed = run_command([sys.executable, script, notebook, *arguments], notebook.parent, weigh)
        sample.metric = sum(map(int, printed.split()))
        return sample

    return run


def _seconds_of_steps(notebook: Path) -> list[float]:
    shutil.rmtree(notebook.with_name(".kale"), ignore_errors=True)
    _, printed = run_command([program("kale-ext"), "run", notebook, "--json"], notebook.parent, False)
    return [step["seconds"] for step in json.loads(printed)["steps"]]
