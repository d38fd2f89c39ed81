"""Runs a sweep: asks for points, starts their trials in one company, and takes in what they come to."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from kale_ext.engines.company import Company, Seat
from kale_ext.model.encoding import encode
from kale_ext.model.plan import title_of
from kale_ext.model.sweep import Point, SweepRecord, Trial
from kale_ext.store.home import LOCK_FILE
from kale_ext.store.locks import holding
from kale_ext.store.sweeps import Sweeps
from kale_ext.sweeps.observations import lags, values_of
from kale_ext.sweeps.samplers import ADAPTIVE, seed_of
from kale_ext.sweeps.search import search_for
from kale_ext.sweeps.space import Choice
from kale_ext.sweeps.trials import TrialRun, Underway
from kale_ext.sweeps.views import MEASURED, best_of

_POLL_SECONDS = 0.05
_UNFINISHED = ("Created", "Running", "Killed")


@dataclass(frozen=True, slots=True)
class Launcher:
    """What a sweep needs of the notebook."""

    notebook: Path
    company: Company
    typed: Callable[[dict[str, Any]], dict[str, Any]]
    """Gives a point's values the types of the notebook's parameters."""
    prepare: Callable[[dict[str, Any], bool], tuple[TrialRun, Seat]]
    """Takes the swept parameters, and whether cached results that depend on them may be used."""


class Sweep:
    def __init__(self, record: SweepRecord, launcher: Launcher, one_at_a_time: str | None) -> None:
        """`record` may have an interrupted sweep's trials. `one_at_a_time` is a file that demands that."""
        self.record, self._spec, self._launcher = record, record.spec, launcher
        self._store, self._search = Sweeps(launcher.notebook), search_for(record.spec)
        self._parallel, self._cancelled, self._is_exhausted = record.spec.parallel, False, False
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._underway: list[Underway] = []
        self._waiting = [n for n, trial in enumerate(record.trials) if trial.status in _UNFINISHED]
        self._spoiled: set[int] = set()
        self._told: set[int] = set()
        self._asked = 0
        self._curves: list[list[float]] = []
        self._is_resumed = any(trial.status in MEASURED for trial in record.trials)
        # What the search knows at each turn must then not depend on which trial happens to end first.
        self._in_step = record.spec.algorithm in ADAPTIVE and seed_of(record.spec) is not None
        self._on_change: Callable[[SweepRecord], None] = lambda record: None
        if one_at_a_time:
            self._go_one_at_a_time(one_at_a_time)

    def cancel(self) -> None:
        """Safe in any thread, and in a signal handler."""
        self._cancelled = True
        self._wake.put(None)

    def discard(self) -> None:
        """For one that will not be executed."""
        self._launcher.company.backend.close()

    def execute(self, on_change: Callable[[SweepRecord], None] | None = None) -> SweepRecord:
        record, self._on_change = self.record, on_change or self._on_change
        self._began = time.monotonic() - record.seconds
        with holding(self._store.folder(record.id) / LOCK_FILE):
            record.status, record.reason = "running", ""
            try:
                self._publish()
                self._take_in_earlier_trials()
                self._work()
            except BaseException as error:
                self._cancelled = isinstance(error, KeyboardInterrupt)
                record.reason = "" if self._cancelled else f"It could not go on: {error}"
                raise
            finally:
                self._wind_up()
        return record

    def _take_in_earlier_trials(self) -> None:
        self._launcher.company.runs.update(trial.run for trial in self.record.trials if trial.run)
        for number, trial in enumerate(self.record.trials):
            self._ask(self._point_of(trial))
            if trial.status == "Succeeded" and self._spec.stopping:
                self._note_curve(self._store.points(self.record.id, number))

    def _point_of(self, trial: Trial) -> Choice:
        """As the search has it: a number that the notebook takes as text is a number there."""
        return tuple(
            next(value for value in each.values if encode(value) == encode(given))
            if each.values
            else (int if each.kind == "int" else float)(given)
            for each in self._spec.dimensions
            for given in [trial.parameters[each.name]]
        )

    def _work(self) -> None:
        while not self._cancelled:
            self._collect()
            while (
                not self._why_over() and sum(not each.has_ended for each in self._underway) < self._parallel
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
        must_know = trials[: max(len(trials) - self._spec.parallel + 1, 0)] if self._in_step else ()
        if len(trials) >= self._spec.max_trials or any(trial.status in _UNFINISHED for trial in must_know):
            return None
        if (point := self._ask(None)) is None:
            self._is_exhausted = True
            return None
        values = self._launcher.typed(
            {d.name: value for d, value in zip(self._spec.dimensions, point, strict=True)}
        )
        trials.append(Trial(f"trial-{len(trials) + 1:0{len(str(self._spec.max_trials))}}", "Created", values))
        return len(trials) - 1

    def _ask(self, earlier: Choice | None) -> Choice | None:
        objective = self._spec.objective
        known = self._asked - self._spec.parallel + 1 if self._in_step else self._asked
        for number, trial in enumerate(self.record.trials[: max(known, 0)]):
            if number not in self._told and trial.status not in _UNFINISHED:
                self._told.add(number)
                self._search.tell(number, trial.metrics.get(objective.metric))
        point = self._search.ask(earlier)
        self._asked += point is not None
        return point

    def _start(self, number: int) -> None:
        trial = self.record.trials[number]
        values = dict(zip(trial.parameters, self._point_of(trial), strict=True))
        run, seat = self._launcher.prepare(self._launcher.typed(values), number not in self._spoiled)
        started = Underway(number, trial, run, seat, lambda: self._wake.put(None))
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
            if files.read_back and None in theirs:
                continue  # Only when its peers have ended is it known what they wrote.
            self._underway.remove(each)
            if path := next(filter(None, (files.clash_with(other) for other in theirs if other)), None):
                self._go_one_at_a_time(path, " Those that ran side by side run again.")
                self._spoiled.add(each.number)
                self._waiting = sorted([*self._waiting, each.number])
                each.trial.status = "Created"
            else:
                self._conclude(each)
            self._publish()

    def _conclude(self, each: Underway) -> None:
        record, run, objective = self.record, each.run.record, self._spec.objective
        self._store.save_points(record.id, each.number, points := each.conclude(objective))
        if each.trial.status == "Succeeded":
            self._note_curve(points)
        record.best = best_of(record.trials, objective)
        for text in run.notices:
            self._notice(text)
        reasons = {step.name: step.reason for step in (*run.setup, *run.steps) if step.status == "succeeded"}
        # In a resumed sweep, that means that the earlier trials may have had other data.
        for name in sorted(each.seat.steady_steps(only_repeated=not self._is_resumed) & reasons.keys()):
            self._notice(f"No swept parameter reaches {title_of(name)}, yet it ran again: {reasons[name]}.")

    def _note_curve(self, points: list[Point]) -> None:
        self._curves.append([v for v in values_of(points, self._spec.objective.metric) if v is not None])

    def _go_one_at_a_time(self, path: str, more: str = "") -> None:
        if self._parallel > 1:
            self._parallel = 1
            self._notice(
                f"Trials run one at a time, as each writes and reads {path}.{more} To run them side by side, "
                "pass the data in a variable, or put the parameters in the file's name."
            )

    def _notice(self, text: str) -> None:
        if text not in self.record.notices:
            self.record.notices.append(text)

    def _failures(self) -> int:
        return sum(trial.status in ("Failed", "MetricsUnavailable") for trial in self.record.trials)

    def _why_over(self) -> str:
        """Why no more trials start. Those that are running go on to their end."""
        objective, allowed = self._spec.objective, self._spec.max_failed
        if self._failures() > allowed:
            return f"{self._failures()} of its trials failed, and 'maxFailedTrialCount' allows {allowed}."
        values = (
            trial.metrics.get(objective.metric) for trial in self.record.trials if trial.status in MEASURED
        )
        goal = objective.goal
        if goal is not None and any(v is not None and not objective.is_better(goal, v) for v in values):
            return f"The goal of {goal:g} is reached."
        return ""

    def _wind_up(self) -> None:
        record = self.record
        try:
            for each in self._underway:
                each.run.cancel()
            for each in self._underway:
                each.wait()
                each.note_files(self._launcher.notebook.parent)
                if each.fault or (each.files and each.files.read_back and each.peers):
                    each.trial.status = "Killed"
                else:
                    self._conclude(each)
        finally:
            self._launcher.company.backend.close()
        for trial in (trial for trial in record.trials if trial.status in _UNFINISHED):
            trial.status = "Killed"
        broke_off = bool(record.reason)
        if self._cancelled:
            record.status, record.reason = "cancelled", "It was interrupted."
        else:
            is_sound = record.best and self._failures() <= self._spec.max_failed and not broke_off
            record.status = "succeeded" if is_sound else "failed"
            done = "Every point has been tried." if self._is_exhausted else "All its trials have run."
            record.reason = (
                record.reason or self._why_over() or (done if record.best else "No trial gave a result.")
            )
        self._publish()

    def _publish(self) -> None:
        self.record.seconds = round(time.monotonic() - self._began, 3)
        self._store.save(self.record)
        self._on_change(self.record)
