"""Starts the parts that are ready, and takes in their results."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from typing import Literal

from kale_ext.executors.base import Process
from kale_ext.model.errors import UsageError
from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part
from kale_ext.model.resources import Allocation
from kale_ext.model.run import Failure
from kale_ext.model.task import Place, Task
from kale_ext.model.traces import Traces
from kale_ext.runs.hooks import SchedulerHooks
from kale_ext.runs.preflight import RunPreflight
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.request import RunRequest
from kale_ext.runs.scheduler.cache_lookup import CacheLookup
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


class _Outcome(Enum):
    """What came of an attempt to start parts."""

    UNCHANGED = auto()
    """They have started, or wait for something in this run."""
    BLOCKED = auto()
    """One waits for another run, which may free resources or make its result."""
    CHANGED = auto()
    """A result has come or gone, so which parts are ready must be worked out again."""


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
        self._request = request
        self._selection = preflight.selection
        self._resources = resources = preflight.resources
        self._processes = processes
        self._logs = logs
        self._recorder = recorder
        self._hooks = hooks
        plan, has_main_line = preflight.selection.plan, request.has_main_line
        validator = ResultValidator(plan, request.parameters, request.notebook.parent, preflight.is_cluster)
        self._queue = queue = ReadyQueue(plan, validator, recorder, resources.priority)
        self._cache_lookup = CacheLookup(plan, preflight.cache, queue, recorder, hooks)
        self._placement = placement = Placement(queue, processes, has_main_line, preflight.last_result)
        self._rerunner = Rerunner(plan, queue, processes, placement, recorder)
        self._replanner = replanner = Replanner(
            queue, processes, placement, self._rerunner, recorder, has_main_line
        )
        self._run_ahead = RunAhead(
            queue,
            processes,
            placement,
            replanner,
            TimedCode(plan),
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

    def dispatch(self) -> Progress:
        """Commit the results that are in, and start all that can start."""
        self._queue.commit_finished(self._check)
        if self._queue.has_failed:
            return self._stop()
        if self._run_ahead.take_turn():
            return "changed"
        outcome = self._start_ready(may_wait=True)
        if outcome is _Outcome.UNCHANGED and not self._processes.is_working:
            outcome = self._start_ready(may_wait=False)
        if outcome is _Outcome.CHANGED:
            return "changed"
        if self._processes.is_working:
            return "waiting"
        if self._run_ahead.make_room():
            return "changed"
        return "waiting" if self._processes.busy or outcome is _Outcome.BLOCKED else "done"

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

    def _start_ready(self, may_wait: bool) -> _Outcome:
        """Try each ready part. `may_wait` lets the cache's decision on a part wait for other parts."""
        overall = _Outcome.UNCHANGED
        for part in self._queue.ready():
            outcome = self._take_from_cache_or_start(part, may_wait)
            if outcome is _Outcome.CHANGED:
                return outcome
            if outcome is _Outcome.BLOCKED:
                overall = outcome
        return overall

    def _take_from_cache_or_start(self, part: Part, may_wait: bool) -> _Outcome:
        if self._cache_lookup.must_run(part):
            if self._resources.is_exhausted():
                return self._out_of_resources()
            if not self._may_start(part):
                return _Outcome.UNCHANGED
        state = self._queue.state_for(part)
        if state is None:
            return _Outcome.UNCHANGED
        if self._hooks.is_duplicate_in_flight(part, state):
            return _Outcome.BLOCKED
        match self._cache_lookup.try_cache(part, state, may_wait):
            case "hit":
                return _Outcome.CHANGED
            case "miss" if self._may_start(part):
                return self._start(part, state)
        return _Outcome.UNCHANGED

    def _may_start(self, part: Part) -> bool:
        if part.id == self._queue.turn():
            return True
        least = self._resources.least_for_part(part.id, self._queue.job[part.id])
        beside_main_line = self._placement.belongs_on_main_line(least)
        return self._run_ahead.may_start(part, beside_main_line, self._is_independent(part))

    def _is_independent(self, part: Part) -> bool:
        return bool(self._request.plan.options_of(part).independent_effects)

    def _out_of_resources(self) -> _Outcome:
        return _Outcome.BLOCKED if self._hooks.is_shared else _Outcome.UNCHANGED

    def _start(self, part: Part, state: NamespaceState) -> _Outcome:
        """Start the part in the process that has what it needs, if it needs any particular one."""
        owners = self._placement.owners_for(part, state)
        is_in_turn = part.id == self._queue.turn()
        if owners and not is_in_turn:
            return _Outcome.UNCHANGED  # What it does there cannot be undone, so its inputs must be certain.
        for name, segment in state.unpicklable_segments(state.input_names(part)).items():
            self._replanner.join(part.id, segment.part, name, segment.unpicklable_reason or "")
        if not owners and (previous := self._queue.previous_in_job(part.id)):
            owners = {previous}
        processes = {self._processes.process_of(owner) for owner in owners}
        if len(processes) > 1 or None in processes:
            if not is_in_turn:
                return _Outcome.UNCHANGED
            self._replanner.gather(part.id, owners)
            return _Outcome.CHANGED
        process = processes.pop() if processes else None
        if process in self._processes.busy:
            return _Outcome.UNCHANGED
        # A part that is withdrawn takes its process along, and with it what the job's earlier parts left.
        if process and not is_in_turn:
            return _Outcome.UNCHANGED
        return self._allocate_and_send(part, state, process)

    def _allocate_and_send(self, part: Part, state: NamespaceState, process: Process | None) -> _Outcome:
        job = self._queue.job[part.id]
        is_in_turn = part.id == self._queue.turn()
        attempt_number = 1 + sum(self._rerunner.failures[member] for member in job)
        try:
            wanted = self._resources.allocation_for(part.id, job, state.size_of(part.reads), attempt_number)
        except UsageError as error:
            if is_in_turn:
                self._rerunner.fail(part.id, Failure("engine", str(error), code="resources-refused"))
            self._queue.wait_for_turn.add(part.id)
            return _Outcome.CHANGED
        place = self._place(part, wanted, process)
        if place == "main":
            process = process or self._processes.main
        started_with = self._processes.allocations[process] if process else None
        allocation = self._resources.acquire(part.id, wanted, started_with, self._hooks)
        if allocation is None:
            return self._out_of_resources()
        if is_in_turn:
            hold = process is None and place == "apart" and self._placement.has_other_owner(part, process)
        else:
            hold = not self._is_independent(part)
        _LOG.debug("%s starts (%s), with %s", part.id, place, allocation.amounts)
        self._recorder.allocated(part.id, allocation.amounts)
        process = process or self._processes.start(allocation)
        attempt = self._recorder.new_attempt(part)
        self._send(SentTask(part, state, attempt, process, place, hold, time.time()), allocation)
        return _Outcome.UNCHANGED

    def _place(self, part: Part, wanted: Allocation, process: Process | None) -> Place:
        if process:
            return "main" if process is self._processes.main else "apart"
        if not self._placement.belongs_on_main_line(wanted):
            return "apart"
        first = self._queue.validator.next
        if first and part.id == first.id:
            return "apart" if self._placement.must_avoid_main_line(part) else "main"
        return "apart" if part.id == self._queue.turn() or self._is_independent(part) else "ahead"

    def _send(self, sent: SentTask, allocation: Allocation) -> None:
        part, state, first = sent.part, sent.state, self._queue.validator.next
        self._processes.assign(sent)
        self._logs.watch(sent.attempt)
        self._queue.start(part)
        self._cache_lookup.on_start(part, state)
        self._hooks.on_part_start(part, state)
        sent.submodules = tuple(self._queue.validator.submodules_named_by(part))
        part = replace(part, imported_above=(*part.imported_above, *sent.submodules))
        task = Task(
            # The main line is to have every variable that Run All would have.
            part=replace(part, saves_all=True) if sent.place == "ahead" else part,
            replayables=self._queue.validator.replayables_above(part),
            parameters=self._request.parameters,
            state=state,
            blobs=(str(self._recorder.store.blobs),),
            folder=str(sent.attempt.folder),
            ordered_random=self._request.plan.ordered_random,
            dead_variables=self._selection.dead_variables(part, state),
            memory_limit=allocation.memory_limit,
            runtime_limit=allocation.runtime_limit,
            traced=True,
            place=sent.place,
            hold=sent.hold,
            first_unfinished=first.position if first else 0,
            sampled=self._request.options["sample"],
        )
        sent.process.send(task)
        self._recorder.started(part.id, sent.attempt)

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
