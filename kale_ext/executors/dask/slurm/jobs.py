"""Keeps as many Slurm jobs as the Dask scheduler's tasks can use, and knows what became of each."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from kale_ext.executors.dask.slurm import messages
from kale_ext.executors.dask.slurm.commands import JobStatus, SlurmCommands, SlurmError
from kale_ext.executors.dask.slurm.demand import Demand
from kale_ext.executors.dask.slurm.settings import Settings
from kale_ext.model.errors import UsageError
from kale_ext.model.run import Failure

_LOG = logging.getLogger(__name__)

MAX_IDLE_SECONDS = 60
"""How long a job is kept that is not needed. The next one would have to wait in the queue again."""
MAX_FAILED_STARTS = 3
"""How many jobs in a row may die at their start, once one has worked. A single node may be broken."""
MAX_POLL_SECONDS = 30
"""The longest pause between two calls of squeue. It grows with the wait, as all users share one Slurm."""
MAX_UNUSED_SECONDS = 45
"""How long a task waits beside a worker that cannot take it. Any further job would bring the same worker."""
_TICK_SECONDS = 0.25
_GROW_SECONDS = 1
"""How long more workers must be wanted before a further job is submitted."""
_REFUSAL_SECONDS = 60
_END_SECONDS = 10
"""How long Slurm may take to say why a job has ended."""
_FRESH_SECONDS = 15
"""A task that began this soon after its worker would gain nothing from a new job."""


@dataclass(eq=False, slots=True)
class _Job:
    """One job. Times are by `time.monotonic`."""

    id: str
    last_needed: float
    status: JobStatus | None = None
    """None until squeue is asked, and once Slurm has forgotten the job."""
    joined: float | None = None
    left: float | None = None
    """When the worker went away, or the job was given up."""
    task_starts: dict[object, float] = field(default_factory=dict)
    """When each task that the worker has was first seen there."""
    oldest_start: float | None = None
    """The earliest of `task_starts` when there last were any. Slurm may end a task before its worker."""

    def spent_time_on_other_tasks(self) -> bool:
        """Whether the worker's last tasks began so late that a new job would give them much more time."""
        if self.joined is None or self.oldest_start is None:
            return False
        life = (self.left or time.monotonic()) - self.joined
        return self.oldest_start - self.joined > max(life / 10, _FRESH_SECONDS)


