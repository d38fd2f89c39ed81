"""A notebook's sweeps, in `.kale/sweeps/`. Each trial's points are kept there too, where `gc` leaves them."""

import json
from pathlib import Path

from kale_ext.model.errors import UsageError
from kale_ext.model.sweep import SWEEP_FORMAT, Point, SweepRecord
from kale_ext.model.sweep_secrets import without_secrets
from kale_ext.store.project import ID_FORM, LOCK_FILE, ProjectStore
from kale_ext.store.trust.signing import is_signed_json, signed_json
from kale_ext.util.atomic_write import write_atomically, write_record
from kale_ext.util.file_lock import is_held
from kale_ext.util.json_codec import READ_ERRORS, decode, encode

SWEEP_FILE = "sweep.json"
_INPUTS_FILE = "inputs.json"
_SUBJECT = "sweep"


class Sweeps:
    """The stored records of one notebook's sweeps."""

    def __init__(self, notebook: Path, key: str = "") -> None:
        """The arguments are those of `ProjectStore`."""
        self._store = ProjectStore(notebook, key)
        self._folder = self._store.folder / "sweeps"

    def folder(self, sweep_id: str) -> Path:
        """The folder of a sweep, which may not exist. Raises UsageError for an id of the wrong form."""
        if not ID_FORM.fullmatch(sweep_id):
            raise self._no_such_sweep(sweep_id)
        return self._folder / sweep_id

    def save(self, record: SweepRecord) -> None:
        write_atomically(self.folder(record.id) / SWEEP_FILE, signed_json(_SUBJECT, encode(record)))

    @staticmethod
    def rewrite(folder: Path, data: dict[str, object]) -> None:
        """Replace the record in a sweep's folder. The new one is signed only if the old one was."""
        was_own = is_signed_json(_SUBJECT, (folder / SWEEP_FILE).read_bytes())
        text = signed_json(_SUBJECT, data) if was_own else json.dumps(data).encode()
        write_atomically(folder / SWEEP_FILE, text)

    def is_own(self, sweep_id: str) -> bool:
        """Whether this user saved the sweep's record."""
        return is_signed_json(_SUBJECT, (self.folder(sweep_id) / SWEEP_FILE).read_bytes())

    def is_live(self, sweep_id: str) -> bool:
        """Whether the sweep's process is still running."""
        return is_held(self.folder(sweep_id) / LOCK_FILE)

    def read(self, sweep_id: str) -> SweepRecord:
        """A sweep's record. A sweep whose process died while it was running is returned as cancelled."""
        record = self._read(sweep_id)
        if record.status == "running" and not self.is_live(sweep_id):
            record = self._read(sweep_id)  # It may have ended normally just now.
            if record.status == "running":
                record.status, record.reason = "cancelled", "Its process was killed."
                for trial in record.trials:
                    if trial.status in ("Created", "Running"):
                        trial.status = "Killed"
        return record

    def _read(self, sweep_id: str) -> SweepRecord:
        try:
            data = json.loads((self.folder(sweep_id) / SWEEP_FILE).read_bytes())
            if data["format"] > SWEEP_FORMAT:
                raise UsageError(f"Sweep {sweep_id} was recorded by a later version of kale-ext.")
            record = decode(SweepRecord, data)
        except FileNotFoundError:
            raise self._no_such_sweep(sweep_id) from None
        except READ_ERRORS as error:
            raise UsageError(f"The record of sweep {sweep_id} is damaged: {error}.") from None
        if not self._store.answers_for(record) or record.id != sweep_id:
            raise self._no_such_sweep(sweep_id)
        return without_secrets(record)

    def all(self) -> list[SweepRecord]:
        """The records of this notebook's sweeps, the newest first."""
        records = []
        for folder in self._folder.glob("*"):
            try:
                records.append(self.read(folder.name))
            except UsageError:
                continue  # Another notebook's, or one that cannot be read
        return sorted(filter(self._store.owns, records), key=lambda record: record.started, reverse=True)

    def save_points(self, sweep_id: str, number: int, points: list[Point]) -> None:
        write_record(self._points_file(sweep_id, number), {"format": SWEEP_FORMAT, "points": points})

    def points(self, sweep_id: str, number: int) -> list[Point]:
        """The metric values that a finished trial logged over time. Trials are numbered from 0."""
        try:
            listed = json.loads(self._points_file(sweep_id, number).read_bytes())["points"]
            return [decode(Point, point) for point in listed]
        except FileNotFoundError:
            return []
        except READ_ERRORS as error:
            raise UsageError(f"The points of a trial of sweep {sweep_id} are damaged: {error}.") from None

    def save_inputs(self, sweep_id: str, states: dict[str, str]) -> None:
        write_record(self.folder(sweep_id) / _INPUTS_FILE, {"format": SWEEP_FORMAT, "files": states})

    def inputs(self, sweep_id: str) -> dict[str, str]:
        """The state of each file that the sweep's trials have read, when the latest of them read it.

        A server that they used has an empty state, and `claims.ADDRESS` before its address.
        """
        try:
            return dict(json.loads((self.folder(sweep_id) / _INPUTS_FILE).read_bytes())["files"])
        except FileNotFoundError:
            return {}
        except READ_ERRORS as error:
            raise UsageError(f"The list of files of sweep {sweep_id} is damaged: {error}.") from None

    def _points_file(self, sweep_id: str, number: int) -> Path:
        return self.folder(sweep_id) / f"points-{number + 1:04}.json"

    def _no_such_sweep(self, sweep_id: str) -> UsageError:
        return UsageError(f"{self._store.notebook.name} has no sweep '{sweep_id}'.")
