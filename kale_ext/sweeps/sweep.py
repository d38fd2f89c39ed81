"""Runs a sweep: asks for points, starts a trial for each, and takes in their results."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from kale_ext.model.plan import title_of
from kale_ext.model.sweep import Point, SweepRecord, Trial
from kale_ext.runs.history import store_budget
from kale_ext.runs.run import Run
from kale_ext.store.moved_folder import MOVED_REASON, FolderWatch, watching_folder
from kale_ext.store.project import LOCK_FILE, ProjectStore
from kale_ext.store.run_lock import RunLock
from kale_ext.store.sweeps import Sweeps
from kale_ext.store.upkeep import start_upkeep
from kale_ext.sweeps.file_conflicts import FileUse, reason_for
from kale_ext.sweeps.metrics import lags, values_of
from kale_ext.sweeps.search.suggestions import UNFINISHED, Suggestions
from kale_ext.sweeps.shared_execution import SharedExecution
from kale_ext.sweeps.stopping import final_status, stop_reason
from kale_ext.sweeps.tables import MEASURED, best_of
from kale_ext.sweeps.trial import RunningTrial
from kale_ext.sweeps.trial_claims import addresses_in
from kale_ext.sweeps.trial_hooks import TrialHooks
from kale_ext.util.file_lock import holding

_POLL_SECONDS = 0.05
_FILES_UNCERTAIN = "Another trial may have changed its files."
_DEADLOCK = "It and another trial waited for each other"
_TIMED_WAIT = "It waited for another trial while its stopwatch ran"
_ONE_AT_A_TIME = {
    _DEADLOCK: "Trials run one at a time, as each came to need a file or a resource that another was using.",
    _TIMED_WAIT: "Trials run one at a time, as a stopwatch would count one trial's wait for another.",
}
"""The sweep's notice for each reason for which a trial gives way."""
_MAX_TIMED_WAIT_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class TrialFactory:
    """Makes the run of a trial from its parameters."""

    notebook: Path
    shared: SharedExecution
    typed: Callable[[dict[str, Any]], dict[str, Any]]
    """Gives a point's values the types of the notebook's parameters."""
    prepare: Callable[[dict[str, Any]], tuple[Run, TrialHooks]]
    """Gives a run that has not started, for values of the swept parameters."""


