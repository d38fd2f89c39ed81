"""Times one piece of work, and several against each other."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benchmarks.memory import Peak, peak_memory


class BenchmarkError(Exception):
    """What was measured failed or gave a wrong answer, so its time means nothing."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise BenchmarkError(complaint)


@dataclass
class Sample:
    seconds: float = 0.0
    peak: Peak = field(default_factory=Peak)
    metric: float | None = None
    results: list[str] = field(default_factory=list)
    """The lines on which a working notebook printed its results."""
    stored: int | None = None
    """The bytes in the tool's store or cache afterwards."""


@dataclass
class Series:
    weighed: Sample
    timed: list[Sample]

    @property
    def seconds(self) -> float:
        return median(sample.seconds for sample in self.timed)


Trial = Callable[[bool], Sample]
"""Does the work once. It is told whether to watch memory."""


def interleave(rounds: int, *trials: Trial) -> list[Series]:
    """Watching memory slows the work, so a first round does that, warms the disk cache and is not timed."""
    series = [Series(trial(True), []) for trial in trials]
    turns = list(zip(trials, series, strict=True))
    for _ in range(rounds):
        turns.reverse()
        for trial, samples in turns:
            samples.timed.append(trial(False))
    return series


def require_same_metric(*series: Series) -> None:
    metrics = {sample.metric for each in series for sample in (each.weighed, *each.timed)}
    require(len(metrics) == 1 and None not in metrics, f"The metrics differ: {metrics}.")


@contextmanager
def sampling(pid: int, weigh: bool) -> Iterator[Sample]:
    with peak_memory(pid) if weigh else nullcontext(Peak()) as peak:
        sample, start = Sample(peak=peak), time.perf_counter()
        yield sample
        sample.seconds = time.perf_counter() - start


def own_environment() -> dict[str, str]:
    """As in an activated environment, and with bytecode kept, as a user has it."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    return {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | {
        "PATH": path
    }


def run_command(
    command: Sequence[str | Path], folder: Path, weigh: bool, environment: Mapping[str, str] | None = None
) -> tuple[Sample, str]:
    """From start to exit, with what it printed."""
    # Files and not pipes, which a process that outlives the command would keep open.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        start, variables = time.perf_counter(), environment or own_environment()
        with (
            subprocess.Popen(
                command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, stdout=out, stderr=errors
            ) as process,
            sampling(process.pid, weigh) as sample,
        ):
            process.wait()
            seconds = time.perf_counter() - start
        sample.seconds = seconds
        out.seek(0)
        errors.seek(0)
        said = errors.read().decode(errors="replace").strip()[-1000:]
        require(not process.returncode, f"`{' '.join(map(str, command))}` gave {process.returncode}: {said}")
        return sample, out.read().decode(errors="replace")


def bytes_in(folder: Path) -> int:
    """The size of all files below a folder. One with several names counts once."""
    files = [path.stat() for path in folder.rglob("*") if path.is_file()]
    return sum({file.st_ino: file.st_size for file in files}.values())


def program(name: str) -> Path:
    return Path(sys.executable).with_name(name)
