"""Runs a sweep: asks for points, starts their trials in one company, and takes in what they come to."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from kale_ext.model.plan import title_of
from kale_ext.model.sweep import Point, SweepRecord, Trial
from kale_ext.store.project import LOCK_FILE
from kale_ext.store.run_lock import RunLock
from kale_ext.store.sweeps import Sweeps
from kale_ext.sweeps.file_conflicts import reason_for
from kale_ext.sweeps.metrics import lags, values_of
from kale_ext.sweeps.search.suggestions import UNFINISHED, Suggestions
from kale_ext.sweeps.shared_execution import SharedExecution, TrialContext
from kale_ext.sweeps.stopping import verdict, why_over
from kale_ext.sweeps.tables import MEASURED, best_of
from kale_ext.sweeps.trial import RunningTrial, TrialRun
from kale_ext.util.file_lock import holding

_POLL_SECONDS = 0.05
_IN_DOUBT = "Another trial may have changed its files."


@dataclass(frozen=True, slots=True)
class Launcher:
    """What a sweep needs of the notebook."""

    notebook: Path
    shared: SharedExecution
    typed: Callable[[dict[str, Any]], dict[str, Any]]
    """Gives a point's values the types of the notebook's parameters."""
    prepare: Callable[[dict[str, Any]], tuple[TrialRun, TrialContext]]
    """Takes the swept parameters."""


class Sweep:
    def __init__(self, record: SweepRecord, launcher: Launcher, one_at_a_time: str | None) -> None:
        """`record` may have an interrupted sweep's trials. `one_at_a_time` is a file that demands that."""
        self.record, self._spec, self._launcher = record, record.spec, launcher
        self._store, self._proposals = Sweeps(launcher.notebook), Suggestions(record.spec, record.trials)
        self._parallel, self._cancelled = record.spec.parallel, False
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._underway: list[RunningTrial] = []
        self._uncached: list[RunningTrial] = []
        """Concluded, but what they wrote may yet prove to have been overwritten."""
        self._waiting = [n for n, trial in enumerate(record.trials) if trial.status in UNFINISHED]
        self._curves: list[list[float]] = []
        self._is_resumed = any(trial.status in MEASURED for trial in record.trials)
        self._on_change: Callable[[SweepRecord], None] = lambda record: None
        if one_at_a_time:
            self._go_one_at_a_time(reason_for(one_at_a_time))

    def cancel(self) -> None:
        """Safe in any thread, and in a signal handler."""
        self._cancelled = True
        self._wake.put(None)

    def discard(self) -> None:
        """For one that will not be executed."""
        self._launcher.shared.executor.close()

    def execute(self, on_change: Callable[[SweepRecord], None] | None = None) -> SweepRecord:
        record, self._on_change = self.record, on_change or self._on_change
        self._began = time.monotonic() - record.seconds
        run_lock = RunLock(self._launcher.notebook)
        with holding(self._store.folder(record.id) / LOCK_FILE), ExitStack() as held:
            held.enter_context(run_lock.listed("sweep", record.id))
            record.status, record.reason = "running", ""
            try:
                self._publish()
                held.enter_context(run_lock.turn(self._tell_of_waiting, lambda: self._cancelled))
                self._take_in_earlier_trials()
                self._work()
            except BaseException as error:
                self._cancelled = isinstance(error, KeyboardInterrupt)
                record.reason = "" if self._cancelled else f"It could not go on: {error}"
                raise
            finally:
                self._wind_up()
        return record

    def _tell_of_waiting(self, text: str) -> None:
        self._notice(text)
        self._publish()

    def _take_in_earlier_trials(self) -> None:
        self._launcher.shared.runs.update(trial.run for trial in self.record.trials if trial.run)
        self._proposals.catch_up()
        for number, trial in enumerate(self.record.trials):
            if trial.status == "Succeeded" and self._spec.stopping:
                self._note_curve(self._store.points(self.record.id, number))

    def _work(self) -> None:
        while not self._cancelled:
            self._collect()
            while (
                not why_over(self.record)
                and sum(not each.has_ended for each in self._underway) < self._parallel
            ):
                if (number := self._next()) is None:
                    break
                self._start(number)
            if not self._underway:
                return
            with suppress(Empty):
                self._wake.get(timeout=_POLL_SECONDS if self._spec.stopping else 1.0)
            self._stop_laggards()

    def _next(self) -> int | None:
        trials = self.record.trials
        if self._waiting:
            return self._waiting.pop(0)
        if (proposed := self._proposals.next()) is None:
            return None
        values = self._launcher.typed(proposed)
        trials.append(Trial(f"trial-{len(trials) + 1:0{len(str(self._spec.max_trials))}}", "Created", values))
        return len(trials) - 1

    def _start(self, number: int) -> None:
        trial = self.record.trials[number]
        values = self._proposals.values_of(trial)
        run, seat = self._launcher.prepare(self._launcher.typed(values))
        started = RunningTrial(number, trial, run, seat, lambda: self._wake.put(None))
        for other in (other for other in self._underway if not other.has_ended):
            other.peers.append(started)
            started.peers.append(other)
        self._underway.append(started)
        self._publish()

    def _stop_laggards(self) -> None:
        rule, objective = self._spec.stopping, self._spec.objective
        for each in (each for each in self._underway if not each.has_ended and not each.stopped_early):
            if rule and lags(each.curve(objective), self._curves, rule, objective):
                each.stopped_early = True
                each.run.cancel()

    def _collect(self) -> None:
        ended = [each for each in self._underway if each.has_ended]
        for each in ended:
            if each.fault:
                raise each.fault
            each.note_files(self._launcher.notebook.parent)
        for each in ended:
            files, theirs = each.files, [peer.files for peer in each.peers]
            assert files
            if files.may_clash and None in theirs:
                continue  # Only when its peers have ended is it known what they wrote.
            self._underway.remove(each)
            if reason := files.clash_with([other for other in theirs if other]):
                self._go_one_at_a_time(f"{reason} Those that overlapped run again.")
                self._waiting = sorted([*self._waiting, each.number])
                each.trial.status = "Created"
            else:
                self._conclude(each)
            self._publish()
        self._fill_cache()

    def _fill_cache(self) -> None:
        for each in [each for each in self._uncached if all(peer.files for peer in each.peers)]:
            self._uncached.remove(each)
            each.release_results()

    def _conclude(self, each: RunningTrial) -> None:
        record, run, objective = self.record, each.run.record, self._spec.objective
        self._uncached.append(each)
        self._store.save_points(record.id, each.number, points := each.conclude(objective))
        if each.trial.status == "Succeeded":
            self._note_curve(points)
        record.best = best_of(record.trials, objective)
        for text in run.notices:
            self._notice(text)
        reasons = {step.name: step.reason for step in (*run.setup, *run.steps) if step.status == "succeeded"}
        # In a resumed sweep, that means that the earlier trials may have had other data.
        for name in sorted(each.seat.steady_steps(only_repeated=not self._is_resumed) & reasons.keys()):
            reason = each.seat.reasons.get(name, reasons[name])
            self._notice(f"No swept parameter reaches {title_of(name)}, yet it ran again: {reason}.")

    def _note_curve(self, points: list[Point]) -> None:
        self._curves.append([v for v in values_of(points, self._spec.objective.metric) if v is not None])

    def _go_one_at_a_time(self, reason: str) -> None:
        if self._parallel > 1:
            self._parallel = 1
            self._notice(reason)

    def _notice(self, text: str) -> None:
        if text not in self.record.notices:
            self.record.notices.append(text)

    def _wind_up(self) -> None:
        record = self.record
        try:
            for each in self._underway:
                each.run.cancel()
            for each in self._underway:
                each.wait()
                each.note_files(self._launcher.notebook.parent)
                if each.fault or (each.files and each.files.may_clash and each.peers):
                    each.trial.status, each.trial.reason = "Killed", _IN_DOUBT
                else:
                    self._conclude(each)
            self._fill_cache()
        finally:
            self._launcher.shared.executor.close()
        for trial in (trial for trial in record.trials if trial.status in UNFINISHED):
            trial.status = "Killed"
        if self._cancelled:
            record.status, record.reason = "cancelled", "It was interrupted."
        else:
            record.status, record.reason = verdict(record, self._proposals.is_exhausted)
        self._publish()

    def _publish(self) -> None:
        self.record.seconds = round(time.monotonic() - self._began, 3)
        self._store.save(self.record)
        self._on_change(self.record)