class Sweep:
    """A sweep that has been checked. `execute` starts it, and `cancel` stops it."""

    def __init__(
        self, record: SweepRecord, factory: TrialFactory, one_at_a_time: str | None, starts_alone: bool
    ) -> None:
        """`record` may have an interrupted sweep's trials. `one_at_a_time` is a file that demands that.

        With `starts_alone`, trials run one at a time until their traces show that they keep out of each
        other's files and services. A trial that has had outside effects cannot run again.
        """
        self.record = record
        self._spec = record.spec
        self._factory = factory
        self._store = Sweeps(factory.notebook, record.notebook_key)
        self._folder = FolderWatch(factory.notebook.parent)
        self._inputs = self._store.inputs(record.id)
        self._suggestions = Suggestions(record.spec, record.trials)
        self._parallel = record.spec.parallel
        self._first_trials: list[FileUse] | None = [] if starts_alone else None
        """What the trials so far did to files, while it is undecided whether they can run side by side."""
        self._cancelled = False
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._running: list[RunningTrial] = []
        self._uncached: list[RunningTrial] = []
        """Ended trials whose results are not cached yet, as a running trial may overwrite their files."""
        self._waiting = [n for n, trial in enumerate(record.trials) if trial.status in UNFINISHED]
        """The numbers of the trials that must run again."""
        self._curves: list[list[float]] = []
        """The objective's values over time in each trial that succeeded, for early stopping."""
        self._is_resumed = any(trial.status in MEASURED for trial in record.trials)
        self._on_change: Callable[[SweepRecord], None] = lambda record: None
        if one_at_a_time:
            self._go_one_at_a_time(reason_for(one_at_a_time))

    def cancel(self) -> None:
        """Make `execute` return soon. Safe in any thread, and in a signal handler."""
        self._cancelled = True
        self._wake.put(None)

    def discard(self) -> None:
        """Close the executor of a sweep that will not be executed."""
        self._factory.shared.executor.close()

    def execute(self, on_change: Callable[[SweepRecord], None] | None = None) -> SweepRecord:
        """Run to the end, and return the record. `on_change` is called whenever the record is saved."""
        record = self.record
        self._on_change = on_change or self._on_change
        self._began = time.monotonic() - record.seconds
        run_lock = RunLock(self._factory.notebook, record.notebook_key)
        budget, began = store_budget(), time.time()
        with holding(self._store.folder(record.id) / LOCK_FILE), ExitStack() as held:
            self._folder = held.enter_context(watching_folder(self._factory.notebook.parent))
            held.callback(self._folder.remove_stray_files)
            held.enter_context(run_lock.mark_unfinished("sweep", record.id))
            record.status, record.reason = "running", ""
            try:
                self._publish()
                held.enter_context(run_lock.hold(self._tell_of_waiting, lambda: self._cancelled))
                self._restore_earlier_trials()
                executor = self._factory.shared.executor
                if executor.wait_for_machines(self._tell_of_waiting, lambda: self._cancelled):
                    self._loop()
            except BaseException as error:
                self._cancelled = isinstance(error, KeyboardInterrupt)
                record.reason = "" if self._cancelled else f"It could not go on: {error}"
                raise
            finally:
                self._finish()
        start_upkeep(ProjectStore(self._factory.notebook).folder, budget, spare_since=began)
        return record

    def _tell_of_waiting(self, text: str) -> None:
        self._notice(text)
        self._publish()

    def _restore_earlier_trials(self) -> None:
        shared = self._factory.shared
        shared.runs.update(trial.run for trial in self.record.trials if trial.run)
        shared.board.close_all()
        for run in shared.runs:
            shared.changed_servers |= addresses_in(shared.board.ended(run))
        self._suggestions.catch_up()
        for number, trial in enumerate(self.record.trials):
            if trial.status == "Succeeded" and self._spec.stopping:
                self._note_curve(self._store.points(self.record.id, number))

    def _loop(self) -> None:
        while not self._cancelled and not self._folder.new_place():
            self._collect()
            while self._may_start_another() and (number := self._next()) is not None:
                self._start(number)
            if not self._running:
                return
            with suppress(Empty):
                self._wake.get(timeout=_POLL_SECONDS if self._spec.stopping else 1.0)
            self._stop_laggards()
            self._stop_mistimed()
            self._break_deadlock()

    def _may_start_another(self) -> bool:
        # A trial counts until `_collect` has seen it end: its result may be the one that stops the sweep.
        active = sum(each.files is None for each in self._running)
        limit = self._parallel if self._first_trials is None else 1
        return active < limit and not stop_reason(self.record)

    def _next(self) -> int | None:
        """The number of the next trial to run, which is added to the record if it is new."""
        trials = self.record.trials
        if self._waiting:
            return self._waiting.pop(0)
        if (proposed := self._suggestions.next()) is None:
            return None
        values = self._factory.typed(proposed)
        trials.append(Trial(f"trial-{len(trials) + 1:0{len(str(self._spec.max_trials))}}", "Created", values))
        return len(trials) - 1

    def _start(self, number: int) -> None:
        trial = self.record.trials[number]
        values = self._suggestions.values_of(trial)
        run, hooks = self._factory.prepare(self._factory.typed(values))
        started = RunningTrial(number, trial, run, hooks, lambda: self._wake.put(None))
        for other in (other for other in self._running if not other.has_ended):
            other.peers.append(started)
            started.peers.append(other)
        self._running.append(started)
        self._publish()

    def _stop_laggards(self) -> None:
        rule, objective = self._spec.stopping, self._spec.objective
        for each in (each for each in self._running if not each.has_ended and not each.stopped_early):
            if rule and lags(each.curve(objective), self._curves, rule, objective):
                each.stopped_early = True
                each.run.cancel()

    def _stop_mistimed(self) -> None:
        """Stop the trials that would measure their wait for another trial, and not their own work."""
        for each in (each for each in self._running if not each.gave_way and not each.stopped_early):
            if not each.has_ended and each.hooks.seconds_waited_while_timed() > _MAX_TIMED_WAIT_SECONDS:
                each.gave_way = _TIMED_WAIT
                each.run.cancel()

    def _break_deadlock(self) -> None:
        """If all trials wait for each other, stop the latest, preferably one that can run again."""
        shared, folder = self._factory.shared, self._factory.notebook.parent
        live = [each for each in reversed(self._running) if not each.has_ended]
        if not shared.is_deadlocked() or any(each.gave_way or each.stopped_early for each in live):
            return
        with shared.lock:
            waiting = [each for each in live if each.hooks.keeper and each.hooks.keeper.claims.awaited]
            if not waiting or not shared.is_deadlocked():
                return
            victim = min(waiting, key=lambda each: bool(each.lasting_change(folder)))
        victim.gave_way = _DEADLOCK
        victim.run.cancel()

    def _collect(self) -> None:
        """Conclude the trials that have ended, except those that may have read another's file."""
        ended = [each for each in self._running if each.has_ended]
        for each in ended:
            if each.fault:
                raise each.fault
            each.note_files()
        for each in ended:
            files = each.files
            assert files
            if files.may_conflict and not files.is_claimed and not all(peer.files for peer in each.peers):
                continue  # Only when its peers have ended is it known what they wrote.
            self._running.remove(each)
            if each.gave_way and each.run.record.status == "cancelled":
                self._go_one_at_a_time(_ONE_AT_A_TIME[each.gave_way])
                self._run_again(each, each.gave_way, each.lasting_change(self._factory.notebook.parent))
            elif reason := each.conflict():
                self._go_one_at_a_time(
                    f"{reason} Those that overlapped run again, unless that repeats an effect."
                )
                self._run_again(each, "Another trial may have changed its data", files.lasting_effect)
            else:
                self._conclude(each)
                self._learn_from_first_trials(each.trial, files)
            each.trial.reason = each.hooks.mask(each.trial.reason)
            self.record.notices[:] = dict.fromkeys(map(each.hooks.mask, self.record.notices))
            self._publish()
        self._fill_cache()

    def _run_again(self, each: RunningTrial, cause: str, lasting_effect: str) -> None:
        """Queue a trial again that has no usable result, or fail it if that would repeat an effect."""
        if lasting_effect:
            each.trial.status = "Failed"
            each.trial.reason = (
                f"{cause}, and it cannot run again, as it {lasting_effect}. "
                "Set 'parallelTrialCount' to 1, and start a new sweep."
            )
        else:
            each.trial.status = "Created"
            self._waiting = sorted([*self._waiting, each.number])

    def _learn_from_first_trials(self, trial: Trial, files: FileUse) -> None:
        """Decide whether trials can run side by side. Only a second shows whether they use the same names."""
        earlier = self._first_trials
        if earlier is None or trial.status in ("Failed", "EarlyStopped"):  # It did not show all that it does.
            return
        if reason := files.conflict_with(earlier):
            self._go_one_at_a_time(reason)
        self._first_trials = [files] if files.may_conflict and not earlier else None

    def _fill_cache(self) -> None:
        """Cache the withheld results of the trials whose peers have all ended."""
        for each in [each for each in self._uncached if all(peer.files for peer in each.peers)]:
            self._uncached.remove(each)
            each.release_results()

    def _conclude(self, each: RunningTrial) -> None:
        """Put an ended trial's result and notices into the record."""
        record, run, objective = self.record, each.run.record, self._spec.objective
        self._uncached.append(each)
        points = each.conclude(objective)
        self._store.save_points(record.id, each.number, points)
        if (
            each.trial.status in MEASURED
            and (files := self._inputs | each.hooks.data_sources()) != self._inputs
        ):
            self._inputs = files
            self._store.save_inputs(record.id, files)
        if each.trial.status == "Succeeded":
            self._note_curve(points)
        record.best = best_of(record.trials, objective)
        for text in run.notices:
            self._notice(text)
        if each.hooks.keeper and (names := each.hooks.keeper.waited_for):
            self._notice(f"Trials take turns with {names[0]}: one that needs it waits for the other's end.")
        reasons = {step.name: step.reason for step in run.all_steps if step.status == "succeeded"}
        # In a resumed sweep, that means that the earlier trials may have had other data.
        for name in sorted(each.hooks.common_steps(only_repeated=not self._is_resumed) & reasons.keys()):
            reason = each.hooks.reasons.get(name, reasons[name])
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

    def _finish(self) -> None:
        """Cancel the trials that still run, close the executor, and save the sweep's last status."""
        record = self.record
        if place := self._folder.new_place():
            self._store = Sweeps(place / record.notebook, record.notebook_key)
        try:
            for each in self._running:
                each.run.cancel()
            for each in self._running:
                each.wait()
                each.note_files()
            for each in self._running:
                if place:
                    each.trial.status, each.trial.reason = "Killed", MOVED_REASON
                elif each.fault or each.conflict():
                    each.trial.status, each.trial.reason = "Killed", _FILES_UNCERTAIN
                else:
                    self._conclude(each)
            if not place:
                self._fill_cache()
        finally:
            self._factory.shared.executor.close()
        for trial in (trial for trial in record.trials if trial.status in UNFINISHED):
            trial.status = "Killed"
        if self._cancelled or place:
            record.status, record.reason = "cancelled", MOVED_REASON if place else "It was interrupted."
        else:
            record.status, record.reason = final_status(record, self._suggestions.is_exhausted)
        self._publish()

    def _publish(self) -> None:
        self.record.seconds = round(time.monotonic() - self._began, 3)
        self._store.save(self.record)
        self._on_change(self.record)
