"""The runs that a notebook has had: their records, logs and values, and the space that they take."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.editing import Display
from kale_ext.model.errors import UsageError
from kale_ext.model.history import Comparison, GcResult, Variable
from kale_ext.model.run import RunRecord
from kale_ext.notebook.file_formats import read_notebook
from kale_ext.resources.quantities import EXAMPLES, is_number, read_quantity
from kale_ext.runs.compare import compare_records
from kale_ext.store.attempt import STREAMS, Attempt
from kale_ext.store.location import store_folder_of
from kale_ext.store.project import ProjectStore
from kale_ext.store.sign_existing import SignedCounts, sign_existing
from kale_ext.store.variables import SavedVariables, snapshot_of

DEFAULT_MAX_SIZE = "5GB"
BUDGET_VARIABLE = "KALE_EXT_STORE_SIZE"
_MAX_DISPLAYS = 30
_MAX_DISPLAY_BYTES = 10_000_000


def list_runs(notebook: Path, *, trials: bool = True) -> list[RunRecord]:
    """A notebook's runs, newest first. `trials` is whether those of sweeps are among them."""
    return [run for run in ProjectStore(notebook).runs() if trials or not run.trial]


def latest_and_pinned(runs: Sequence[RunRecord], limit: int) -> list[RunRecord]:
    """The first `limit` runs of a list, and the pinned ones among the rest."""
    return [run for number, run in enumerate(runs) if number < limit or run.pinned]


def read_run(notebook: Path, run_id: str) -> RunRecord:
    return ProjectStore(notebook).run(run_id)


def find_run(notebook: Path, wanted: str | None) -> RunRecord:
    """The run with this id, or whose id starts or ends so, or with this name. None gives the latest."""
    if wanted == "":  # Every id starts so.
        raise UsageError("A run's id or name cannot be empty.")
    runs = list_runs(notebook)
    if not runs:
        read_notebook(notebook)  # If it is no notebook, that is the better thing to say.
    if wanted is None:
        if not runs:
            raise UsageError(f"{notebook.name} has not been run yet.")
        ProjectStore(notebook).check_is_latest(runs[0].id)
        return runs[0]
    fitting = [run for run in runs if run.id.startswith(wanted) or run.id.endswith(wanted)]
    named = [run for run in runs if run.name and run.name == wanted]
    if named and not any(run.id == wanted for run in fitting):
        if len(named) > 1:
            raise UsageError(f"Runs {named[0].id} and {named[1].id} are both named '{wanted}'. Give an id.")
        return named[0]
    if len(fitting) > 1:
        raise UsageError(f"'{wanted}' could be run {fitting[0].id} or {fitting[1].id}. Give more of the id.")
    return fitting[0] if fitting else read_run(notebook, wanted)


def compare_runs(notebook: Path, wanted: Sequence[str]) -> Comparison:
    """Runs side by side. With no run named, the last two; with one, that and the latest."""
    if len(wanted) == 1:
        runs = [find_run(notebook, wanted[0]), find_run(notebook, None)]
    else:
        runs = [find_run(notebook, run) for run in wanted] or list_runs(notebook)[1::-1]
    if len(runs) < 2:
        raise UsageError(f"{notebook.name} needs two runs for a comparison, and has {len(runs)}.")
    return compare_records(runs, [snapshot_of(ProjectStore(notebook), run.id) for run in runs])


def read_log(notebook: Path, run_id: str, step: str, limit: int = 100_000) -> dict[str, str]:
    """The last `limit` bytes or so that a step wrote to each stream."""
    attempts = attempts_of(notebook, run_id, step)
    return {
        stream: "".join(attempt.tail(stream, limit) for attempt in attempts)[-limit:] for stream in STREAMS
    }


def attempts_of(notebook: Path, run_id: str, step: str) -> list[Attempt]:
    """The folder of logs and outputs for each part of a step."""
    store = ProjectStore(notebook)
    record = store.run(run_id)
    steps = {found.name: found for found in (*record.steps, *record.setup)}
    if step not in steps:
        raise UsageError(f"Run {run_id} has no step '{step}'. {did_you_mean(step, steps)}".strip())
    # A record may come from someone else, so only the last element of a folder's name counts.
    return [Attempt(store.run_folder(run_id) / Path(name).name) for name in steps[step].logs]


def displays_of(attempts: Iterable[Attempt]) -> list[Display]:
    """The last rich outputs of these attempts, as many as fit in an RPC reply."""
    outputs = [
        out for attempt in attempts for cell in attempt.outputs(with_text=False).values() for out in cell
    ]
    newest_first = [out["data"] for out in reversed(outputs) if isinstance(out.get("data"), dict)]
    displays, room = [], _MAX_DISPLAY_BYTES
    for data in newest_first[:_MAX_DISPLAYS]:
        room -= len(json.dumps(data))
        if room < 0:
            break
        displays.append(Display(data))
    return displays[::-1]


def list_variables(notebook: Path, run: str | None, step: str | None) -> list[Variable]:
    return SavedVariables.of(ProjectStore(notebook), find_run(notebook, run), step).variables()


def load_variable(notebook: Path, name: str, run: str | None, step: str | None, trust: bool = False) -> Any:
    """A variable's value, which is made again if it was too large to save.

    This unpickles, and runs definitions from the run's shared cells, so the server never calls it.
    """
    from kale_ext.runs.remake import with_large_values
    from kale_ext.worker.load_variables import load_variables

    saved = SavedVariables.of(ProjectStore(notebook), find_run(notebook, run), step, trust=trust)
    with with_large_values(notebook, saved, [] if saved.why_unloadable(name) else [name]) as complete:
        return load_variables(complete, [name], str(notebook.parent), ModuleType("__main__"))[name]


def trust(notebook: Path) -> SignedCounts:
    """Sign the notebook's runs and cached results as this user's own."""
    if notebook.is_dir():
        raise UsageError(f"{notebook} is a folder. Name a notebook.")
    return sign_existing(ProjectStore(notebook))


def free_space(
    folder: Path,
    max_size: str | int = DEFAULT_MAX_SIZE,
    dry_run: bool = False,
    confine: Callable[[str], object] = str,
    drop_kept: bool = False,
) -> GcResult:
    """Shrink the `.kale/` of a folder's notebooks. `confine` raises KaleError for a store to leave alone.

    The variables that runs were asked to keep stay, unless `drop_kept`.
    """
    from kale_ext.store.gc import collect

    return collect(store_folder_of(folder), _bytes_in(max_size), dry_run, confine, drop_kept)


def store_budget() -> int | None:
    """The size within which the user wants a store kept. None for the default. Raises UsageError."""
    setting = os.environ.get(BUDGET_VARIABLE, "").strip()
    try:
        return sys.maxsize if setting == "unlimited" else _bytes_in(setting) if setting else None
    except UsageError as error:
        raise UsageError(f"{BUDGET_VARIABLE} cannot be used: {error}") from None


def _bytes_in(max_size: str | int) -> int:
    size = read_quantity(str(max_size).strip(), "size")
    if size is None:
        raise UsageError(f"'{max_size}' is not a size such as {EXAMPLES['size']}.")
    if isinstance(max_size, str) and is_number(max_size.strip()) and 0 < size < 1_000_000:
        raise UsageError(
            f"'{max_size}' has no unit, and would mean bytes. Write {max_size}MB or {max_size}GB."
        )
    return int(size)