class SlurmJobs:
    """The `WorkerSupply` of a Slurm cluster. Between `start` and `stop`, a thread adapts it from zero."""

    def __init__(
        self,
        settings: Settings,
        commands: SlurmCommands,
        script_for: Callable[[str], str],
        demand: Callable[[], Demand],
    ) -> None:
        """`script_for` gives the job script for a worker's name."""
        self._settings, self._commands, self._script_for, self._demand = (
            settings,
            commands,
            script_for,
            demand,
        )
        self._jobs: dict[str, _Job] = {}
        """By the name of the job's worker."""
        self._ending: list[_Job] = []
        """The jobs whose workers have just gone."""
        self._fault = ""
        """Why no more jobs are submitted."""
        self._failed_starts = 0
        self._told: set[str] = set()
        self._next_poll = self._next_submission = self._last_change = self._last_enough = time.monotonic()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_adapting, name="kale-ext-slurm", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join(_END_SECONDS)

    def while_waiting(self, seconds: float, notice: Callable[[str], None]) -> None:
        live = self._live()
        if self._fault and not live:
            raise UsageError(self._fault)
        for job in live:
            if job.joined is not None and min(seconds, time.monotonic() - job.joined) > MAX_UNUSED_SECONDS:
                raise UsageError(
                    f"The Dask worker of Slurm job {job.id} has joined, and cannot run the step."
                )
        for job in live[:1]:
            if (status := job.status) and status.state == "PENDING" and status.reason not in self._told:
                self._told |= {status.reason, "None"}
                notice(messages.waiting(job.id, status, self._settings))

    def loss_cause(self, worker_name: str) -> Failure | None:
        job = self._jobs.get(worker_name)
        if not job:
            return None
        status = self._last_status(job)
        failure = messages.exceeded_limit(job.id, status, self._commands.log_of(job.id), self._settings)
        if failure and not (failure.code == "slurm-time-limit" and job.spent_time_on_other_tasks()):
            return failure
        return messages.lost(job.id, status, worker_name) if status and status.state != "RUNNING" else None

    def discard(self, worker_name: str) -> None:
        if (job := self._jobs.get(worker_name)) and job.left is None:
            self._note_left(job, time.monotonic())

    def _note_left(self, job: _Job, now: float) -> None:
        """Note that a job's worker is gone. The job is cancelled soon, unless it ends by itself."""
        job.left = now
        self._ending.append(job)

    def _last_status(self, job: _Job) -> JobStatus | None:
        """The job's status once it has ended, if it is about to. None if Slurm does not say."""
        deadline = time.monotonic() + _END_SECONDS
        while True:
            try:
                status = self._commands.statuses().get(job.id)
            except SlurmError:
                return None
            if not status or status.has_ended or time.monotonic() > deadline:
                return status
            # The worker of a job that is ending is gone within a moment.
            if self._stopped.wait(2 * _TICK_SECONDS) or (status.state == "RUNNING" and job.left is None):
                return status

    def _live(self) -> list[_Job]:
        return [job for job in list(self._jobs.values()) if job.left is None]

    def _keep_adapting(self) -> None:
        while not self._stopped.wait(_TICK_SECONDS):
            try:
                self.adapt(time.monotonic())
            except SlurmError as error:
                _LOG.debug("Slurm does not answer: %s", error)  # The jobs go on, and so does the run.
            except Exception as error:
                _LOG.debug("The Slurm cluster cannot adapt", exc_info=True)
                self._fault = self._fault or f"No Slurm job could be submitted: {error!r}"

    def adapt(self, now: float) -> None:
        """Look at the workers and the queue, and submit or cancel a job if need be."""
        demand = self._demand()
        self._follow_workers(demand, now)
        wanted, live = min(demand.workers_wanted, self._settings.max_jobs), self._live()
        # The jobs to keep: first those with work, then those that have a worker, then the oldest.
        ranked = sorted(live, key=lambda job: (not job.task_starts, job.joined is None))
        for place, job in enumerate(ranked):
            if place < wanted or job.task_starts:
                job.last_needed = now
            elif now - job.last_needed > MAX_IDLE_SECONDS:
                self._give_up(job, now)
        if len(live) >= wanted:
            self._last_enough = now
        elif not self._fault and (
            not live or now >= max(self._last_enough + _GROW_SECONDS, self._next_submission)
        ):
            self._submit(now)
        if now >= self._next_poll and any(job.joined is None for job in self._live()):
            self._next_poll = now + min(max((now - self._last_change) / 10, 1), MAX_POLL_SECONDS)
            self._follow_queue(now)

    def _follow_workers(self, demand: Demand, now: float) -> None:
        for name, job in self._jobs.items():
            if job.left is None and name in demand.tasks:
                if job.joined is None:
                    job.joined, job.status, self._failed_starts = now, JobStatus("RUNNING"), 0
                job.task_starts = {key: job.task_starts.get(key, now) for key in demand.tasks[name]}
                job.oldest_start = min(job.task_starts.values(), default=job.oldest_start)
            elif job.left is None and job.joined is not None:
                self._note_left(job, now)
        # A job whose worker is frozen would stay. The others have had the time to end for their own reason.
        while self._ending and now - (self._ending[0].left or now) > _END_SECONDS:
            self._commands.cancel(self._ending.pop(0).id)

    def _follow_queue(self, now: float) -> None:
        statuses = self._commands.statuses()
        for job in self._live():
            if job.joined is not None:
                continue
            status = job.status = statuses.get(job.id)
            if status and messages.will_never_start(status):
                self._fault = messages.never_starts(job.id, status, self._settings)
                self._give_up(job, now)
            elif not status or status.has_ended:
                self._failed_starts += 1
                has_worked = any(other.joined is not None for other in self._jobs.values())
                if not has_worked or self._failed_starts >= MAX_FAILED_STARTS:
                    self._fault = messages.died_at_start(job.id, status, self._commands.log_of(job.id))
                job.left = now

    def _submit(self, now: float) -> None:
        name = f"{self._commands.name}-{len(self._jobs)}"
        try:
            job = self._commands.submit(self._script_for(name))
        except SlurmError as error:
            # With a job in hand, this is most likely a limit on the number of jobs.
            self._next_submission = now + _REFUSAL_SECONDS
            if not self._live():
                self._fault = messages.refused(str(error), self._settings)
            return
        _LOG.debug("Submitted Slurm job %s", job)
        self._jobs[name] = _Job(job, last_needed=now)
        self._last_change = now
        self._next_poll = min(self._next_poll, now + 1)

    def _give_up(self, job: _Job, now: float) -> None:
        self._commands.cancel(job.id)
        job.left = now
