"""A trial while it runs: its run, in a thread of its own, and the points that it records."""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from kale_ext.model.errors import KaleError
from kale_ext.model.run import Failure, RunRecord
from kale_ext.model.sweep import Objective, Point, Trial
from kale_ext.runs.run import Run
from kale_ext.store.attempt import Attempt
from kale_ext.sweeps.file_conflicts import FileUse
from kale_ext.sweeps.metrics import as_declared, flags_of, metrics_of, values_of
from kale_ext.sweeps.trial_claims import as_deed, lasting_changes
from kale_ext.sweeps.trial_hooks import TrialHooks


class LoggedPoints:
    """The points that a run has logged so far. Only a step's last attempt counts."""

    def __init__(self, folder: Path, record: RunRecord) -> None:
        self._folder, self._record = folder, record
        self._read: dict[str, tuple[list[Point], int]] = {}

    def points(self) -> list[Point]:
        names = [Path(name).name for step in self._record.all_steps for name in step.logs]
        names.sort(key=lambda name: (len(name.partition("-")[0]), name))  # Each starts with its position.
        for name in names:
            known, offset = self._read.get(name, ([], 0))
            fresh, offset = Attempt(self._folder / name).points(offset)
            self._read[name] = known + fresh if fresh else known, offset
        return [point for name in names for point in self._read[name][0]]


class RunningTrial:
    """Starts a trial's run in a thread, and works out the trial's result when the run has ended."""

    def __init__(
        self, number: int, trial: Trial, run: Run, hooks: TrialHooks, on_end: Callable[[], None]
    ) -> None:
        self.number = number
        self.trial = trial
        self.run = run
        self.hooks = hooks
        self.peers: list[RunningTrial] = []
        """The trials that ran beside this one at some time."""
        self.has_ended = False
        self.stopped_early = False
        self.gave_way = ""
        """If it was stopped so that it can run again without other trials beside it, why."""
        self.files: FileUse | None = None
        self.fault: BaseException | None = None
        self._logged = LoggedPoints(run.folder, run.record)
        self._began = time.time()
        trial.status, trial.reason = "Running", ""
        trial.run = run.record.id
        trial.metrics, trial.metric_flags = {}, {}
        trial.started = datetime.now(UTC).isoformat()
        run.record.trial = trial.name
        self._thread = threading.Thread(target=self._execute, args=[on_end], name=trial.name, daemon=True)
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

    def note_files(self) -> None:
        """Work out `files`, once the trial has ended."""
        self.files = self.files or self.hooks.file_use(self._was_cut_short())

    def _was_cut_short(self) -> bool:
        record = self.run.record
        failures = (step.error for step in record.all_steps if step.error)
        return record.status == "cancelled" or any(each.kind != "exception" for each in failures)

    def conflict(self) -> str | None:
        """Why the ended trial may have read the data of a peer that has ended too, if it may."""
        assert self.files
        theirs = (peer.files for peer in self.peers if peer.files)
        return self.files.conflict_with(
            [each for each in theirs if not (each.is_claimed and self.files.is_claimed)]
        )

    def lasting_change(self, folder: Path) -> str:
        """What the trial has done so far that a second run would add to. `folder` is the notebook's."""
        changes = lasting_changes(self.hooks.keeper.claims, self._began) if self.hooks.keeper else ()
        return next((as_deed(change, folder) for change in changes), "")

    def may_have_written(self, path: str) -> bool:
        """Whether the ended trial may have written the file. One that was cut short may have."""
        if self.files is None or self.run.record.error or self._was_cut_short():
            return True
        return path in self.files.written or bool(self.files.unwatched)

    def release_results(self) -> None:
        """Cache the trial's withheld results. Its peers must have ended too."""
        self.hooks.release_results(lambda path: any(peer.may_have_written(path) for peer in self.peers))

    def curve(self, objective: Objective) -> list[float | None]:
        """The values that the trial has logged for the objective so far."""
        return values_of(as_declared(self._logged.points(), objective), objective.metric)

    def conclude(self, objective: Objective) -> list[Point]:
        """Set the trial's status and metrics. Returns its points, with the pipeline's own metrics last."""
        record, trial, logged = self.run.record, self.trial, self._logged.points()
        ended = max([self._began + record.seconds, *(point.time for point in logged)])
        finals = [
            Point(name, _number(value), ended, record.metric_flags.get(name, ""))
            for name, value in record.metrics.items()
        ]
        points = as_declared([*logged, *finals], objective)
        observed = values_of(points, objective.metric)
        label = record.metric_labels.get(objective.metric, objective.metric)
        trial.seconds, trial.metric_flags = record.seconds, flags_of(points)
        if record.status == "cancelled":
            trial.status = "EarlyStopped" if self.stopped_early else "Killed"
            trial.reason = "It was behind the median of the earlier trials." if self.stopped_early else ""
        elif record.status != "succeeded":
            trial.status, trial.reason = "Failed", _cause(record)
        elif not observed:
            trial.status, trial.reason = "MetricsUnavailable", f"It gave no value for '{label}'."
        else:
            trial.status, trial.reason = "Succeeded", ""
        # An earlier, good value must not make a winner of a model that went on to diverge.
        if observed and observed[-1] is None and trial.status in ("Succeeded", "EarlyStopped"):
            trial.status, trial.reason = "Failed", f"'{label}' ended as no finite number."
        trial.metrics = metrics_of(points, objective) if trial.status in ("Succeeded", "EarlyStopped") else {}
        return points


def _number(value: float | None) -> float | None:
    return int(value) if isinstance(value, bool) else value


def _cause(record: RunRecord) -> str:
    for step in record.all_steps:
        if step.error:
            return f"{step.name}: {step.error.message}"
    return record.error.message if record.error else "Its run failed."
