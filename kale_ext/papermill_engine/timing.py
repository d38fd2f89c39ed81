"""When a run's cells ran, as its workers' profiles tell it. Timeouts and the cells' metadata go by this."""

import time

from kale_ext.runs.run import Run
from kale_ext.store.attempt import Attempt, read_marks


def has_started(run: Run) -> bool:
    """Whether a worker has taken up a part, so that code of the notebook may have run."""
    if any(attempt.outputs_file.exists() for attempt in _attempts(run)):
        return True
    # The record has only each part's last attempt.
    return any(Attempt(folder).code_began() for folder in run.folder.glob("*") if folder.is_dir())


def running_cell(run: Run) -> str | None:
    """The id of the cell that the run waits for. None while it starts a process, or loads or saves values."""
    for attempt in _attempts(run):
        if attempt.turn_file.exists() and not attempt.manifest_file.exists():
            cell, line = attempt.last_cell_and_line()
            return cell if line or attempt.code_began() else None
    return None


def cell_times(run: Run) -> dict[str, tuple[float, float]]:
    """The start and the end, in Unix time, of each cell whose code has run in a part, by the cell's id."""
    times: dict[str, tuple[float, float]] = {}
    for attempt in _attempts(run):
        cell, began = None, 0.0
        for mark in read_marks(attempt.profile_file):
            if "at" in mark:
                # An import or a definition, which is named by its id, is repeated in any process.
                cell, began = None if isinstance(mark["at"][0], str) else mark["cell"], mark["time"]
            if cell and ("at" in mark or "seconds" in mark):
                ended = began + mark["seconds"] if "seconds" in mark else time.time()
                times[cell] = (times.get(cell, (began,))[0], ended)
    return times


def _attempts(run: Run) -> list[Attempt]:
    """The attempts of the parts that did not come from the cache, in notebook order."""
    names = (name for step in run.record.all_steps for name in step.logs if name not in step.cached_logs)
    return [Attempt(run.folder / name) for name in sorted(names)]
