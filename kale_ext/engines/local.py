"""The engine for this machine: a process for each job, side by side as far as the plan allows."""

import time
from queue import SimpleQueue

from kale_ext.engines.contract import Request
from kale_ext.engines.processes import Process, Starter, starter_for
from kale_ext.engines.recorder import Recorder
from kale_ext.engines.repair import Repair
from kale_ext.engines.schedule import Schedule
from kale_ext.model.handover import Manifest, Segment
from kale_ext.model.plan import Part
from kale_ext.model.task import Task
from kale_ext.model.view import View
from kale_ext.store.attempt import Attempt

_CLEAN_UP_SECONDS = 10.0


class LocalEngine:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._news: SimpleQueue[Process | None] = SimpleQueue()
        self._cancelled = False
        self._busy: dict[Process, tuple[Part, Attempt, float]] = {}
        self._ran_in: dict[str, Process] = {}
        self._reusable: set[Process] = set()
        self._lingering: set[Process] = set()
        self._started: list[Process] = []

    def cancel(self) -> None:
        self._cancelled = True
        self._news.put(None)

    def run(self, recorder: Recorder) -> None:
        request = self._request
        self._recorder = recorder
        self._schedule = Schedule(request.plan, request.parameters, recorder)
        self._repair = Repair(self._schedule, recorder)
        self._log = recorder.folder / "engine.log"
        with self._log.open("ab") as log:
            starter = starter_for(
                request.kernel, request.notebook.parent, request.plan.early_imports, log, self._news.put
            )
            try:
                while not self._cancelled and self._advance(starter):
                    if process := self._news.get():
                        self._collect(process)
                self._let_processes_clean_up()
            finally:
                starter.stop()

    def _advance(self, starter: Starter) -> bool:
        """Start all that can start. Returns whether anything is running."""
        schedule = self._schedule
        while True:
            schedule.settle(self._repair.check)
            self._drop_discarded()
            self._dispatch(starter, in_turn=True)
            if not self._busy and not schedule.discarded:
                self._dispatch(starter, in_turn=False)  # A `prev:` may point down the notebook.
            if not schedule.discarded:
                return bool(self._busy)

    def _dispatch(self, starter: Starter, in_turn: bool) -> None:
        schedule = self._schedule
        for part, view in schedule.ready() if len(self._busy) < self._request.workers else ():
            process = self._process_of_job(part)
            if held := _held_for(part, view):
                # What a part does to such a value cannot be undone, so it waits until its view is certain.
                if in_turn and not schedule.is_next(part):
                    continue
                holders = {self._ran_in[segment.part] for segment in held.values()}
                process = next(iter(holders))
                for name, segment in held.items():
                    self._repair.join(part.id, segment.part, name, segment.held or "")
                if len(holders) > 1 or process not in self._reusable:
                    self._repair.redo_job(part.id)
                    return
            if process not in self._busy:
                self._send(part, view, process or starter.start())
            if len(self._busy) >= self._request.workers:
                return

    def _process_of_job(self, part: Part) -> Process | None:
        job = self._schedule.job[part.id]
        process = self._ran_in.get(job[job.index(part.id) - 1]) if job[0] != part.id else None
        return process if process in self._reusable else None

    def _send(self, part: Part, view: View, process: Process) -> None:
        request, schedule = self._request, self._schedule
        attempt = self._recorder.new_attempt(part)
        if process not in self._reusable:
            self._started.append(process)
        self._busy[process], self._ran_in[part.id] = (part, attempt, time.time()), process
        schedule.start(part)
        self._recorder.started(part.id, attempt)
        recipes, blobs = schedule.ledger.recipes_above(part), (str(self._recorder.home.blobs),)
        process.send(
            Task(
                part,
                recipes,
                request.parameters,
                view,
                blobs,
                str(attempt.folder),
                request.plan.ordered_random,
                schedule.spent(part, view),
            )
        )

    def _collect(self, process: Process) -> None:
        if process.ended.is_set():
            self._reusable.discard(process)
        if process not in self._busy:
            return
        part, attempt, sent = self._busy.pop(process)
        manifest = attempt.manifest() or self._crash(part, attempt, process, sent)
        if not manifest.need:  # Else the repair decides what it comes to.
            self._recorder.finished(manifest, attempt)
        self._schedule.finish(manifest)
        if manifest.lingers:
            self._lingering.add(process)
        goes_on = self._schedule.job[part.id][-1] != part.id or process in self._lingering
        if goes_on and not process.ended.is_set():
            self._reusable.add(process)
        else:
            self._reusable.discard(process)
            process.close()

    def _crash(self, part: Part, attempt: Attempt, process: Process, sent: float) -> Manifest:
        failure = attempt.crash(process.status or 0, self._log.read_text(errors="replace"))
        return Manifest(
            part.id, part.position, sent, time.time() - sent, failure=failure, ran=True, crashed=True
        )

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
    if not any(segment.held for segment in view.segments.values()):
        return {}
    held = {}
    for name in (*part.reads, *(view.names if part.reads_all else view.ambient())):
        for key in view.reach([name]):
            if key not in view.moves and key in view.segments and view.segments[key].held:
                held[name if name not in held else view.segments[key].name] = view.segments[key]
    return held
