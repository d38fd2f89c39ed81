"""Edits to churn, beside the same notebook in marimo with `mo.persistent_cache` around each model."""

import shutil
import sysconfig
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks.environments import python_with
from benchmarks.measuring import Sample, Trial, bytes_in, interleave, own_environment, require, run_command
from benchmarks.reruns import QUIET, require_same_results, results_in, run_pipeline
from benchmarks.rows import Row, Setup, time_ratio
from benchmarks.working_notebooks import EDIT_ONE_MODEL, EDIT_THE_PLOT, Edit, WorkingNotebook

VERSION = "0.26.1"

_Run = Callable[[str, bool], Sample]
"""Runs a version of the code. It is told whether to watch memory."""


def beside_marimo(churn: WorkingNotebook, setup: Setup) -> list[Row]:
    """A row for each of churn's edits. Each side fills its cache once, and then gets a new edit each time."""
    our_folder = churn.prepare(setup.folder / "pipeline")
    their_folder = shutil.copytree(our_folder, setup.folder / "marimo")
    python = python_with("marimo", VERSION)
    sides: list[tuple[_Run, str]] = [
        (lambda source, weigh: run_pipeline(source, our_folder, weigh), churn.source()),
        (partial(_run_script, python, their_folder), churn.source("marimo")),
    ]
    filled = [run(source, False) for run, source in sides][-1]
    rows = []
    for edit in (EDIT_THE_PLOT, EDIT_ONE_MODEL):
        work = f"{churn.title}, {edit.name}"
        ours, theirs = interleave(setup.rounds, *(_after(edit, source, run) for run, source in sides))
        for pair in zip((ours.weighed, *ours.timed), (theirs.weighed, *theirs.timed), strict=True):
            require_same_results(work, *pair)
        if edit is EDIT_THE_PLOT:
            require(
                theirs.timed[-1].stored == filled.stored, "marimo did not take the models from its cache."
            )
        rows.append(time_ratio(work, ours, "marimo's persistent cache", theirs, at_most=None))
    return rows


def _after(edit: Edit, source: str, run: _Run) -> Trial:
    """A trial that makes the edit a little differently each time, so that no cache has seen it."""
    versions: Iterator[str] = (replace(edit, new=f"{edit.new}{n:03}").apply(source) for n in count(1))
    return lambda weigh: run(next(versions), weigh)


def _run_script(python: Path, folder: Path, source: str, weigh: bool) -> Sample:
    (folder / "notebook.py").write_text(source, encoding="utf-8")
    settings = {
        "PYTHONPATH": sysconfig.get_path("purelib"),  # The very libraries that our side imports
        "MARIMO_SKIP_UPDATE_CHECK": "1",
        "MARIMO_TRACING": "false",
        "MPLBACKEND": "agg",
    }
    sample, printed = run_command(
        [python, "notebook.py"], folder, weigh, own_environment() | QUIET | settings
    )
    sample.results, sample.stored = results_in(printed), bytes_in(folder / "__marimo__")
    return sample
