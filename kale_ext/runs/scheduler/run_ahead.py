"""The parts that run before their turn: when one is worth starting, and whether its work is kept.

Such a part is held before its first outside effect. In its turn it goes on if it took what Run All would have
given it. Otherwise it is withdrawn, has done nothing, and starts anew.
"""

import logging
import threading
import time
from collections.abc import Callable

from kale_ext.libraries.known import is_fork_safe
from kale_ext.libraries.slow_calls import may_be_slow
from kale_ext.model.manifest import Manifest
from kale_ext.model.plan import Part
from kale_ext.runs.hooks import SchedulerHooks
from kale_ext.runs.resource_pool import ResourcePool
from kale_ext.runs.scheduler.log_limiter import LogLimiter
from kale_ext.runs.scheduler.placement import Placement
from kale_ext.runs.scheduler.process_pool import ProcessPool, SentTask
from kale_ext.runs.scheduler.ready_queue import ReadyQueue
from kale_ext.runs.scheduler.replan import Replanner
from kale_ext.runs.scheduler.timed_code import TimedCode

_LOG = logging.getLogger(__name__)
SLOW_SECONDS = 0.1
"""Code that takes longer than this is worth another process. Quicker code stays on the main line."""
_WORTH_IMPORTS_SECONDS = 1.0
_POLL_SECONDS = 0.03
_MAX_UNNOTICED_HOLD_SECONDS = 0.05
"""A part that measures time is not released after a longer hold."""
_MAX_HELD = 8
"""No more parts run ahead while this many are held, since each keeps its memory."""


