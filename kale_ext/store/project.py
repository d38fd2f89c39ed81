"""A notebook's `.kale/` folder."""

import json
import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from kale_ext.model.errors import UsageError
from kale_ext.model.plan import LearnedDependency
from kale_ext.model.run import RUN_FORMAT, Failure, RunRecord
from kale_ext.store.location import home_of, home_to_write, make_home
from kale_ext.util.atomic_write import write_record
from kale_ext.util.file_lock import is_held
from kale_ext.util.json_codec import decode

RUN_FILE = "run.json"
LOCK_FILE = "lock"
"""Held while the run goes on."""
ID_FORM = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}")
"""Of runs and sweeps."""
_LEARNED_DEPENDENCIES_FORMAT = _PACKAGES_FORMAT = 1
_UNWRITTEN = "unwritten-"


class _DamagedRunError(UsageError):
    """Whose run it was cannot be told."""


def new_run_id(now: datetime) -> str:
    return f"{now.astimezone(UTC):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"


def blobs_of(notebook_folder: Path) -> Path:
    return home_of(notebook_folder) / "blobs"


class ProjectStore:
    """The notebooks of one folder share it, and each sees its own runs."""

    def __init__(self, notebook: Path) -> None:
        self._beside, self._notebook = notebook.parent, notebook.name
        self._settle(home_of(self._beside))

    def _settle(self, folder: Path) -> None:
        self.folder = folder
        self.blobs = folder / "blobs"
        self.cache = folder / "cache" / self._notebook
        self._learned_dependencies = folder / "lessons" / f"{self._notebook}.json"

    @property
    def is_beside(self) -> bool:
        """If not, it is in a place of the user's own, where nobody else has put anything."""
        return self.folder.parent == self._beside

    def notice(self) -> str | None:
        """What to tell one who is about to write, if that will not be beside the notebook."""
        if (folder := home_to_write(self._beside)).parent == self._beside:
            return None
        return f"{self._beside / folder.name} is read-only, so runs, cache and packages are kept in {folder}."

    def create(self) -> None:
        try:
            self._settle(make_home(self._beside))
            if not (ignore := self.folder / ".gitignore").exists():
                ignore.write_text("*\n")
        except OSError as error:
            raise UsageError(f"Cannot write to {home_to_write(self._beside)}: {error.strerror}.") from None

    def run_folder(self, run_id: str) -> Path:
        if not ID_FORM.fullmatch(run_id):
            raise self._no_such_run(run_id)
        return self.folder / "runs" / run_id

    def save_run(self, record: RunRecord) -> None:
        write_record(self.run_folder(record.id) / RUN_FILE, record)

    def note_unwritten(self, run_id: str, error: OSError) -> None:
        """An empty file takes no block, so a full disk may still have room for it."""
        with suppress(OSError):
            (self.run_folder(run_id) / f"{_UNWRITTEN}{error.errno or 0}").touch()

    def snapshot_file(self, run_id: str) -> Path:
        return self.run_folder(run_id) / "groundwork.json"

    def save_packages(self, run_id: str, packages: dict[str, str]) -> None:
        released = {module: text for module, text in packages.items() if any(map(str.isdigit, text))}
        write_record(
            self.run_folder(run_id) / "packages.json", {"format": _PACKAGES_FORMAT, "packages": released}
        )

    def packages(self, run_id: str) -> dict[str, str]:
        """For each top-level module, the releases that supplied it, as in "numpy 2.4.6". May be empty."""
        try:
            found = json.loads((self.run_folder(run_id) / "packages.json").read_bytes())["packages"]
            return {module: str(text) for module, text in found.items()}
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return {}

    def run(self, run_id: str) -> RunRecord:
        record = self._read_run(run_id)
        if record.status == "running" and not is_held(self.run_folder(run_id) / LOCK_FILE):
            record = self._read_run(run_id)  # It may have ended in order just now.
            return _as_killed(record, self.run_folder(run_id)) if record.status == "running" else record
        return record

    def _read_run(self, run_id: str) -> RunRecord:
        try:
            data = json.loads((self.run_folder(run_id) / RUN_FILE).read_bytes())
            if data["format"] > RUN_FORMAT:
                raise UsageError(f"Run {run_id} was recorded by a later version of kale-ext.")
            record = decode(RunRecord, data)
            _add_step_kinds(record)
        except FileNotFoundError:
            raise self._no_such_run(run_id) from None
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise _DamagedRunError(f"The record of run {run_id} is damaged: {error}.") from None
        if record.notebook != self._notebook or record.id != run_id:
            raise self._no_such_run(run_id)
        return record

    def runs(self) -> list[RunRecord]:
        """Newest first."""
        records = []
        for folder in self.folder.glob("runs/*"):
            try:
                records.append(self.run(folder.name))
            except UsageError:
                continue  # Another notebook's run, or one that cannot be read.
        return sorted(records, key=lambda record: record.started, reverse=True)

    def check_is_latest(self, run_id: str) -> None:
        """Raises UsageError if a record that was written later is damaged, as it may be this notebook's."""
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
        try:
            return tuple(
                decode(LearnedDependency, item)
                for item in json.loads(self._learned_dependencies.read_bytes())["lessons"]
            )
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return ()  # The next run learns them again.

    def save_learned_dependencies(self, learned_dependencies: list[LearnedDependency]) -> None:
        write_record(
            self._learned_dependencies,
            {"format": _LEARNED_DEPENDENCIES_FORMAT, "lessons": learned_dependencies},
        )

    def _no_such_run(self, run_id: str) -> UsageError:
        return UsageError(f"{self._notebook} has no run '{run_id}'.")


def _add_step_kinds(record: RunRecord) -> None:
    """Migrate a record from release 0.1, which told the code outside the steps apart only by name."""
    for step in record.setup:
        if step.kind == "step":
            step.kind = "metrics" if step.name == "(metrics)" else "setup"


def _as_killed(record: RunRecord, folder: Path) -> RunRecord:
    record.status = "failed"
    record.error = Failure(
        "engine",
        "The run's process was killed. Run again to go on from the finished steps.",
        code="run-killed",
    )
    for mark in folder.glob(f"{_UNWRITTEN}*"):
        if (number := mark.name.removeprefix(_UNWRITTEN)).isdecimal():
            cause = os.strerror(int(number))
            record.error = Failure(
                "engine",
                f"The run's record could not be saved: {cause}.",
                code="record-not-saved",
                details={"cause": cause},
            )
    for step in (*record.setup, *record.steps):
        if step.status in ("waiting", "running"):
            step.status = "cancelled"
    return record
