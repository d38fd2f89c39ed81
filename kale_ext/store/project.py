"""The project store as one notebook sees it: its run records, and what its runs have learned."""

import json
import os
import re
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from kale_ext.masking.names import masked_parameters
from kale_ext.model.errors import UsageError
from kale_ext.model.metric_labels import metric_labels
from kale_ext.model.plan import LearnedDependency
from kale_ext.model.run import RUN_FORMAT, Failure, RunRecord
from kale_ext.store.identity.index import NotebookIndex
from kale_ext.store.location import (
    STORE_NAME,
    make_store_folder,
    obstacle_in,
    store_folder_of,
    writable_store_folder,
)
from kale_ext.store.run_labels import read_label
from kale_ext.util.atomic_write import temporary_name, write_record
from kale_ext.util.file_lock import is_held
from kale_ext.util.json_codec import READ_ERRORS, decode

if TYPE_CHECKING:
    from kale_ext.model.sweep import SweepRecord

RUN_FILE = "run.json"
SNAPSHOT_FILE = "groundwork.json"
LEARNED_DEPENDENCIES_FOLDER = "lessons"
LOCK_FILE = "lock"
"""The file, in the folder of a run or a sweep, that is locked while it goes on."""
ID_FORM = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}")
"""The form of the ids of runs and sweeps: the date and time in UTC, and six random digits."""
_LEARNED_DEPENDENCIES_FORMAT = 1
_PACKAGES_FORMAT = 1
_UNWRITTEN = "unwritten-"


class _DamagedRunError(UsageError):
    """A run's record cannot be read, so which notebook it belongs to cannot be told."""


def new_run_id(now: datetime) -> str:
    return f"{now.astimezone(UTC):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"


def blobs_of(notebook_folder: Path) -> Path:
    """The folder of blobs for the notebooks in a folder."""
    return store_folder_of(notebook_folder) / "blobs"


