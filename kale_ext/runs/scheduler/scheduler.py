"""Runs a plan on an executor: in notebook order, and side by side as far as that is safe."""

from queue import SimpleQueue

from kale_ext.executors.base import Executor, ExecutorContext, has_machines
from kale_ext.runs.hooks import NO_HOOKS, SchedulerHooks, WakeupQueue
from kale_ext.runs.preflight import RunPreflight
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.request import RunRequest
from kale_ext.runs.scheduler.dispatcher import Dispatcher
from kale_ext.runs.scheduler.log_limiter import LogLimiter
from kale_ext.runs.scheduler.loop_spreader import LoopSpreader
from kale_ext.runs.scheduler.process_pool import ProcessPool
from kale_ext.runs.selection import LEFT_OUT


class Scheduler:
    """The runner of every engine that has an executor. It closes the executor when it is done."""

    def __init__(self, request: RunRequest, executor: Executor, hooks: SchedulerHooks = NO_HOOKS) -> None:
        """Raises UsageError for a request that can never be met."""
        self._request = request
        self._executor = executor
        self._hooks = hooks
        self._wakeups: WakeupQueue = SimpleQueue()
        self._cancelled = self._is_checked = False
        try:
            # A wait for a machine belongs to the run, where the user sees it and can cancel it.
            if has_machines(executor):
                self._check()
        except BaseException:
            executor.close()
            raise

    def _check(self) -> None:
        with self._hooks.lock():
            self._preflight = RunPreflight(self._request, self._executor, self._hooks)
        self._spreader = LoopSpreader(self._executor, self._preflight.resources, self._wake)
        self._is_checked = True

    def cancel(self) -> None:
        self._cancelled = True
        self._wake()

    def _wake(self) -> None:
        self._wakeups.put(None)

    def run(self, recorder: Recorder) -> None:
        context = ExecutorContext(recorder.folder, self._wakeups.put, self._wakeups.put)
        processes = ProcessPool(self._executor, context)
        try:
            if not self._is_checked:
                if not self._executor.wait_for_machines(recorder.notice, lambda: self._cancelled):
                    return
                self._check()
            with LogLimiter(self._request.secrets) as logs, self._hooks.lock():
                dispatcher = Dispatcher(
                    self._request, self._preflight, processes, logs, recorder, self._hooks, self._wake
                )
                self._begin(recorder)
                self._loop(dispatcher, processes, recorder)
                if packages := self._preflight.cache.installed_packages():
                    recorder.store.save_packages(recorder.record.id, packages)
            processes.close_idle(in_a_hurry=self._cancelled)
        finally:
            self._executor.close()
            if self._is_checked:
                self._spreader.close()
        if not self._cancelled:
            for name in self._request.options["keep"]:
                if name not in dispatcher.committed_state.names:
                    recorder.notice(f"There was no variable '{name}' to keep.")

    def _begin(self, recorder: Recorder) -> None:
        """Record what is known before the first part starts."""
        preflight = self._preflight
        self._hooks.on_run_start(recorder.record.id, self._wakeups)
        if recorder.record.queued_seconds:  # The run that this one waited for has added cache entries.
            for part in preflight.selection.plan.parts:
                preflight.cache.entries.refresh(part.id)
        for text in preflight.resources.warnings:
            recorder.notice(text)
        if self._hooks.wants_estimate:
            recorder.record.estimate = preflight.preview().estimate
        recorder.leave_out(preflight.selection.left_out, LEFT_OUT)

    def _loop(self, dispatcher: Dispatcher, processes: ProcessPool, recorder: Recorder) -> None:
        """Start all that can start and wait, until nothing is left to wait for or the run is cancelled."""
        while not self._cancelled:
            self._spreader.update(dispatcher.task_in_turn)  # First, as it may free resources
            if self._preflight.is_cluster:
                self._preflight.resources.grow(self._executor.capacity())
            progress = dispatcher.dispatch()
            if progress == "done" or self._cancelled:
                return
            if progress == "waiting":
                self._spreader.start_prefetchers(dispatcher.task_in_turn)
                if not processes.is_working:
                    self._hooks.on_blocked()
                wakeup = self._hooks.wait(self._wakeups)
                if isinstance(wakeup, str):
                    recorder.notice(wakeup)
                elif wakeup is not None:
                    dispatcher.collect(wakeup)
