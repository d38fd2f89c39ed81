"""Restoring a new kernel to the end of a working notebook, beside Run All."""

from benchmarks.measuring import Sample, interleave
from benchmarks.reruns import execute_cells, require_same_results, run_pipeline
from benchmarks.rows import Row, Setup, time_ratio
from benchmarks.working_notebooks import WorkingNotebook

_RESTORE = "# %%\n# %load_ext kale_ext\n# %kale restore notebook.ipynb --yes\n"


def beside_run_all(notebook: WorkingNotebook, setup: Setup) -> list[Row]:
    """`jupyter execute` runs both sides, so that each has a kernel's start and end in its time."""
    folder, source = notebook.prepare(setup.folder / "data"), notebook.source()
    run_pipeline(source, folder, weigh=False)

    def restore(weigh: bool) -> Sample:
        return execute_cells(_RESTORE, folder, weigh, "restore.ipynb")

    ours, theirs = interleave(setup.rounds, restore, lambda weigh: execute_cells(source, folder, weigh))
    work = f"{notebook.title}, restore the kernel"
    for sample in (ours.weighed, *ours.timed):
        require_same_results(work, sample, theirs.weighed)
    return [time_ratio(work, ours, "`jupyter execute`", theirs, 0.3)]