class RunAhead:
    """Starts, releases and withdraws the parts that run before their turn."""

    def __init__(
        self,
        queue: ReadyQueue,
        processes: ProcessPool,
        placement: Placement,
        replanner: Replanner,
        timed_code: TimedCode,
        resources: ResourcePool,
        logs: LogLimiter,
        hooks: SchedulerHooks,
        last_result: Callable[[Part], Manifest | None],
        wake_scheduler: Callable[[], None],
    ) -> None:
        """`last_result` gives a part's manifest from an earlier run, if its code was the same."""
        self._queue = queue
        self._processes = processes
        self._placement = placement
        self._replanner = replanner
        self._timed_code = timed_code
        self._resources = resources
        self._logs = logs
        self._hooks = hooks
        self._last_result = last_result
        self._wake_scheduler = wake_scheduler
        self._wakes_at = 0.0

    def may_start(self, part: Part, beside_main_line: bool, is_independent: bool) -> bool:
        """Whether to start a part before its turn.

        One that belongs on the main line starts only while the run waits for slow code.
        """
        if len(self._processes.held) >= _MAX_HELD:
            return False
        if not beside_main_line:
            return not self._timed_code.continues_measurement(part)
        if self._hooks.is_shared and not is_independent:
            return False  # The other runs keep the cores busy.
        if len(self._queue.job[part.id]) > 1 or not (is_independent or self._may_pay(part)):
            return False
        return self._waits_for_slow_code() and not self._timed_code.continues_measurement(part)

    def _may_pay(self, part: Part) -> bool:
        """Whether running ahead may pay, as far as an earlier run tells of the part and its followers."""
        last = self._last_result(part)
        # Its process would import these anew, which takes seconds that the main line's code may miss.
        starts_slowly = not all(map(is_fork_safe, part.imported_above))
        if last is None:
            return not starts_slowly or any(may_be_slow(span.source) for span in part.code_spans)
        if last.read_every_variable or self._placement.left_in_process(part, last):
            return False
        chain_below = self._resources.priority(part.id) - last.seconds
        return max(last.code_seconds, chain_below) >= (
            _WORTH_IMPORTS_SECONDS if starts_slowly else SLOW_SECONDS
        )

    def _waits_for_slow_code(self) -> bool:
        """Whether the part whose turn it is has run for long. If it yet may, the scheduler is woken later."""
        task = self._task_in_turn()
        if task is None:
            return False
        if _code_seconds(task) >= SLOW_SECONDS:
            return True
        if time.monotonic() >= self._wakes_at:
            self._wakes_at = time.monotonic() + _POLL_SECONDS
            timer = threading.Timer(_POLL_SECONDS, self._wake_scheduler)
            timer.daemon = True
            timer.start()
        return False

    def _task_in_turn(self) -> SentTask | None:
        turn = self._queue.turn()
        return self._processes.tasks[turn] if turn in self._queue.running else None

    def on_held(self, task: SentTask) -> None:
        """Take note of a part that has reached an outside effect. It gives its cores back while it waits."""
        if task.held_at is None:
            _LOG.debug("%s is held before an outside effect", task.part.id)
            task.held_at = time.time()
            self._resources.pause(task.part.id, self._hooks)
            is_timed = not task.hold and self._timed_code.is_timed(
                task.part, *task.attempt.last_cell_and_line()
            )
            self._hooks.on_part_held(task.part, is_timed)
            if task.hold and task.place == "ahead" and _code_seconds(task) < SLOW_SECONDS:
                self.withdraw(task, "it was quick to reach an outside effect")

    def release_claimants(self) -> None:
        """Let the parts go on that were held for a file or a service which another run has let go."""
        for task in (task for task in self._processes.held if not task.hold):
            if self._hooks.may_go_on(task.part) and self._resources.resume(task.part.id, self._hooks):
                task.held_at = None
                self._hooks.on_part_released(task.part)
                task.process.release()

    def take_turn(self) -> bool:
        """Decide on the part whose turn it is, if it began earlier. Returns whether it was withdrawn."""
        task = self._task_in_turn()
        if task is None or not task.hold:
            return False
        if task.held_at is not None:
            return self._release_or_withdraw(task)
        if task.place == "ahead" and _code_seconds(task) < SLOW_SECONDS:
            self.withdraw(task, "the main line has caught up with it")
            return True
        if not task.has_turn and task.part.id not in self._queue.confirmed:
            task.has_turn = True
            # On a wrong input it may take far longer than it should, or never end.
            has_stale_file = self._queue.validator.was_written_since(
                task.attempt.paths_read_ahead(), task.sent
            )
            if has_stale_file or self._replanner.finds_conflict(_values_given_to(task)):
                self.withdraw(task, "its inputs were a wrong guess")
                return True
        return False

    def _release_or_withdraw(self, task: SentTask) -> bool:
        part = task.part.id
        taken = task.attempt.held_manifest()
        if part not in self._queue.confirmed:
            if taken is None:
                self.withdraw(task, "it was held before it had its inputs")
                return True
            taken.started = task.sent  # A cluster's clocks need not agree.
            if self._lacks_submodule(task) or self._replanner.finds_conflict(taken):
                self.withdraw(task, "its inputs were a wrong guess")
                return True
        if taken and task.place == "ahead" and taken.uses_unknown_libraries:
            self.withdraw(task, "an unknown library may need what only the main line has")
            return True
        if taken and self._move_to_rival(task, self._placement.rival_owner(task, taken)):
            return True
        if taken and self._would_notice_hold(task, taken):
            self.withdraw(task, "it measures time, and the wait would count")
            return True
        self._queue.confirmed.add(part)
        if self._resources.resume(part, self._hooks):
            _LOG.debug("%s is released", part)
            task.hold, task.held_at = False, None
            task.process.release()
        return False

    def _lacks_submodule(self, task: SentTask) -> bool:
        """Whether a part may need a submodule that only a step above imports, which it did not wait for."""
        return not set(self._queue.validator.submodules_named_by(task.part)) <= set(task.submodules)

    def _would_notice_hold(self, task: SentTask, taken: Manifest) -> bool:
        if task.held_at is None or time.time() - task.held_at <= _MAX_UNNOTICED_HOLD_SECONDS:
            return False
        return self._timed_code.measures_after(task.part, *task.attempt.last_cell_and_line(), taken.timers)

    def is_likely_kept(self, task: SentTask, manifest: Manifest) -> bool:
        """Whether to tell the user of a part's success now, and not only in its turn."""
        return task.place != "ahead" or not task.hold or not self._why_run_on_main_line(task, manifest)

    def rejects(self, manifest: Manifest) -> bool:
        """Withdraw a finished part whose result the run should not build on. Returns whether it did."""
        part = manifest.part
        task = self._processes.tasks.get(part)
        if task is None or part in self._queue.cached:
            return self._rejects_cached(manifest)
        if not task.hold:
            return False
        if task.place == "ahead" and (reason := self._why_run_on_main_line(task, manifest)):
            self.withdraw(task, reason)
            return True
        if part not in self._queue.confirmed:
            taken = task.attempt.held_manifest() if manifest.crashed else manifest
            # Without any of its code, a part may well have failed for the lack of a part above.
            is_unfinished = not manifest.crashed and not manifest.ran
            lacked_module = manifest.failure and self._lacks_submodule(task)
            if is_unfinished or lacked_module or (taken and self._replanner.finds_conflict(taken)):
                self.withdraw(task, "its inputs were a wrong guess")
                return True
        return self._move_to_rival(task, self._placement.rival_of_result(task, manifest))

    def _rejects_cached(self, manifest: Manifest) -> bool:
        part = manifest.part
        if part not in self._queue.cached:
            return False
        if self._changes_what_an_owner_holds(manifest) or self._leaves_files_too_old(manifest):
            self._queue.redo(part)
            return True
        if part not in self._queue.confirmed and self._replanner.finds_conflict(manifest):
            self._queue.withdraw(part)
            return True
        return False

    def _leaves_files_too_old(self, cached: Manifest) -> bool:
        """Whether a cached part's files are older than those just written above it, and that may show."""
        written = set(cached.traces.output_files if cached.traces else ())
        written.difference_update(self._queue.restored.get(cached.part, ()))
        untouched = self._queue.cached - self._queue.restored.keys()
        if not written or not self._queue.validator.has_written_files(ignored=untouched):
            return False
        below = (
            self._last_result(part) for part in self._queue.parts.values() if part.position > cached.position
        )
        return self._timed_code.reads_file_times or any(
            "stat " in last.traces.input_files.get(path, "")
            for last in below
            if last and last.traces
            for path in written
        )

    def _why_run_on_main_line(self, task: SentTask, manifest: Manifest) -> str:
        if manifest.failure or manifest.missing_input:
            return "it did not succeed"
        if manifest.code_seconds < SLOW_SECONDS and not self._queue.has_begun_follower(manifest.part):
            return "it is quick"
        if manifest.read_every_variable or self._placement.left_in_process(task.part, manifest):
            return "it needs, or leaves, what cannot be handed on"
        if manifest.uses_addresses:
            return "it uses the addresses of objects"
        if self._changes_what_an_owner_holds(manifest):
            return "it changed a value that the main line holds on to"
        return ""

    def _changes_what_an_owner_holds(self, manifest: Manifest) -> bool:
        """Whether a result from elsewhere changed a value to which an unsaveable one points.

        The owner would go on with the value as it was.
        """
        if not manifest.moves and not manifest.updates:
            return False
        state = self._queue.validator.state
        owned = self._placement.owned_values(self._queue.parts[manifest.part], state)
        alive = [name for name, segment in owned.items() if self._processes.process_of(segment.part)]
        return any(state.changes_inside(name, manifest) for name in alive)

    def _move_to_rival(self, task: SentTask, rival: str | None) -> bool:
        """Withdraw a part, to run in the process of `rival`. One that shares its process already stays."""
        if rival is None or len(self._processes.parts_in(task.process)) > 1:
            return False
        self._placement.move(task.part.id, rival)
        self.withdraw(task, "what it leaves may be needed together with what another process has")
        return True

    def make_room(self) -> bool:
        """Withdraw the last held part, to free what it keeps for the part in turn. False if there is none."""
        waiting = [task for task in self._processes.held if task.hold and task.part.id != self._queue.turn()]
        if waiting:
            self.withdraw(max(waiting, key=lambda task: task.part.position), "its resources are needed")
        return bool(waiting)

    def withdraw(self, task: SentTask, reason: str) -> None:
        """End a part that has had no outside effect, with its process, and queue it for its turn."""
        part = task.part
        _LOG.debug("%s is withdrawn: %s", part.id, reason)
        if part.id in self._queue.running:
            self._resources.release(part.id, self._hooks)
            self._logs.finish(task.attempt)
            self._hooks.on_part_withdrawn(part)
        later = self._processes.busy.get(task.process)
        if later is not None and later is not task:  # The next part of its job
            self.withdraw(later, reason)
        self._processes.drop(task.process)
        del self._processes.tasks[part.id]
        self._queue.withdraw(part.id)


def _values_given_to(task: SentTask) -> Manifest:
    """A manifest of what a running part has certainly taken."""
    state, taken = task.state, Manifest(task.part.id, task.part.position)
    taken.read_names = {name: state.names.get(name) for name in state.input_names(task.part)}
    taken.read_segments = {key: state.stamp(key) for key in state.reach(taken.read_names)}
    return taken


def _code_seconds(task: SentTask) -> float:
    """For how long a running part's own code has run, less the time for which it has been held."""
    began = task.attempt.code_began()
    return 0.0 if began is None else (task.held_at or time.time()) - began
