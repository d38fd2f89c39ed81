"""Runs a plan on a back end: a process for each job, side by side as far as plan and budget allow."""

import time
from collections import Counter
from dataclasses import dataclass
from queue import SimpleQueue

from kale_ext.engines.backend import Backend, Process, Site
from kale_ext.engines.budget import Budget
from kale_ext.engines.contract import Request
from kale_ext.engines.recorder import Recorder
from kale_ext.engines.repair import Repair
from kale_ext.engines.schedule import Schedule
from kale_ext.model.allotment import Allotment
from kale_ext.model.errors import UsageError
from kale_ext.model.handover import Manifest, Segment
from kale_ext.model.plan import Part
from kale_ext.model.run import Failure
from kale_ext.model.task import Task
from kale_ext.model.view import View
from kale_ext.store.attempt import Attempt

_CLEAN_UP_SECONDS = 10.0
_MOST_LOSSES = 3
"""A step that takes its machine down every time must not go round the cluster for ever."""


@dataclass(frozen=True, slots=True)
class _Work:
    part: Part
    attempt: Attempt
    sent: float


class Driver:
    def __init__(self, request: Request, backend: Backend) -> None:
        self._request = request
        self._backend = backend
        self._news: SimpleQueue[Process | str | None] = SimpleQueue()
        self._cancelled = False
        self._busy: dict[Process, _Work] = {}
        self._ran_in: dict[str, Process] = {}
        self._reusable: set[Process] = set()
        self._lingering: set[Process] = set()
        self._started: dict[Process, Allotment] = {}
        self._failures: Counter[str] = Counter()
        self._losses: Counter[str] = Counter()
        try:
            self._budget = Budget(request.plan, request.resources, backend.capacity(), request.workers, {})
        except BaseException:
            backend.close()
            raise

    def cancel(self) -> None:
        self._cancelled = True
        self._news.put(None)

    def run(self, recorder: Recorder) -> None:
        request = self._request
        self._recorder = recorder
        self._schedule = Schedule(request.plan, request.parameters, recorder, self._budget.priority)
        self._repair = Repair(self._schedule, recorder)
        try:
            for warning in self._budget.warnings:
                recorder.notice(warning)
            while not self._cancelled and self._advance():
                if isinstance(news := self._news.get(), str):
                    recorder.notice(news)
                elif news:
                    self._collect(news)
            self._let_processes_clean_up()
        finally:
            self._backend.close()

    def _advance(self) -> bool:
        """Start all that can start. Returns whether anything is running."""
        schedule = self._schedule
        while not self._cancelled:
            schedule.settle(self._repair.check)
            self._drop_discarded()
            changed = self._dispatch(in_turn=True)
            if not changed and not self._busy:
                changed = self._dispatch(in_turn=False)  # A `prev:` may point down the notebook.
            if not changed:
                break
        return bool(self._busy)

    def _dispatch(self, in_turn: bool) -> bool:
        """Returns whether a result came or went, so that the schedule must be looked at again."""
        schedule = self._schedule
        for part, view in () if self._budget.is_spent() else schedule.ready():
            process = self._process_of_job(part)
            if held := _held_for(part, view):
                # What a part does to such a value cannot be undone, so it waits until its view is certain.
                if in_turn and not schedule.is_next(part):
                    continue
                holders = {self._ran_in.get(segment.part) for segment in held.values()}
                process = next(iter(holders))
                for name, segment in held.items():
                    self._repair.join(part.id, segment.part, name, segment.held or "")
                if len(holders) > 1 or process not in self._reusable:
                    self._repair.redo_job(part.id)
                    return True
            if process not in self._busy and not self._send(part, view, process):
                return True
            if self._budget.is_spent():
                break
        return False

    def _process_of_job(self, part: Part) -> Process | None:
        job = self._schedule.job[part.id]
        process = self._ran_in.get(job[job.index(part.id) - 1]) if job[0] != part.id else None
        return process if process in self._reusable else None

    def _send(self, part: Part, view: View, process: Process | None) -> bool:
        """The part may have to wait for room. Returns False if it has failed, as there never will be."""
        request, schedule, job = self._request, self._schedule, self._schedule.job[part.id]
        tries = 1 + sum(self._failures[member] for member in job)
        try:
            wanted = self._budget.allot(part.id, job, view.size_of(part.reads), tries)
        except UsageError as error:
            schedule.start(part)
            refusal = Manifest(part.id, part.position, failure=Failure("engine", str(error)), crashed=True)
            self._recorder.failed(refusal)
            schedule.finish(refusal)
            return False
        allotment = self._budget.take(part.id, wanted, self._started[process] if process else None)
        if allotment is None:
            return True
        if process is None:
            if not self._started:
                self._backend.open(Site(self._recorder.folder, self._news.put, self._news.put))
            self._started[process := self._backend.start(allotment)] = allotment
        attempt = self._recorder.new_attempt(part)
        self._busy[process], self._ran_in[part.id] = _Work(part, attempt, time.time()), process
        schedule.start(part)
        self._recorder.allotted(part.id, allotment.amounts)
        self._recorder.started(part.id, attempt)
        process.send(
            Task(
                part,
                schedule.ledger.recipes_above(part),
                request.parameters,
                view,
                (str(self._recorder.home.blobs),),
                str(attempt.folder),
                request.plan.ordered_random,
                schedule.spent(part, view),
                allotment.memory_limit,
                allotment.runtime_limit,
            )
        )
        return True

    def _collect(self, process: Process) -> None:
        if process.ended.is_set():
            self._reusable.discard(process)
        if process not in self._busy:
            return
        work = self._busy.pop(process)
        part = work.part
        self._budget.release(part.id)
        manifest = (None if process.stopped else work.attempt.manifest()) or self._crash(work, process)
        self._schedule.finish(manifest)
        if manifest.failure and not manifest.need and self._try_again(part, manifest.failure, process):
            return
        if not manifest.need:  # Else the repair decides what it comes to.
            self._recorder.finished(manifest, work.attempt)
        if manifest.lingers:
            self._lingering.add(process)
        goes_on = self._schedule.job[part.id][-1] != part.id or process in self._lingering
        if goes_on and not process.ended.is_set():
            self._reusable.add(process)
        else:
            self._reusable.discard(process)
            process.close()

    def _crash(self, work: _Work, process: Process) -> Manifest:
        log = self._recorder.folder / "engine.log"
        said = log.read_text(errors="replace") if log.exists() else ""
        failure = process.stopped or work.attempt.crash(process.status or 0, said)
        seconds = time.time() - work.sent
        return Manifest(
            work.part.id, work.part.position, work.sent, seconds, failure=failure, ran=True, crashed=True
        )

    def _try_again(self, part: Part, failure: Failure, process: Process) -> bool:
        used = self._losses if process.lost else self._failures
        allowed = _MOST_LOSSES if process.lost else self._request.plan.options_of(part).retries or 0
        if used[part.id] >= allowed:
            return False
        used[part.id] += 1
        self._repair.retry(part.id, failure, used[part.id], allowed)
        return True

    def _drop_discarded(self) -> None:
        """A process that ran a discarded part has state that the run must not build on."""
        schedule = self._schedule
        tainted = {self._ran_in.pop(part, None) for part in schedule.discarded}
        schedule.discarded.clear()
        for process in filter(None, tainted):
            self._reusable.discard(process)
            if process not in self._ran_in.values():
                process.close()
                # It may hold a lock or a port that its successor needs.
                process.ended.wait(_CLEAN_UP_SECONDS)

    def _let_processes_clean_up(self) -> None:
        deadline = time.monotonic() + (1 if self._cancelled else _CLEAN_UP_SECONDS)
        idle = [process for process in self._started if process not in self._busy]
        for process in idle:
            process.close()
        for process in idle:
            process.ended.wait(max(deadline - time.monotonic(), 0))


def _held_for(part: Part, view: View) -> dict[str, Segment]:
    """The segments that the part needs and that exist only in a process, by the name that leads there."""
    held = {}
    for name in (*part.reads, *(view.names if part.reads_all else view.ambient())):
        for key in view.reach([name]):
            if key not in view.moves and key in view.segments and view.segments[key].held:
                held[name if name not in held else view.segments[key].name] = view.segments[key]
    return held
