"""Gives the runs and sweeps of one history to another, in the same store or in another folder's."""

import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from kale_ext.store.attempt import Attempt
from kale_ext.store.blobs import blobs_in
from kale_ext.store.project import RUN_FILE, ProjectStore
from kale_ext.store.sweeps import SWEEP_FILE, Sweeps
from kale_ext.util.atomic_write import temporary_name, write_atomically


def hand_over(source: ProjectStore, target: ProjectStore) -> list[str]:
    """Give `target` the runs and sweeps of `source` that have ended. Returns their ids.

    The cache stays behind, as does a run whose values are in a remote store: that is part of one `.kale/`.
    """
    sweeps = Sweeps(source.notebook, source.key)
    sweep_records = sweeps.all()
    is_sweeping = any(sweep.status == "running" for sweep in sweep_records)
    runs = [run for run in source.runs() if run.status != "running" and not (run.trial and is_sweeping)]
    ended_sweeps = [] if is_sweeping else [sweep.id for sweep in sweep_records]
    if not runs and not ended_sweeps:
        return []
    target.create()
    target.register()
    is_same_store = os.path.samefile(source.folder, target.folder)
    came_from = os.path.relpath(source.notebook_folder, target.notebook_folder)
    notices = (
        [] if is_same_store else [f"The notebook has since been moved here from the folder '{came_from}'."]
    )

    def reassigned(file: Path) -> dict[str, object]:
        # As JSON, so that the fields of a later release stay.
        data = json.loads(file.read_bytes())
        data.pop("signature", None)
        return {**data, "notebook_key": target.key, "notices": [*data.get("notices", ()), *notices]}

    def reassign_run(folder: Path) -> None:
        file = folder / RUN_FILE
        before = file.stat()
        write_atomically(file, json.dumps(reassigned(file)).encode())
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))  # `gc` dates a run by it.

    def reassign_sweep(folder: Path) -> None:
        Sweeps.rewrite(folder, reassigned(folder / SWEEP_FILE))

    run_ids = [run.id for run in runs if is_same_store or not run.store]
    for run_id in run_ids:
        folder = source.run_folder(run_id)
        if is_same_store:
            reassign_run(folder)
        else:
            _share_blobs(folder, source.blobs, target.blobs)
            _move(folder, target.run_folder(run_id), reassign_run)
    for sweep_id in ended_sweeps:
        if is_same_store:
            reassign_sweep(sweeps.folder(sweep_id))
        else:
            new_folder = Sweeps(target.notebook, target.key).folder(sweep_id)
            _move(sweeps.folder(sweep_id), new_folder, reassign_sweep)
    return [*run_ids, *ended_sweeps]


def _share_blobs(run_folder: Path, old: Path, new: Path) -> None:
    """Put a run's blobs in the new store. Other runs may need them in the old one too."""
    new.mkdir(exist_ok=True)
    manifests = (Attempt(folder).manifest() for folder in run_folder.iterdir() if folder.is_dir())
    digests = {digest for manifest in manifests if manifest for digest in blobs_in(manifest)}
    for digest in filter(str.isalnum, digests):
        with suppress(FileNotFoundError):  # `gc` has removed it.
            if not (new / digest).exists():
                draft = new / temporary_name()
                _link_or_copy(old / digest, draft)
                draft.replace(new / digest)
            os.utime(new / digest)  # So that a `gc` that is under way spares it


def _move(old: Path, new: Path, reassign: Callable[[Path], None]) -> None:
    """Move a folder. If this is interrupted, the folder is whole in at least one of the two places."""
    if os.path.lexists(new):  # One store is a copy of the other, and either may have lost or gained files.
        shutil.copytree(old, new, symlinks=True, copy_function=_take_if_newer, dirs_exist_ok=True)
        reassign(new)
    else:
        draft = new.with_name(temporary_name())
        try:
            shutil.copytree(old, draft, symlinks=True, copy_function=_link_or_copy)
            reassign(draft)
            draft.rename(new)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    shutil.rmtree(old, ignore_errors=True)


def _take_if_newer(old: str, new: str) -> None:
    if not os.path.lexists(new) or os.lstat(old).st_mtime_ns > os.lstat(new).st_mtime_ns:
        draft = Path(new).with_name(temporary_name())
        _link_or_copy(old, draft)
        draft.replace(new)


def _link_or_copy(old: Path | str, new: Path | str) -> None:
    try:
        os.link(old, new, follow_symlinks=False)
    except (OSError, NotImplementedError):
        shutil.copy2(old, new, follow_symlinks=False)
