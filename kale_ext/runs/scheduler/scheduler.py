"""Runs a plan on a back end: a process for each job, side by side as far as plan and budget allow."""

import time
from collections import Counter
from queue import SimpleQueue

from kale_ext.executors.base import Executor, ExecutorContext, Process
from kale_ext.model.errors import UsageError
from kale_ext.model.manifest import Manifest, Segment
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part
from kale_ext.model.run import Failure
from kale_ext.model.task import Task
from kale_ext.runs.hooks import NO_HOOKS, SchedulerHooks, WakeupQueue
from kale_ext.runs.preflight import RunPreflight
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.request import RunRequest
from kale_ext.runs.scheduler.cache_lookup import CacheLookup
from kale_ext.runs.scheduler.log_limiter import LogLimiter
from kale_ext.runs.scheduler.process_pool import ProcessPool, RunningTask
from kale_ext.runs.scheduler.ready_queue import ReadyQueue
from kale_ext.runs.scheduler.replan import Replanner
from kale_ext.runs.selection import LEFT_OUT
from kale_ext.store.attempt import Attempt

_MAX_LOSSES = 3
"""A step that takes its machine down every time must not go round the cluster for ever."""


class Scheduler:
    def __init__(self, request: RunRequest, executor: Executor, hooks: SchedulerHooks = NO_HOOKS) -> None:
        """Raises UsageError for a request that can never be met."""
        self._request = request
        self._executor, self._hooks = executor, hooks
        self._news: WakeupQueue = SimpleQueue()
        self._states: dict[str, NamespaceState] = {}
        """What each running part was given."""
        self._held_up = False
        """By another run of its company."""
        self._cancelled = False
        self._failures: Counter[str] = Counter()
        self._losses: Counter[str] = Counter()
        try:
            with hooks.lock():
                self._preflight = RunPreflight(request, executor, hooks)
        except BaseException:
            executor.close()
            raise
        self._resources, self._selection = self._preflight.resources, self._preflight.selection

    def cancel(self) -> None:
        self._cancelled = True
        self._news.put(None)

    def run(self, recorder: Recorder) -> None:
        plan = self._selection.plan
        self._recorder = recorder
        self._queue = ReadyQueue(plan, self._request.parameters, recorder, self._resources.priority)
        self._replanner = Replanner(self._queue, recorder)
        self._cache_lookup = CacheLookup(plan, self._preflight.cache, self._queue, recorder, self._hooks)
        self._processes = ProcessPool(
            self._executor, ExecutorContext(recorder.folder, self._news.put, self._news.put)
        )
        try:
            with LogLimiter() as self._log_limiter, self._hooks.lock():
                self._work()
                if packages := self._preflight.cache.installed():
                    recorder.store.save_packages(recorder.record.id, packages)
            self._processes.let_clean_up(in_a_hurry=self._cancelled)
        finally:
            self._executor.close()
        for name in self._request.keep if not self._cancelled else ():
            if name not in self._queue.validator.state.names:
                recorder.notice(f"There was no variable '{name}' to keep.")

    def _work(self) -> None:
        recorder, hooks = self._recorder, self._hooks
        hooks.on_run_start(recorder.record.id, self._news)
        for part in self._selection.plan.parts if recorder.record.queued_seconds else ():
            self._preflight.cache.entries.look_again(part.id)
        for text in self._resources.warnings:
            recorder.notice(text)
        if not hooks.is_shared:
            recorder.record.estimate = self._preflight.preview().estimate
        recorder.leave_out(self._selection.left_out, LEFT_OUT)
        while not self._cancelled and self._advance():
            if isinstance(news := hooks.wait(self._news), str):
                recorder.notice(news)
            elif news and (work := self._processes.work_done_by(news)):
                self._collect(work, news)

    def _advance(self) -> bool:
        """Start all that can start. Returns whether there is anything to wait for."""
        queue = self._queue
        while not self._cancelled:
            queue.commit(self._replanner.check)
            self._processes.discard(queue.discarded)
            queue.discarded.clear()
            self._held_up = False
            changed = self._dispatch(in_turn=True)
            if not changed and not self._processes.busy and not self._held_up:
                changed = self._dispatch(in_turn=False)  # A `prev:` may point down the notebook.
            if not changed:
                break
        return bool(self._processes.busy) or self._held_up

    def _dispatch(self, in_turn: bool) -> bool:
        """Returns whether a result came or went, so that the schedule must be looked at again."""
        for part in self._queue.ready():
            if self._cache_lookup.must_run(part) and self._resources.is_spent():
                self._held_up = self._hooks.is_shared
                continue
            if (state := self._queue.state_for(part)) is None:
                continue
            if self._hooks.is_duplicate_in_flight(part, state):
                self._held_up = True
                continue
            decision = self._cache_lookup.decide(part, state, may_wait=in_turn)
            if decision == "changed" or (decision == "run" and self._try_to_start(part, state, in_turn)):
                return True
        return False

    def _try_to_start(self, part: Part, state: NamespaceState, in_turn: bool) -> bool:
        """The part may have to wait. Returns as `_dispatch` does."""
        queue, processes = self._queue, self._processes
        process = processes.process_of(queue.before_in_job(part.id))
        if held := _held_for(part, state):
            # What a part does to such a value cannot be undone, so it waits until its view is certain.
            if in_turn and not queue.is_next(part):
                return False
            holders = {processes.process_of(segment.part) for segment in held.values()}
            for name, segment in held.items():
                self._replanner.join(part.id, segment.part, name, segment.unpicklable_reason or "")
            process = holders.pop() if len(holders) == 1 else None
        if process is None and (held or queue.before_in_job(part.id)):
            self._replanner.redo_job(part.id)  # What the parts above it left in their process is gone.
            return True
        if process in processes.busy:
            return False
        job = queue.job[part.id]
        tries = 1 + sum(self._failures[member] for member in job)
        try:
            wanted = self._resources.allocate(part.id, job, state.size_of(part.reads), tries)
        except UsageError as error:
            refusal = Manifest(
                part.id,
                part.position,
                failure=Failure("engine", str(error), code="resources-refused"),
                crashed=True,
            )
            self._recorder.failed(refusal)
            queue.finish(refusal)
            return True
        earlier = processes.allocations[process] if process else None
        if allocation := self._resources.take(part.id, wanted, earlier, self._hooks):
            self._recorder.allocated(part.id, allocation.amounts)
            self._send(
                part,
                state,
                process or processes.start(allocation),
                allocation.memory_limit,
                allocation.runtime_limit,
            )
        else:
            self._held_up = self._hooks.is_shared
        return False

    def _send(
        self, part: Part, state: NamespaceState, process: Process, memory: float | None, runtime: float | None
    ) -> None:
        request, attempt = self._request, self._recorder.new_attempt(part)
        self._processes.assign(process, part, attempt)
        self._log_limiter.watch(attempt)
        self._queue.start(part)
        self._cache_lookup.starting(part, state)
        self._hooks.on_part_start(part, state)
        self._states[part.id] = state
        process.send(
            Task(
                part,
                self._queue.validator.replayables_above(part),
                request.parameters,
                state,
                (str(self._recorder.store.blobs),),
                str(attempt.folder),
                request.plan.ordered_random,
                self._selection.dead_variables(part, state),
                memory,
                runtime,
                traced=True,
                sampled=request.options["sample"],
            )
        )
        self._recorder.started(part.id, attempt)

    def _collect(self, work: RunningTask, process: Process) -> None:
        part = work.part
        self._resources.release(part.id, self._hooks)
        self._log_limiter.finish(work.attempt)
        manifest = (None if process.stopped else work.attempt.manifest()) or self._crash(work, process)
        self._queue.finish(manifest)
        self._hooks.on_part_end(part, manifest, self._states.pop(part.id))
        if not manifest.missing_input:  # Else the repair decides what it comes to.
            if not manifest.failure:
                self._cache_lookup.keep(part, manifest, work.attempt)
            elif self._try_again(part, manifest.failure, process):
                return
            self._recorder.finished(manifest, work.attempt)
        self._processes.rest(process, manifest.keep_alive, self._queue.job[part.id][-1] != part.id)

    def _crash(self, work: RunningTask, process: Process) -> Manifest:
        attempt, said = work.attempt, Attempt(self._recorder.folder).tail("engine", 2000)
        failure = attempt.earlier_failure() or process.stopped or attempt.crash(process.status or 0, said)
        seconds = time.time() - work.sent
        return Manifest(
            work.part.id, work.part.position, work.sent, seconds, failure=failure, ran=True, crashed=True
        )

    def _try_again(self, part: Part, failure: Failure, process: Process) -> bool:
        used = self._losses if process.lost else self._failures
        allowed = _MAX_LOSSES if process.lost else self._request.plan.options_of(part).retries or 0
        if used[part.id] >= allowed:
            return False
        used[part.id] += 1
        self._replanner.retry(part.id, failure, used[part.id], allowed)
        return True


def _held_for(part: Part, state: NamespaceState) -> dict[str, Segment]:
    """The segments that the part needs and that exist only in a process, by the name that leads there."""
    held: dict[str, Segment] = {}
    for name in (*part.reads, *(state.names if part.reads_all else state.process_state_names())):
        for key in state.reach([name]):
            if key not in state.moves and key in state.segments and state.segments[key].unpicklable_reason:
                held[name if name not in held else state.segments[key].name] = state.segments[key]
    return held
