"""Chooses among the parts that are ready, and takes in their results."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from kale_ext.executors.base import Process
from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part
from kale_ext.model.traces import Traces
from kale_ext.runs.hooks import SchedulerHooks
from kale_ext.runs.preflight import RunPreflight
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.request import RunRequest
from kale_ext.runs.scheduler.cache_lookup import CacheLookup
from kale_ext.runs.scheduler.launcher import Launcher, Outcome
from kale_ext.runs.scheduler.log_limiter import LogLimiter
from kale_ext.runs.scheduler.placement import Placement
from kale_ext.runs.scheduler.process_pool import ProcessPool, SentTask
from kale_ext.runs.scheduler.ready_queue import ReadyQueue
from kale_ext.runs.scheduler.replan import Replanner
from kale_ext.runs.scheduler.rerun import Rerunner
from kale_ext.runs.scheduler.run_ahead import RunAhead
from kale_ext.runs.scheduler.timed_code import TimedCode
from kale_ext.runs.scheduler.validator import ResultValidator
from kale_ext.store.attempt import Attempt

_LOG = logging.getLogger(__name__)

Progress = Literal["changed", "waiting", "done"]
"""What the scheduler is to do next. "changed": dispatch again, as a result has come or gone. "waiting": wait
for a process or for another run. "done": nothing more will happen."""


class Dispatcher:
    """Sends each ready part to the cache or to a process, within the resource budget."""

    def __init__(
        self,
        request: RunRequest,
        preflight: RunPreflight,
        processes: ProcessPool,
        logs: LogLimiter,
        recorder: Recorder,
        hooks: SchedulerHooks,
        wake_scheduler: Callable[[], None],
    ) -> None:
        self._resources = resources = preflight.resources
        self._processes = processes
        self._logs = logs
        self._recorder = recorder
        self._hooks = hooks
        plan, has_main_line = preflight.selection.plan, request.has_main_line
        validator = ResultValidator(
            plan, request.stored_parameters, request.notebook.parent, preflight.is_cluster
        )
        self._queue = queue = ReadyQueue(plan, validator, recorder, resources.priority)
        self._cache_lookup = CacheLookup(
            plan, preflight.cache, preflight.large_values, queue, recorder, hooks
        )
        self._placement = placement = Placement(queue, processes, has_main_line, preflight.last_result)
        rerunner = Rerunner(plan, queue, processes, placement, recorder)
        self._replanner = replanner = Replanner(
            queue, processes, placement, rerunner, recorder, has_main_line
        )
        self._launcher = Launcher(
            request,
            preflight,
            queue,
            processes,
            placement,
            replanner,
            rerunner,
            self._cache_lookup,
            logs,
            recorder,
            hooks,
        )
        self._run_ahead = RunAhead(
            queue,
            processes,
            placement,
            replanner,
            TimedCode(plan, preflight.cache),
            resources,
            logs,
            hooks,
            preflight.last_result,
            wake_scheduler,
        )

    @property
    def committed_state(self) -> NamespaceState:
        """The namespace as the committed parts have left it."""
        return self._queue.validator.state

    @property
    def task_in_turn(self) -> SentTask | None:
        """The task of the part whose turn it is, if that part is running."""
        turn = self._queue.turn()
        return self._processes.tasks[turn] if turn in self._queue.running else None

    def dispatch(self) -> Progress:
        """Commit the results that are in, and start all that can start."""
        self._run_ahead.release_claimants()
        self._queue.commit_finished(self._check)
        if self._queue.has_failed:
            return self._stop()
        if self._run_ahead.take_turn():
            return "changed"
        if (turn := self._queue.turn()) in self._queue.running:
            self._recorder.mark_in_turn(turn)
        outcome = self._start_ready(may_wait=True)
        if outcome is Outcome.UNCHANGED and not self._processes.is_working:
            outcome = self._start_ready(may_wait=False)
        if outcome is Outcome.CHANGED:
            return "changed"
        if self._processes.is_working:
            return "waiting"
        if self._run_ahead.make_room():
            return "changed"
        return "waiting" if self._processes.busy or outcome is Outcome.BLOCKED else "done"

    def collect(self, process: Process) -> None:
        """Take in the news of a process that has reported. One that has no task of this run is ignored."""
        task = self._processes.task_of(process)
        if task is None:
            return
        written = None if process.stopped else task.attempt.manifest()
        if not written and not process.ended.is_set():
            if process.is_held:
                self._run_ahead.on_held(task)
            return
        part = task.part
        self._resources.release(part.id, self._hooks)
        self._logs.finish(task.attempt)
        manifest = written or self._crash_manifest(task)
        _LOG.debug("%s ended after %.3f s: %s", part.id, manifest.seconds, _summary(manifest))
        self._queue.finish(manifest)
        self._hooks.on_part_end(part, manifest, task.state)
        if not manifest.failure and not manifest.missing_input:
            self._cache_lookup.add(part, manifest, task.attempt)
            if self._run_ahead.is_likely_kept(task, manifest):
                self._recorder.finished(manifest, task.attempt)
        if not self._recorder.has_finished(part.id):
            self._recorder.pending(part.id)
        job_goes_on = self._queue.job[part.id][-1] != part.id
        self._processes.release(process, manifest.keep_alive, job_goes_on)

    def _check(self, manifest: Manifest) -> bool:
        """Check the result whose turn it is. Returns whether it was thrown away."""
        if self._run_ahead.rejects(manifest) or self._replanner.check(manifest):
            return True
        task = self._processes.tasks.get(manifest.part)
        if task and manifest.part not in self._queue.cached and not manifest.failure:
            if not self._recorder.has_finished(manifest.part):
                self._recorder.finished(manifest, task.attempt)
            # The main line has nothing that cannot be handed on, or this part would not have been released.
            if task.place == "ahead" and self._placement.left_in_process(task.part, manifest):
                self._processes.main = self._processes.process_of(manifest.part) or self._processes.main
        return False

    def _stop(self) -> Progress:
        """End the run after a failure. A part that may be in the middle of an effect is let finish."""
        for running in [each for each in self._processes.busy.values() if each.hold]:
            self._run_ahead.withdraw(running, "the run has failed")
        if self._processes.busy:
            return "waiting"
        validator = self._queue.validator
        for part, manifest in validator.results.items():
            if part in validator.committed or part in self._queue.confirmed:
                continue
            task = None if part in self._queue.cached else self._processes.tasks.get(part)
            if task and not task.hold:  # What it did has happened, so the record must show it.
                self._recorder.finished(manifest, task.attempt)
            else:
                self._recorder.pass_over(
                    part, is_kept=task is not None and self._cache_lookup.is_reusable(part)
                )
        return "done"

    def _start_ready(self, may_wait: bool) -> Outcome:
        """Try each ready part. `may_wait` lets the cache's decision on a part wait for other parts."""
        overall = Outcome.UNCHANGED
        for part in self._queue.ready():
            outcome = self._take_from_cache_or_start(part, may_wait)
            if outcome is Outcome.CHANGED:
                return outcome
            if outcome is Outcome.BLOCKED:
                overall = outcome
        return overall

    def _take_from_cache_or_start(self, part: Part, may_wait: bool) -> Outcome:
        if self._cache_lookup.must_run(part):
            if self._resources.is_exhausted():
                return self._launcher.out_of_resources()
            if not self._may_start(part):
                return Outcome.UNCHANGED
        state = self._queue.state_for(part)
        if state is None:
            return Outcome.UNCHANGED
        if self._hooks.is_duplicate_in_flight(part, state):
            return Outcome.BLOCKED
        match self._cache_lookup.try_cache(part, state, may_wait):
            case "hit":
                return Outcome.CHANGED
            case "miss" if self._may_start(part):
                return self._launcher.start(part, state)
        return Outcome.UNCHANGED

    def _may_start(self, part: Part) -> bool:
        if part.id == self._queue.turn():
            return True
        least = self._resources.least_for_part(part.id, self._queue.job[part.id])
        beside_main_line = self._placement.belongs_on_main_line(least)
        return self._run_ahead.may_start(part, beside_main_line, self._launcher.is_independent(part))

    def _crash_manifest(self, task: SentTask) -> Manifest:
        """A manifest for a part whose process ended, or was stopped, before it could write one."""
        engine_log = Attempt(self._recorder.folder).tail("engine", 2000)
        failure = (
            task.attempt.recorded_failure()
            or task.process.stopped
            or task.attempt.crash_failure(task.process.status or 0, engine_log)
        )
        manifest = Manifest(task.part.id, task.part.position, task.sent, time.time() - task.sent)
        traces = Traces() if task.hold else Traces(unwatched="what it did before its process ended")
        return replace(manifest, failure=failure, ran=True, crashed=True, traces=traces)


def _summary(manifest: Manifest) -> str:
    """How a part ended, for the log."""
    if manifest.missing_input:
        return f"it lacked the input {manifest.missing_input.name!r}"
    return f"failed ({manifest.failure.code})" if manifest.failure else "succeeded"
