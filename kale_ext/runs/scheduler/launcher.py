"""Gives a part its resources and its process, and sends it there."""

import logging
import os
import time
from dataclasses import replace
from enum import Enum, auto

from kale_ext.executors.base import Process
from kale_ext.model.errors import UsageError
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part
from kale_ext.model.resources import Allocation
from kale_ext.model.run import Failure
from kale_ext.model.task import Place, Task
from kale_ext.runs.hooks import SchedulerHooks
from kale_ext.runs.preflight import RunPreflight
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.request import RunRequest
from kale_ext.runs.scheduler.cache_lookup import CacheLookup
from kale_ext.runs.scheduler.log_limiter import LogLimiter
from kale_ext.runs.scheduler.loop_spreader import may_spread
from kale_ext.runs.scheduler.placement import Placement
from kale_ext.runs.scheduler.process_pool import ProcessPool, SentTask
from kale_ext.runs.scheduler.ready_queue import ReadyQueue
from kale_ext.runs.scheduler.replan import Replanner
from kale_ext.runs.scheduler.rerun import Rerunner
from kale_ext.runs.scheduler.saving_rules import SavingPolicy

_LOG = logging.getLogger(__name__)


class Outcome(Enum):
    """What came of an attempt to start parts."""

    UNCHANGED = auto()
    """They have started, or wait for something in this run."""
    BLOCKED = auto()
    """One waits for another run, which may free resources or make its result."""
    CHANGED = auto()
    """A result has come or gone, so which parts are ready must be worked out again."""


