"""The processes of a run: which part is in which, which may take another, and when each ends."""

import time
from dataclasses import dataclass

from kale_ext.executors.base import Backend, Process, Site
from kale_ext.model.plan import Part
from kale_ext.model.resources import Allotment
from kale_ext.store.attempt import Attempt

_CLEAN_UP_SECONDS = 10.0


@dataclass(frozen=True, slots=True)
class Work:
    part: Part
    attempt: Attempt
    sent: float


class Crew:
    def __init__(self, backend: Backend, site: Site) -> None:
        self.busy: dict[Process, Work] = {}
        self.allotments: dict[Process, Allotment] = {}
        """What each process was started with."""
        self._backend, self._site = backend, site
        self._ran_in: dict[str, Process] = {}
        self._reusable: set[Process] = set()
        self._lingering: set[Process] = set()

    def process_of(self, part: str | None) -> Process | None:
        """The one that ran this part, if it can take another."""
        process = self._ran_in.get(part or "")
        return process if process in self._reusable else None

    def start(self, allotment: Allotment) -> Process:
        if not self.allotments:
            self._backend.open(self._site)
        self.allotments[process := self._backend.start(allotment)] = allotment
        return process

    def assign(self, process: Process, part: Part, attempt: Attempt) -> None:
        self.busy[process], self._ran_in[part.id] = Work(part, attempt, time.time()), process

    def work_done_by(self, process: Process) -> Work | None:
        if process.ended.is_set():
            self._reusable.discard(process)
        return self.busy.pop(process, None)

    def rest(self, process: Process, lingers: bool, job_goes_on: bool) -> None:
        if lingers:
            self._lingering.add(process)
        if (job_goes_on or process in self._lingering) and not process.ended.is_set():
            self._reusable.add(process)
        else:
            self._reusable.discard(process)
            process.close()

    def discard(self, parts: list[str]) -> None:
        """A process that ran one of these has state that the run must not build on."""
        for process in filter(None, {self._ran_in.pop(part, None) for part in parts}):
            self._reusable.discard(process)
            if process not in self._ran_in.values():
                process.close()
                # It may hold a lock or a port that its successor needs.
                process.ended.wait(_CLEAN_UP_SECONDS)

    def let_clean_up(self, in_a_hurry: bool) -> None:
        deadline = time.monotonic() + (1 if in_a_hurry else _CLEAN_UP_SECONDS)
        idle = [process for process in self.allotments if process not in self.busy]
        for process in idle:
            process.close()
        for process in idle:
            process.ended.wait(max(deadline - time.monotonic(), 0))
