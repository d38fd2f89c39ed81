"""A working notebook through its edits: `kale-ext run` beside `jupyter execute`."""

import json
import re
import shutil
from pathlib import Path

from benchmarks.measuring import Sample, Series, bytes_in, own_environment, program, require, run_command
from benchmarks.rows import Row, Setup, time_ratio
from benchmarks.working_notebooks import NOTEBOOK_NAME, WorkingNotebook, write_notebook

QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_FILE_STORE": "true", "DO_NOT_TRACK": "1"}
"""The environment variables with which the notebooks' libraries reach for no network."""


def through_edits(notebook: WorkingNotebook, setup: Setup) -> list[Row]:
    """A row for each edit.

    The kernel is timed on the first version, and again only after an edit that changes its work. Its memory
    is watched on the last version. Any other version must print the same results as the one timed before it.
    """
    data, versions = notebook.prepare(setup.folder / "data"), notebook.versions()
    to_time = [
        n for n, edit in enumerate(notebook.edits) if not n or edit.changes_work or setup.times_every_edit
    ]
    kernel_folder = shutil.copytree(data, setup.folder / "kernel")
    weighed = execute_cells(versions[-1], kernel_folder, weigh=True)
    theirs = {number: Series(weighed, []) for number in to_time}
    ours = [Series(sample, []) for sample in _from_empty_cache(versions, data, weigh=True)]

    def time_ours() -> None:
        for series, sample in zip(ours, _from_empty_cache(versions, data, weigh=False), strict=True):
            series.timed.append(sample)

    def time_theirs() -> None:
        for number, series in theirs.items():
            series.timed.append(execute_cells(versions[number], kernel_folder, weigh=False))

    sides = [time_ours, time_theirs]
    for _ in range(setup.rounds):
        sides.reverse()
        for side in sides:
            side()

    rows, kernel = [], theirs[0]
    for number, edit in enumerate(notebook.edits):
        work, kernel = f"{notebook.title}, {edit.name}", theirs.get(number, kernel)
        wanted = weighed if versions[number] == versions[-1] else kernel.timed[0]
        for sample in (ours[number].weighed, *ours[number].timed):
            require_same_results(work, sample, wanted)
        rows.append(time_ratio(work, ours[number], "`jupyter execute`", kernel, edit.at_most))
    return rows


def require_same_results(work: str, ours: Sample, theirs: Sample) -> None:
    require(theirs.results, f"{work}: no result was printed.")
    require(ours.results == theirs.results, f"{work}: we print {ours.results}, and not {theirs.results}.")


def results_in(printed: str) -> list[str]:
    return re.findall(r"^result.*", printed, re.MULTILINE)


def run_pipeline(source: str, folder: Path, weigh: bool) -> Sample:
    """Save this version of the notebook in `folder`, and run it with whatever is cached there."""
    sample = _execute([program("kale-ext"), "run"], source, folder, weigh)
    sample.stored = bytes_in(folder / ".kale")
    return sample


def _from_empty_cache(versions: list[str], data: Path, weigh: bool) -> list[Sample]:
    """Run one version after another, in a new copy of the folder `data`."""
    folder = shutil.copytree(data, data.with_name("pipeline"))
    samples = [run_pipeline(source, folder, weigh) for source in versions]
    shutil.rmtree(folder)
    return samples


def execute_cells(source: str, folder: Path, weigh: bool, name: str = NOTEBOOK_NAME) -> Sample:
    """Save the code as a notebook in `folder`, and have a new kernel run all its cells."""
    return _execute([program("jupyter"), "execute"], source, folder, weigh, name)


def _execute(
    command: list[str | Path], source: str, folder: Path, weigh: bool, name: str = NOTEBOOK_NAME
) -> Sample:
    executed = folder / "executed.ipynb"
    executed.unlink(missing_ok=True)
    command = [*command, write_notebook(source, folder, name).name, "--output", executed.name]
    sample, _ = run_command(command, folder, weigh, own_environment() | QUIET)
    outputs = [out for cell in json.loads(executed.read_bytes())["cells"] for out in cell.get("outputs", [])]
    sample.results = results_in(
        "".join("".join(out["text"]) for out in outputs if out.get("name") == "stdout")
    )
    return sample
