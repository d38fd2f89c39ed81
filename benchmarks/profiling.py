"""What the profile costs: runs beside those of a copy of the package that takes none."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path

import kale_ext
from benchmarks import workloads
from benchmarks.measuring import (
    Sample,
    interleave,
    own_environment,
    require,
    require_same_metric,
    run_command,
)
from benchmarks.rows import Row, Setup, duration

_STATEMENTS = 10_000


def overhead(setup: Setup) -> list[Row]:
    timed, untimed = (_copy_of_the_package(setup.folder / name) for name in ("timed", "untimed"))
    worker = untimed / "kale_ext" / "worker"
    shutil.copyfile(Path(__file__).with_name("inside_untimed.py"), worker / "statement_timer.py")
    (worker / "errors" / "shapes.py").write_text("def type_and_shape(value): pass\n")
    (folder := setup.folder / "work").mkdir()
    rows = []
    for name, content in (
        ("chain20", workloads.chain(20)),
        ("handover", workloads.handover()),
        ("branches", workloads.branches()),
    ):
        notebook = workloads.write(folder, name, content)
        trials = partial(_run, notebook, timed, True), partial(_run, notebook, untimed, False)
        ours, without = interleave(setup.rounds, *trials)
        require_same_metric(ours, without)
        texts = (
            f"the profile's cost on {name}",
            duration(ours.seconds),
            f"without {duration(without.seconds)}",
        )
        samples = {"ours": ours, "against": without}
        rows.append(Row(*texts, ours.seconds / without.seconds, "under", 1.03, samples=samples))
    return [*rows, _of_one_statement(folder, timed, untimed, setup.rounds)]


def _of_one_statement(folder: Path, timed: Path, untimed: Path, rounds: int) -> Row:
    """Real workloads have so few statements that noise hides what each costs."""
    cells = [(["step:count"], "n = 0" + "\nn += 1" * _STATEMENTS), (["pipeline-metrics"], "print(n)")]
    notebook = workloads.write(folder, "statements", cells)
    ours, without = interleave(
        rounds, partial(_run, notebook, timed, True), partial(_run, notebook, untimed, False)
    )
    require_same_metric(ours, without)
    each, samples = (ours.seconds - without.seconds) / _STATEMENTS * 1e6, {"ours": ours, "against": without}
    texts = duration(ours.seconds), f"without {duration(without.seconds)}"
    return Row(f"the same on each of {_STATEMENTS} statements", *texts, each, "under", 200, "µs", samples)


def _copy_of_the_package(folder: Path) -> Path:
    ignored = shutil.ignore_patterns("__pycache__", "labextension")
    shutil.copytree(Path(kale_ext.__file__).parent, folder / "kale_ext", ignore=ignored)
    return folder


def _run(notebook: Path, package: Path, is_timed: bool, weigh: bool) -> Sample:
    shutil.rmtree(home := notebook.with_name(".kale"), ignore_errors=True)
    command: list[str | Path] = [sys.executable, "-m", "kale_ext", "run", notebook, "--json"]
    environment = own_environment() | {"PYTHONPATH": str(package)}
    sample, printed = run_command(command, notebook.parent, weigh, environment)
    require(
        any(home.glob("runs/*/*/profile.jsonl")) == is_timed, f"{package.name} is not what its name says."
    )
    (sample.metric,) = json.loads(printed)["metrics"].values()
    return sample
