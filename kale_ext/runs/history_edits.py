"""Changes to a notebook's history: naming, pinning and deleting runs, and adopting those left behind."""

from dataclasses import replace
from pathlib import Path

from kale_ext.model.errors import UsageError
from kale_ext.model.run import RunRecord
from kale_ext.store.location import is_read_only
from kale_ext.store.project import ProjectStore
from kale_ext.store.run_labels import MAX_NAME_LENGTH, RunLabel, one_line, write_label


def label_run(notebook: Path, run_id: str, name: str | None, pinned: bool | None) -> RunRecord:
    """Name or pin a run, and return its record. None leaves either as it is, and "" removes the name."""
    store = ProjectStore(notebook)
    record = _changeable_run(store, run_id)
    label = RunLabel(
        record.name if name is None else one_line(name), record.pinned if pinned is None else pinned
    )
    if len(label.name) > MAX_NAME_LENGTH:
        raise UsageError(f"A run's name may have at most {MAX_NAME_LENGTH} characters.")
    write_label(store.run_folder(run_id), label)
    return replace(record, name=label.name, pinned=label.pinned)


def check_deletable(notebook: Path, run_id: str) -> None:
    """Raise UsageError if a run must not be deleted."""
    record = _changeable_run(ProjectStore(notebook), run_id)
    if record.status == "running":
        raise UsageError(f"Run {run_id} is still running. Cancel it first.")
    if record.pinned:
        raise UsageError(f"Run {run_id} is pinned. Unpin it first.")
    if record.trial:
        from kale_ext.store.sweeps import Sweeps

        for sweep in Sweeps(notebook).all():
            if sweep.status == "running" and any(trial.run == run_id for trial in sweep.trials):
                raise UsageError(f"Run {run_id} is a trial of sweep {sweep.id}, which is still running.")


def delete_run(notebook: Path, run_id: str) -> None:
    """Delete a run's record and logs. The next `gc` removes the values that nothing else refers to."""
    check_deletable(notebook, run_id)
    ProjectStore(notebook).remove_run(run_id)


def _changeable_run(store: ProjectStore, run_id: str) -> RunRecord:
    record = store.run(run_id)
    if not store.owns(record):
        raise UsageError(f"Run {run_id} belongs to an earlier notebook named {record.notebook}.")
    if is_read_only(store.folder):
        raise UsageError(f"Run {run_id} cannot be changed, as {store.folder} is read-only.")
    return record


def runs_left_behind(notebook: Path) -> dict[str, int]:
    """How many runs the notebooks that are no longer in this one's folder have, by their last names."""
    counts: dict[str, int] = {}
    for orphan in ProjectStore(notebook).index.orphans():
        if runs := ProjectStore(notebook.with_name(orphan.name), orphan.key).runs():
            counts[orphan.name] = counts.get(orphan.name, 0) + len(runs)
    return counts


def adopt_runs(notebook: Path, old_path: Path) -> list[str]:
    """Give a notebook the runs and sweeps that were left behind under an earlier path. Returns their ids."""
    from kale_ext.store.adoption import hand_over

    orphans = (each for each in ProjectStore(old_path).index.orphans() if each.name == old_path.name)
    target = ProjectStore(notebook)
    adopted = [each for orphan in orphans for each in hand_over(ProjectStore(old_path, orphan.key), target)]
    if not adopted:
        raise UsageError(f"No runs have been left behind by a notebook at {old_path}.")
    return adopted
