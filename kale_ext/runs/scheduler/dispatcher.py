"""Starts the parts that are ready, and takes in their results."""

import logging
import time
from collections import Counter
from enum import Enum, auto
from typing import Literal

from kale_ext.executors.base import Process
from kale_ext.model.errors import UsageError
from kale_ext.model.manifest import Manifest, Segment
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part
from kale_ext.model.resources import Allocation
from kale_ext.model.run import Failure
from kale_ext.model.task import Task
from kale_ext.runs.hooks import SchedulerHooks
from kale_ext.runs.preflight import RunPreflight
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.request import RunRequest
from kale_ext.runs.scheduler.cache_lookup import CacheLookup
from kale_ext.runs.scheduler.log_limiter import LogLimiter
from kale_ext.runs.scheduler.process_pool import ProcessPool, RunningTask
from kale_ext.runs.scheduler.ready_queue import ReadyQueue
from kale_ext.runs.scheduler.replan import Replanner
from kale_ext.store.attempt import Attempt

_LOG = logging.getLogger(__name__)
_MAX_LOSSES = 3
"""How often a part is run again after its machine was lost. The part itself may be crashing them."""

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
    ) -> None:
        self._request = request
        self._selection = preflight.selection
        self._resources = preflight.resources
        self._processes = processes
        self._logs = logs
        self._recorder = recorder
        self._hooks = hooks
        plan = preflight.selection.plan
        self._queue = ReadyQueue(plan, request.parameters, recorder, self._resources.priority)
        self._replanner = Replanner(self._queue, recorder)
        self._cache_lookup = CacheLookup(plan, preflight.cache, self._queue, recorder, hooks)
        self._failures: Counter[str] = Counter()
        self._losses: Counter[str] = Counter()

    @property
    def committed_state(self) -> NamespaceState:
        """The namespace as the committed parts have left it."""
        return self._queue.validator.state

    def dispatch(self) -> Progress:
        """Commit the results that are in, and start all that can start."""
        self._queue.commit_finished(self._replanner.check)
        self._processes.discard(self._queue.take_discarded())
        outcome = self._start_ready(may_wait=True)
        if outcome is _Outcome.UNCHANGED and not self._processes.busy:
            # A `prev:` may point down the notebook. Then a part would wait for ever for those above it.
            outcome = self._start_ready(may_wait=False)
        if outcome is _Outcome.CHANGED:
            return "changed"
        return "waiting" if self._processes.busy or outcome is _Outcome.BLOCKED else "done"

    def collect(self, process: Process) -> None:
        """Take in the result of a process that has reported. One that had no task of this run is ignored."""
        task = self._processes.finished_task(process)
        if task is None:
            return
        part = task.part
        self._resources.release(part.id, self._hooks)
        self._logs.finish(task.attempt)
        written = None if process.stopped else task.attempt.manifest()
        manifest = written or self._crash_manifest(task, process)
        _LOG.debug("%s ended after %.3f s: %s", part.id, manifest.seconds, _summary(manifest))
        self._queue.finish(manifest)
        self._hooks.on_part_end(part, manifest, task.state)
        if not manifest.missing_input:  # Otherwise the replanner decides, when the part is committed.
            if not manifest.failure:
                self._cache_lookup.add(part, manifest, task.attempt)
            elif self._retry(part, manifest.failure, process):
                return
            self._recorder.finished(manifest, task.attempt)
        job_goes_on = self._queue.job[part.id][-1] != part.id
        self._processes.release(process, manifest.keep_alive, job_goes_on)

    def _start_ready(self, may_wait: bool) -> _Outcome:
        """Try each ready part, most urgent first. `may_wait` lets a part wait for the parts above it."""
        overall = _Outcome.UNCHANGED
        for part in self._queue.ready():
            outcome = self._take_from_cache_or_start(part, may_wait)
            if outcome is _Outcome.CHANGED:
                return outcome
            if outcome is _Outcome.BLOCKED:
                overall = outcome
        return overall

    def _take_from_cache_or_start(self, part: Part, may_wait: bool) -> _Outcome:
        if self._cache_lookup.must_run(part) and self._resources.is_exhausted():
            return self._out_of_resources()
        state = self._queue.state_for(part)
        if state is None:
            return _Outcome.UNCHANGED
        if self._hooks.is_duplicate_in_flight(part, state):
            return _Outcome.BLOCKED
        match self._cache_lookup.try_cache(part, state, may_wait):
            case "hit":
                return _Outcome.CHANGED
            case "undecided":
                return _Outcome.UNCHANGED
            case "miss":
                return self._start(part, state, may_wait)

    def _out_of_resources(self) -> _Outcome:
        return _Outcome.BLOCKED if self._hooks.is_shared else _Outcome.UNCHANGED

    def _start(self, part: Part, state: NamespaceState, may_wait: bool) -> _Outcome:
        """Start the part in the process that it has to share, or else in a new one."""
        previous = self._queue.previous_in_job(part.id)
        process = self._processes.process_of(previous)
        unpicklable = _unpicklable_inputs(part, state)
        if unpicklable:
            # What a part does to such a value cannot be undone, so it waits until its inputs are certain.
            if may_wait and not self._queue.is_next(part):
                return _Outcome.UNCHANGED
            process = self._join_owners(part, unpicklable)
        if process is None and (unpicklable or previous):
            self._replanner.redo_job(part.id)  # What the parts above it left in their process is gone.
            return _Outcome.CHANGED
        if process in self._processes.busy:
            return _Outcome.UNCHANGED
        return self._allocate_and_send(part, state, process)

    def _join_owners(self, part: Part, unpicklable: dict[str, Segment]) -> Process | None:
        """Put the part in one job with the makers of these values. Returns their process, if just one."""
        owners = {self._processes.process_of(segment.part) for segment in unpicklable.values()}
        for name, segment in unpicklable.items():
            self._replanner.join(part.id, segment.part, name, segment.unpicklable_reason or "")
        return owners.pop() if len(owners) == 1 else None

    def _allocate_and_send(self, part: Part, state: NamespaceState, process: Process | None) -> _Outcome:
        job = self._queue.job[part.id]
        attempt_number = 1 + sum(self._failures[member] for member in job)
        try:
            wanted = self._resources.allocation_for(part.id, job, state.size_of(part.reads), attempt_number)
        except UsageError as error:
            failure = Failure("engine", str(error), code="resources-refused")
            refusal = Manifest(part.id, part.position, failure=failure, crashed=True)
            self._recorder.failed(refusal)
            self._queue.finish(refusal)
            return _Outcome.CHANGED
        started_with = self._processes.allocations[process] if process else None
        allocation = self._resources.acquire(part.id, wanted, started_with, self._hooks)
        if allocation is None:
            return self._out_of_resources()
        where = "its job's process" if process else "a new process"
        _LOG.debug("%s starts in %s, with %s", part.id, where, allocation.amounts)
        self._recorder.allocated(part.id, allocation.amounts)
        self._send(part, state, process or self._processes.start(allocation), allocation)
        return _Outcome.UNCHANGED

    def _send(self, part: Part, state: NamespaceState, process: Process, allocation: Allocation) -> None:
        attempt = self._recorder.new_attempt(part)
        self._processes.assign(process, RunningTask(part, state, attempt, sent=time.time()))
        self._logs.watch(attempt)
        self._queue.start(part)
        self._cache_lookup.on_start(part, state)
        self._hooks.on_part_start(part, state)
        task = Task(
            part=part,
            replayables=self._queue.validator.replayables_above(part),
            parameters=self._request.parameters,
            state=state,
            blobs=(str(self._recorder.store.blobs),),
            folder=str(attempt.folder),
            ordered_random=self._request.plan.ordered_random,
            dead_variables=self._selection.dead_variables(part, state),
            memory_limit=allocation.memory_limit,
            runtime_limit=allocation.runtime_limit,
            traced=True,
            sampled=self._request.options["sample"],
        )
        process.send(task)
        self._recorder.started(part.id, attempt)

    def _crash_manifest(self, task: RunningTask, process: Process) -> Manifest:
        """A manifest for a part whose process ended, or was stopped, before it could write one."""
        engine_log = Attempt(self._recorder.folder).tail("engine", 2000)
        failure = (
            task.attempt.recorded_failure()
            or process.stopped
            or task.attempt.crash_failure(process.status or 0, engine_log)
        )
        part, seconds = task.part, time.time() - task.sent
        return Manifest(part.id, part.position, task.sent, seconds, failure=failure, ran=True, crashed=True)

    def _retry(self, part: Part, failure: Failure, process: Process) -> bool:
        """Queue a failed part again if it has retries left. A lost machine does not use one up."""
        if process.lost:
            used, allowed = self._losses, _MAX_LOSSES
        else:
            used, allowed = self._failures, self._request.plan.options_of(part).retries or 0
        if used[part.id] >= allowed:
            return False
        used[part.id] += 1
        self._replanner.retry(part.id, failure, used[part.id], allowed)
        return True


def _unpicklable_inputs(part: Part, state: NamespaceState) -> dict[str, Segment]:
    """The segments that the part needs and that exist only in a process, by the name that leads there."""
    found: dict[str, Segment] = {}
    for name in state.input_names(part):
        for key in state.reach([name]):
            segment = state.segments.get(key)
            if segment and segment.unpicklable_reason and key not in state.moves:
                found[segment.name if name in found else name] = segment
    return found


def _summary(manifest: Manifest) -> str:
    """How a part ended, for the log."""
    if manifest.missing_input:
        return f"it lacked the input {manifest.missing_input.name!r}"
    return f"failed ({manifest.failure.code})" if manifest.failure else "succeeded"