class ProjectStore:
    """A notebook's `.kale/` folder. The notebooks of one folder share it, and each sees its own runs."""

    def __init__(self, notebook: Path, key: str = "") -> None:
        """Work that goes on for long passes the `key` that it began with, as the file may be renamed."""
        self.notebook = notebook
        self.notebook_folder = notebook.parent
        self._given_key = key
        self._set_folder(store_folder_of(self.notebook_folder))

    def _set_folder(self, folder: Path) -> None:
        self.folder = folder
        self.blobs = folder / "blobs"
        self.index = NotebookIndex(self.notebook_folder, folder)
        vars(self).pop("key", None)

    @cached_property
    def key(self) -> str:
        """The key of the notebook's history, which stays the same when the notebook is renamed."""
        return self._given_key or self.index.key_of(self.notebook.name)

    @property
    def cache(self) -> Path:
        return self.folder / "cache" / self.key

    @property
    def learned_dependencies_file(self) -> Path:
        return self.folder / LEARNED_DEPENDENCIES_FOLDER / f"{self.key}.json"

    def register(self) -> None:
        """Note which file the history belongs to, so that it can follow that file. Call `create` first."""
        self.index.add(self.key, self.notebook.name)

    def owns(self, record: "RunRecord | SweepRecord") -> bool:
        """Whether a run or a sweep is in this notebook's history. Release 0.1 went by the name."""
        return (record.notebook_key or record.notebook) == self.key

    def answers_for(self, record: "RunRecord | SweepRecord") -> bool:
        """Whether a run or a sweep can be read by its id. The name that it was started under will do too.

        So a caller who follows a run is not cut off when the notebook is renamed.
        """
        return record.notebook == self.notebook.name or self.owns(record)

    @property
    def is_beside(self) -> bool:
        """Whether the store is beside the notebook.

        If not, it is in a private folder of the user's, where nobody else has put anything.
        """
        return self.folder.parent == self.notebook_folder

    def read_only_notice(self) -> str | None:
        """The notice for a user who is about to write, if the store will not be beside the notebook."""
        obstacle = obstacle_in(self.notebook_folder)
        if not obstacle:
            return None
        usual, folder = self.notebook_folder / STORE_NAME, writable_store_folder(self.notebook_folder)
        return f"{usual} {obstacle}, so runs, cache and packages are kept in {folder}."

    def create(self) -> None:
        """Make the store's folder, with a .gitignore. From now on this object uses the writable store."""
        try:
            self._set_folder(make_store_folder(self.notebook_folder))
        except OSError as error:
            folder = writable_store_folder(self.notebook_folder)
            raise UsageError(f"Cannot write to {folder}: {error.strerror}.") from None

    def run_folder(self, run_id: str) -> Path:
        """The folder of a run, which may not exist. Raises UsageError for an id of the wrong form."""
        if not ID_FORM.fullmatch(run_id):
            raise self._no_such_run(run_id)
        return self.folder / "runs" / run_id

    def save_run(self, record: RunRecord) -> None:
        write_record(self.run_folder(record.id) / RUN_FILE, record)

    def mark_record_unsaved(self, run_id: str, error: OSError) -> None:
        """Leave a marker that says why a run's record could not be saved.

        The marker is an empty file, which takes no block, so a full disk may still have room for it.
        """
        with suppress(OSError):
            (self.run_folder(run_id) / f"{_UNWRITTEN}{error.errno or 0}").touch()

    def snapshot_file(self, run_id: str) -> Path:
        """The file of a run's `PlanSnapshot`."""
        return self.run_folder(run_id) / SNAPSHOT_FILE

    def prose_file(self, run_id: str) -> Path:
        """The file with what a reader's report takes from the notebook, as it was in that run."""
        return self.run_folder(run_id) / "prose.json"

    def save_packages(self, run_id: str, packages: dict[str, str]) -> None:
        """Record the releases that a run used. A module whose text has no version is left out."""
        released = {module: text for module, text in packages.items() if any(map(str.isdigit, text))}
        write_record(
            self.run_folder(run_id) / "packages.json", {"format": _PACKAGES_FORMAT, "packages": released}
        )

    def packages(self, run_id: str) -> dict[str, str]:
        """For each top-level module, the releases that supplied it, as in "numpy 2.4.6". May be empty."""
        try:
            found = json.loads((self.run_folder(run_id) / "packages.json").read_bytes())["packages"]
            return {module: str(text) for module, text in found.items()}
        except READ_ERRORS:
            return {}

    def run(self, run_id: str) -> RunRecord:
        """A run's record. One that says "running" although its process has died is returned as failed.

        Raises UsageError if this notebook has no such run, or the record cannot be read.
        """
        record = self._read_run(run_id)
        if record.status == "running" and not is_held(self.run_folder(run_id) / LOCK_FILE):
            record = self._read_run(run_id)  # It may have ended normally just now.
            return _as_killed(record, self.run_folder(run_id)) if record.status == "running" else record
        return record

    def _read_run(self, run_id: str) -> RunRecord:
        try:
            data = json.loads((self.run_folder(run_id) / RUN_FILE).read_bytes())
            if data["format"] > RUN_FORMAT:
                raise UsageError(f"Run {run_id} was recorded by a later version of kale-ext.")
            record = decode(RunRecord, data)
            _add_step_kinds(record)
            _add_metric_labels(record, self.snapshot_file(run_id))
            record.parameters = masked_parameters(record.parameters)  # Release 0.1 stored them in clear.
        except FileNotFoundError:
            raise self._no_such_run(run_id) from None
        except READ_ERRORS as error:
            raise _DamagedRunError(f"The record of run {run_id} is damaged: {error}.") from None
        if not self.answers_for(record) or record.id != run_id:
            raise self._no_such_run(run_id)
        label = read_label(self.run_folder(run_id))
        record.name, record.pinned = label.name, label.pinned
        return record

    def runs(self) -> list[RunRecord]:
        """The records of this notebook's runs, the newest first."""
        records = []
        for folder in self.folder.glob("runs/*"):
            try:
                records.append(self.run(folder.name))
            except UsageError:
                continue  # Another notebook's run, or one that cannot be read.
        return sorted(filter(self.owns, records), key=lambda record: record.started, reverse=True)

    def remove_run(self, run_id: str) -> None:
        """Remove a run's folder. Cache entries and other runs have their own links to what they took."""
        folder = self.run_folder(run_id)
        removed = folder.rename(folder.with_name(temporary_name()))  # So that no reader finds half a run
        if removed.is_symlink():
            removed.unlink()
        else:
            shutil.rmtree(removed, ignore_errors=True)

    def check_is_latest(self, run_id: str) -> None:
        """Raise UsageError if a record that was written later is damaged, as it may be this notebook's."""
        written = (self.run_folder(run_id) / RUN_FILE).stat().st_mtime_ns
        for file in self.folder.glob(f"runs/*/{RUN_FILE}"):
            try:
                if file.stat().st_mtime_ns > written:
                    self._read_run(file.parent.name)
            except _DamagedRunError as error:
                raise UsageError(f"{error} It may be the latest, so name a run, or run again.") from None
            except (UsageError, OSError):
                continue

    def learned_dependencies(self) -> tuple[LearnedDependency, ...]:
        """The dependencies that earlier runs of this notebook found."""
        try:
            stored = json.loads(self.learned_dependencies_file.read_bytes())["lessons"]
            return tuple(decode(LearnedDependency, item) for item in stored)
        except READ_ERRORS:
            return ()  # The next run learns them again.

    def save_learned_dependencies(self, learned_dependencies: list[LearnedDependency]) -> None:
        write_record(
            self.learned_dependencies_file,
            {"format": _LEARNED_DEPENDENCIES_FORMAT, "lessons": learned_dependencies},
        )

    def _no_such_run(self, run_id: str) -> UsageError:
        return UsageError(f"{self.notebook.name} has no run '{run_id}'.")


def _add_step_kinds(record: RunRecord) -> None:
    """Migrate a record from release 0.1, which told the code outside the steps apart only by name."""
    for step in record.setup:
        if step.kind == "step":
            step.kind = "metrics" if step.name == "(metrics)" else "setup"


def _add_metric_labels(record: RunRecord, snapshot_file: Path) -> None:
    """Migrate a record from release 0.1, which kept the metrics' variables only in the run's snapshot."""
    if record.metrics and not record.metric_labels and not snapshot_file.is_symlink():
        with suppress(*READ_ERRORS):
            parts = json.loads(snapshot_file.read_bytes())["parts"]
            variables = {name: variable for part in parts for name, variable in part["metrics"].items()}
            record.metric_labels = metric_labels(variables)


def _as_killed(record: RunRecord, folder: Path) -> RunRecord:
    """Complete the record of a run whose process ended before it could record its end."""
    record.status = "failed"
    record.error = Failure(
        "engine",
        "The run's process was killed. Run again to go on from the finished steps.",
        code="run-killed",
    )
    for marker in folder.glob(f"{_UNWRITTEN}*"):
        number = marker.name.removeprefix(_UNWRITTEN)
        if number.isdecimal():
            cause = os.strerror(int(number))
            record.error = Failure(
                "engine",
                f"The run's record could not be saved: {cause}.",
                code="record-not-saved",
                details={"cause": cause},
            )
    for step in record.all_steps:
        if step.status in ("waiting", "running"):
            step.status = "cancelled"
    return record
