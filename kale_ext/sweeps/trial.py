"""A trial while it runs: its run, in a thread of its own, and the points that it records."""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from kale_ext.model.errors import KaleError
from kale_ext.model.run import Failure, RunRecord
from kale_ext.model.sweep import Objective, Point, Trial
from kale_ext.store.attempt import Attempt
from kale_ext.sweeps.file_conflicts import FileUse, file_use
from kale_ext.sweeps.metrics import as_declared, metrics_of, values_of
from kale_ext.sweeps.shared_execution import TrialContext


class TrialRun(Protocol):
    record: RunRecord

    @property
    def folder(self) -> Path: ...

    def cancel(self) -> None: ...

    def execute(self) -> RunRecord: ...


class Logged:
    """The points that a run has logged so far. Only a step's last attempt counts."""

    def __init__(self, folder: Path, record: RunRecord) -> None:
        self._folder, self._record = folder, record
        self._read: dict[str, tuple[list[Point], int]] = {}

    def points(self) -> list[Point]:
        names = [Path(name).name for step in (*self._record.setup, *self._record.steps) for name in step.logs]
        for name in names:
            known, offset = self._read.get(name, ([], 0))
            fresh, offset = Attempt(self._folder / name).points(offset)
            self._read[name] = known + fresh if fresh else known, offset
        return [point for name in names for point in self._read[name][0]]


class RunningTrial:
    def __init__(
        self, number: int, trial: Trial, run: TrialRun, seat: TrialContext, on_end: Callable[[], None]
    ) -> None:
        self.number, self.trial, self.run, self.seat = number, trial, run, seat
        self.peers: list[RunningTrial] = []
        """Those that ran at some time beside it."""
        self.has_ended = self.stopped_early = False
        self.files: FileUse | None = None
        self.fault: BaseException | None = None
        self._logged, self._began = Logged(run.folder, run.record), time.time()
        trial.status, trial.run, trial.reason, trial.metrics = "Running", run.record.id, "", {}
        trial.started, run.record.trial = datetime.now(UTC).isoformat(), trial.name
        self._thread = threading.Thread(target=self._execute, args=[on_end], daemon=True)
        self._thread.start()

    def _execute(self, on_end: Callable[[], None]) -> None:
        try:
            self.run.execute()
        except (KaleError, OSError) as error:
            self.run.record.status = "failed"
            self.run.record.error = Failure(
                "engine", str(error), code="run-error", exception=type(error).__name__
            )
        except BaseException as error:
            self.fault = error
        self.has_ended = True
        on_end()

    def wait(self) -> None:
        self._thread.join()

    def note_files(self, folder: Path) -> None:
        varied, steady = list(self.seat.varied.values()), list(self.seat.steady.values())
        self.files = self.files or file_use(varied, steady, folder, self._began)

    def may_have_written(self, path: str) -> bool:
        """Once it has ended. A step that was cut short has left no list of its files."""
        record = self.run.record
        errors = (step.error.kind for step in (*record.setup, *record.steps) if step.error)
        if self.files is None or record.error or record.status == "cancelled" or {*errors} - {"exception"}:
            return True
        return path in self.files.written or path in self.files.unseen

    def release_results(self) -> None:
        """Once its peers have ended too."""
        self.seat.release_results(lambda path: any(peer.may_have_written(path) for peer in self.peers))

    def curve(self, objective: Objective) -> list[float | None]:
        return values_of(as_declared(self._logged.points(), objective), objective.metric)

    def conclude(self, objective: Objective) -> list[Point]:
        """Fills the trial in. Returns all that was observed, the pipeline's own metrics last."""
        record, trial, logged = self.run.record, self.trial, self._logged.points()
        ended = max([self._began + record.seconds, *(point.time for point in logged)])
        finals = [Point(name, _number(value), ended) for name, value in record.metrics.items()]
        points = as_declared([*logged, *finals], objective)
        observed = values_of(points, objective.metric)
        trial.seconds = record.seconds
        if record.status == "cancelled":
            trial.status = "EarlyStopped" if self.stopped_early else "Killed"
            trial.reason = "It was behind the median of the earlier trials." if self.stopped_early else ""
        elif record.status != "succeeded":
            trial.status, trial.reason = "Failed", _cause(record)
        elif not observed:
            trial.status, trial.reason = "MetricsUnavailable", f"It gave no value for '{objective.metric}'."
        else:
            trial.status, trial.reason = "Succeeded", ""
        # An earlier, good value must not make a winner of a model that went on to diverge.
        if observed and observed[-1] is None and trial.status in ("Succeeded", "EarlyStopped"):
            trial.status, trial.reason = "Failed", f"'{objective.metric}' ended as no finite number."
        trial.metrics = metrics_of(points, objective) if trial.status in ("Succeeded", "EarlyStopped") else {}
        return points


def _number(value: float | None) -> float | None:
    return int(value) if isinstance(value, bool) else value


def _cause(record: RunRecord) -> str:
    for step in (*record.setup, *record.steps):
        if step.error:
            return f"{step.name}: {step.error.message}"
    return record.error.message if record.error else "Its run failed."