class Launcher:
    """Starts the parts that the dispatcher has chosen and that the cache does not have."""

    def __init__(
        self,
        request: RunRequest,
        preflight: RunPreflight,
        queue: ReadyQueue,
        processes: ProcessPool,
        placement: Placement,
        replanner: Replanner,
        rerunner: Rerunner,
        cache_lookup: CacheLookup,
        logs: LogLimiter,
        recorder: Recorder,
        hooks: SchedulerHooks,
    ) -> None:
        self._request = request
        self._selection = preflight.selection
        self._resources = preflight.resources
        self._cache = preflight.cache
        self._entries = preflight.cache.entries
        self._queue = queue
        self._processes = processes
        self._placement = placement
        self._replanner = replanner
        self._rerunner = rerunner
        self._cache_lookup = cache_lookup
        self._logs = logs
        self._recorder = recorder
        self._hooks = hooks
        self._secret_variables = request.plan.secret_variables()
        self._saving = SavingPolicy(request, preflight, queue, placement, hooks.is_shared)

    def is_independent(self, part: Part) -> bool:
        """Whether the part is tagged `effects:independent`."""
        return bool(self._request.plan.options_of(part).independent_effects)

    def out_of_resources(self) -> Outcome:
        """The outcome for a part that cannot have its resources now."""
        return Outcome.BLOCKED if self._hooks.is_shared else Outcome.UNCHANGED

    def start(self, part: Part, state: NamespaceState) -> Outcome:
        """Start the part in the process that has what it needs, if it needs any particular one."""
        owners = self._placement.owners_for(part, state)
        is_in_turn = part.id == self._queue.turn()
        if owners and not is_in_turn:
            return Outcome.UNCHANGED  # What it does there cannot be undone, so its inputs must be certain.
        for name, segment in state.large_segments(state.input_names(part)).items():
            if not self._processes.process_of(segment.part):
                self._rerunner.remake(part.id, name, segment.part)
                return Outcome.CHANGED
        for name, segment in state.unpicklable_segments(state.input_names(part)).items():
            self._replanner.join(part.id, segment.part, name, segment.unpicklable_reason or "")
        if not owners and (previous := self._queue.previous_in_job(part.id)):
            owners = {previous}
        processes = {self._processes.process_of(owner) for owner in owners}
        if len(processes) > 1 or None in processes:
            if not is_in_turn:
                return Outcome.UNCHANGED
            self._replanner.gather(part.id, owners)
            return Outcome.CHANGED
        process = processes.pop() if processes else None
        if process in self._processes.busy:
            return Outcome.UNCHANGED
        # A part that is withdrawn takes its process along, and with it what the job's earlier parts left.
        if process and not is_in_turn:
            return Outcome.UNCHANGED
        return self._allocate_and_send(part, state, process)

    def _allocate_and_send(self, part: Part, state: NamespaceState, process: Process | None) -> Outcome:
        job = self._queue.job[part.id]
        is_in_turn = part.id == self._queue.turn()
        attempt_number = 1 + sum(self._rerunner.failures[member] for member in job)
        try:
            wanted = self._resources.allocation_for(part.id, job, state.size_of(part.reads), attempt_number)
        except UsageError as error:
            if is_in_turn:
                self._rerunner.fail(part.id, Failure("engine", str(error), code="resources-refused"))
            self._queue.wait_for_turn.add(part.id)
            return Outcome.CHANGED
        place = self._place(part, wanted, process)
        if place == "main":
            process = process or self._processes.main
        started_with = self._processes.allocations[process] if process else None
        allocation = self._resources.acquire(part.id, wanted, started_with, self._hooks)
        if allocation is None:
            return self.out_of_resources()
        if is_in_turn:
            hold = process is None and place == "apart" and self._placement.has_other_owner(part, process)
        else:
            hold = not self.is_independent(part)
        _LOG.debug("%s starts (%s), with %s", part.id, place, allocation.amounts)
        self._recorder.allocated(part.id, allocation.amounts)
        process = process or self._processes.start(allocation)
        attempt = self._recorder.new_attempt(part)
        self._send(SentTask(part, state, attempt, process, place, hold, time.time()), allocation)
        if is_in_turn:
            self._recorder.mark_in_turn(part.id)
        return Outcome.UNCHANGED

    def _place(self, part: Part, wanted: Allocation, process: Process | None) -> Place:
        if process:
            return "main" if process is self._processes.main else "apart"
        if not self._placement.belongs_on_main_line(wanted):
            return "apart"
        first = self._queue.validator.next
        if first and part.id == first.id:
            return "apart" if self._placement.must_avoid_main_line(part) else "main"
        return "apart" if part.id == self._queue.turn() or self.is_independent(part) else "ahead"

    def _send(self, sent: SentTask, allocation: Allocation) -> None:
        part, state, first = sent.part, sent.state, self._queue.validator.next
        self._processes.assign(sent)
        self._logs.watch(sent.attempt)
        self._queue.start(part)
        self._cache_lookup.on_start(part, state)
        self._hooks.on_part_start(part, state)
        sent.submodules = tuple(self._queue.validator.submodules_named_by(part))
        part = replace(part, imported_above=(*part.imported_above, *sent.submodules))
        # A prefetcher would count against a part's limits, and the other runs of a sweep keep the cores busy.
        may_prefetch = sent.place == "main" and not self._hooks.is_shared
        spare_cores = self._resources.spare_cores() if may_prefetch else 0
        topic = os.urandom(12).hex() if self._may_spread_on_cluster(sent, allocation) else ""
        part = replace(part, measured=self._cache.measured(part))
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
            priority=-part.position,  # A later part may have to wait for it, and never the other way round.
            hold=sent.hold,
            claims=self._hooks.claims_for(part),
            first_unfinished=first.position if first else 0,
            statement_cache=self._cache.statement_options(part, self._recorder.record.id, spare_cores, topic),
            sampled=self._request.options["sample"],
            cached_stopwatches=self._cache_lookup.cached_stopwatches(part, state),
            digest_key=self._request.secrets.key,
            secret_variables=self._secret_variables,
            moved_code=self._cache_lookup.moved_code,
            saved_as=self._entries.saved_as(part.id),
            saving=self._saving.rules_for(part, state, sent.place),
        )
        sent.spreadable = (task, allocation) if topic and task.statement_cache else None
        sent.process.send(task)
        self._recorder.started(part.id, sent.attempt)

    def _may_spread_on_cluster(self, sent: SentTask, allocation: Allocation) -> bool:
        """Whether a part's loops may get prefetchers on other workers. They lack what a used process has."""
        if self._request.options["engine"] == "local" or self._hooks.is_shared:
            return False
        return may_spread(sent.part, allocation) and self._processes.parts_in(sent.process) == [sent.part.id]
