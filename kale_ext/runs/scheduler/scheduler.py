"""Runs a plan on a back end: a process for each job, side by side as far as plan and budget allow."""

import time
from collections import Counter
from queue import SimpleQueue

from kale_ext.executors.base import Backend, Process, Site
from kale_ext.model.errors import UsageError
from kale_ext.model.manifest import Manifest, Segment
from kale_ext.model.namespace_state import View
from kale_ext.model.plan import Part
from kale_ext.model.run import Failure
from kale_ext.model.task import Task
from kale_ext.runs.preflight import Outlook
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.request import Request
from kale_ext.runs.scheduler.cache_lookup import Reuse
from kale_ext.runs.scheduler.log_limiter import Trimmer
from kale_ext.runs.scheduler.process_pool import Crew, Work
from kale_ext.runs.scheduler.queue import Schedule
from kale_ext.runs.scheduler.replan import Repair
from kale_ext.runs.selection import LEFT_OUT
from kale_ext.store.attempt import Attempt
from kale_ext.sweeps.shared_execution import ALONE, Alone, News

_MOST_LOSSES = 3
"""A step that takes its machine down every time must not go round the cluster for ever."""


class Driver:
    def __init__(self, request: Request, backend: Backend, company: Alone = ALONE) -> None:
        """Raises UsageError for a request that can never be met."""
        self._request = request
        self._backend, self._company = backend, company
        self._news: News = SimpleQueue()
        self._views: dict[str, View] = {}
        """What each running part was given."""
        self._held_up = False
        """By another run of its company."""
        self._cancelled = False
        self._failures: Counter[str] = Counter()
        self._losses: Counter[str] = Counter()
        try:
            with company.turn():
                self._outlook = Outlook(request, backend, company)
        except BaseException:
            backend.close()
            raise
        self._budget, self._extent = self._outlook.budget, self._outlook.extent

    def cancel(self) -> None:
        self._cancelled = True
        self._news.put(None)

    def run(self, recorder: Recorder) -> None:
        plan = self._extent.plan
        self._recorder = recorder
        self._schedule = Schedule(plan, self._request.parameters, recorder, self._budget.priority)
        self._repair = Repair(self._schedule, recorder)
        self._reuse = Reuse(plan, self._outlook.cache, self._schedule, recorder, self._company)
        self._crew = Crew(self._backend, Site(recorder.folder, self._news.put, self._news.put))
        try:
            with Trimmer() as self._trimmer, self._company.turn():
                self._work()
                if packages := self._outlook.cache.installed():
                    recorder.home.save_packages(recorder.record.id, packages)
            self._crew.let_clean_up(in_a_hurry=self._cancelled)
        finally:
            self._backend.close()
        for name in self._request.keep if not self._cancelled else ():
            if name not in self._schedule.ledger.view.names:
                recorder.notice(f"There was no variable '{name}' to keep.")

    def _work(self) -> None:
        recorder, company = self._recorder, self._company
        company.join(recorder.record.id, self._news)
        for part in self._extent.plan.parts if recorder.record.queued_seconds else ():
            self._outlook.cache.entries.look_again(part.id)
        for text in self._budget.warnings:
            recorder.notice(text)
        if not company.is_shared:
            recorder.record.estimate = self._outlook.preview().estimate
        recorder.leave_out(self._extent.left_out, LEFT_OUT)
        while not self._cancelled and self._advance():
            if isinstance(news := company.wait(self._news), str):
                recorder.notice(news)
            elif news and (work := self._crew.work_done_by(news)):
                self._collect(work, news)

    def _advance(self) -> bool:
        """Start all that can start. Returns whether there is anything to wait for."""
        schedule = self._schedule
        while not self._cancelled:
            schedule.settle(self._repair.check)
            self._crew.discard(schedule.discarded)
            schedule.discarded.clear()
            self._held_up = False
            changed = self._dispatch(in_turn=True)
            if not changed and not self._crew.busy and not self._held_up:
                changed = self._dispatch(in_turn=False)  # A `prev:` may point down the notebook.
            if not changed:
                break
        return bool(self._crew.busy) or self._held_up

    def _dispatch(self, in_turn: bool) -> bool:
        """Returns whether a result came or went, so that the schedule must be looked at again."""
        for part in self._schedule.ready():
            if self._reuse.must_run(part) and self._budget.is_spent():
                self._held_up = self._company.is_shared
                continue
            if (view := self._schedule.view_for(part)) is None:
                continue
            if self._company.awaits_twin(part, view):
                self._held_up = True
                continue
            decision = self._reuse.decide(part, view, may_wait=in_turn)
            if decision == "changed" or (decision == "run" and self._try_to_start(part, view, in_turn)):
                return True
        return False

    def _try_to_start(self, part: Part, view: View, in_turn: bool) -> bool:
        """The part may have to wait. Returns as `_dispatch` does."""
        schedule, crew = self._schedule, self._crew
        process = crew.process_of(schedule.before_in_job(part.id))
        if held := _held_for(part, view):
            # What a part does to such a value cannot be undone, so it waits until its view is certain.
            if in_turn and not schedule.is_next(part):
                return False
            holders = {crew.process_of(segment.part) for segment in held.values()}
            for name, segment in held.items():
                self._repair.join(part.id, segment.part, name, segment.held or "")
            process = holders.pop() if len(holders) == 1 else None
        if process is None and (held or schedule.before_in_job(part.id)):
            self._repair.redo_job(part.id)  # What the parts above it left in their process is gone.
            return True
        if process in crew.busy:
            return False
        job = schedule.job[part.id]
        tries = 1 + sum(self._failures[member] for member in job)
        try:
            wanted = self._budget.allot(part.id, job, view.size_of(part.reads), tries)
        except UsageError as error:
            refusal = Manifest(part.id, part.position, failure=Failure("engine", str(error)), crashed=True)
            self._recorder.failed(refusal)
            schedule.finish(refusal)
            return True
        earlier = crew.allotments[process] if process else None
        if allotment := self._budget.take(part.id, wanted, earlier, self._company):
            self._recorder.allotted(part.id, allotment.amounts)
            self._send(
                part, view, process or crew.start(allotment), allotment.memory_limit, allotment.runtime_limit
            )
        else:
            self._held_up = self._company.is_shared
        return False

    def _send(
        self, part: Part, view: View, process: Process, memory: float | None, runtime: float | None
    ) -> None:
        request, attempt = self._request, self._recorder.new_attempt(part)
        self._crew.assign(process, part, attempt)
        self._trimmer.watch(attempt)
        self._schedule.start(part)
        self._reuse.starting(part, view)
        self._company.starting(part, view)
        self._views[part.id] = view
        process.send(
            Task(
                part,
                self._schedule.ledger.recipes_above(part),
                request.parameters,
                view,
                (str(self._recorder.home.blobs),),
                str(attempt.folder),
                request.plan.ordered_random,
                self._extent.spent(part, view),
                memory,
                runtime,
                traced=True,
                sampled=request.sample,
            )
        )
        self._recorder.started(part.id, attempt)

    def _collect(self, work: Work, process: Process) -> None:
        part = work.part
        self._budget.release(part.id, self._company)
        self._trimmer.finish(work.attempt)
        manifest = (None if process.stopped else work.attempt.manifest()) or self._crash(work, process)
        self._schedule.finish(manifest)
        self._company.ended(part, manifest, self._views.pop(part.id))
        if not manifest.need:  # Else the repair decides what it comes to.
            if not manifest.failure:
                self._reuse.keep(part, manifest, work.attempt)
            elif self._try_again(part, manifest.failure, process):
                return
            self._recorder.finished(manifest, work.attempt)
        self._crew.rest(process, manifest.lingers, self._schedule.job[part.id][-1] != part.id)

    def _crash(self, work: Work, process: Process) -> Manifest:
        attempt, said = work.attempt, Attempt(self._recorder.folder).tail("engine", 2000)
        failure = attempt.earlier_failure() or process.stopped or attempt.crash(process.status or 0, said)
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


def _held_for(part: Part, view: View) -> dict[str, Segment]:
    """The segments that the part needs and that exist only in a process, by the name that leads there."""
    held: dict[str, Segment] = {}
    for name in (*part.reads, *(view.names if part.reads_all else view.ambient())):
        for key in view.reach([name]):
            if key not in view.moves and key in view.segments and view.segments[key].held:
                held[name if name not in held else view.segments[key].name] = view.segments[key]
    return held
