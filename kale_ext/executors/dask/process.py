"""The process of one job on a Dask worker, as the driver sees it."""

import logging
import math
import os
import threading
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Literal

from kale_ext.executors.base import Process, executor_failure
from kale_ext.executors.dask.dask_tasks import TaskRequest, described
from kale_ext.executors.dask.env_vars import count_as_modules, differing
from kale_ext.executors.dask.file_sync.external_paths import (
    ExternalPathStates,
    doubt_absent_files,
    has_other_disks,
    unwatched_failure,
)
from kale_ext.executors.dask.file_sync.listing import Changes, FileEntry
from kale_ext.executors.dask.messages import Announced, Assignment, Done, Ended, Held, Missed
from kale_ext.executors.dask.worker_connection import WorkerConnection
from kale_ext.executors.dask.worker_pool import MISMATCHED, FileConflict, JobEvent, Lost, WorkerPool
from kale_ext.model.errors import NoWorkerError, UsageError
from kale_ext.model.manifest import Manifest
from kale_ext.model.resources import Allocation
from kale_ext.model.run import Failure
from kale_ext.model.task import Task
from kale_ext.model.traces import Traces
from kale_ext.resources.names import CPU, MEMORY
from kale_ext.store.attempt import Attempt

_LOG = logging.getLogger(__name__)
_IDLE_SECONDS = 0.1
_MAX_RELEASE_SECONDS = 2.0
"""How long a released part waits for a thread of its worker before it goes on without a Dask task.

A later step may have taken that thread, and be waiting for what this part is about to write.
"""


class DaskProcess(Process):
    """A `Process` on a Dask worker. One thread handles the scheduler's calls and the worker's news, in order.

    Each `send` and each `release` is a Dask task. So a process that is held, or only keeps a value, leaves
    its resources to the parts that it waits for.
    """

    def __init__(self, workers: WorkerPool, allocation: Allocation, variables: dict[str, str]) -> None:
        """`variables` are digests of the environment that the notebook's kernel has."""
        super().__init__()
        self._workers, self._allocation, self._variables = workers, allocation, variables
        self._name = os.urandom(8).hex()
        self._inbox: SimpleQueue[Task | JobEvent | Literal["release", "close", "kill"]] = SimpleQueue()
        self.is_closed = False
        self._connection: WorkerConnection | None = None
        self._future: Any = None
        """The Dask task that runs the part, or that keeps the worker while the process is idle."""
        self._is_working = self._is_kept = False
        self._listed: dict[str, FileEntry] = {}
        """The listing of the notebook's folder when the task went to a scratch folder."""
        self._clashed: set[str] = set()
        threading.Thread(target=self._run, daemon=True).start()

    def send(self, task: Task) -> None:
        self._inbox.put(task)

    def release(self) -> None:
        self.is_held = False
        self._inbox.put("release")

    def close(self) -> None:
        self.is_closed = True
        self._inbox.put("close")

    def kill(self) -> None:
        self.is_closed = True
        self._inbox.put("kill")

    def _run(self) -> None:
        while self.status is None:
            try:
                self._handle_next()
            except NoWorkerError as error:
                details = {"wanted": described(self._allocation.amounts)}
                if mismatched := [
                    at for at, why in self._workers.tasks.excluded.items() if why == MISMATCHED
                ]:
                    details["mismatched"] = ", ".join(mismatched)
                self._stop(Failure("engine", str(error), code="dask-no-worker", details=details))
            except Exception as error:  # Whatever it is, the scheduler must not wait for ever.
                reason = str(error) if isinstance(error, UsageError) else repr(error)
                self._stop(executor_failure(error, "dask-error", reason))
        self._workers.listeners.pop(self._name, None)
        self._replace_future(None)
        self.ended.set()
        self._workers.context.report(self)

    def _handle_next(self) -> None:
        is_idle = self._connection and not (self._is_working or self._is_kept or self.is_closed)
        try:
            event = self._inbox.get(timeout=_IDLE_SECONDS if is_idle else None)
        except Empty:
            return self._keep_worker()
        match event:
            case Task() if not self.stopped:
                self._task = event
                self._submit(is_release=False)
            case "release" if not self.stopped:
                self._submit(is_release=True)
            case "close" | "kill":
                self._stop(None, at_once=event == "kill")
            case Done() if not self.stopped:
                self._is_working = False
                self._finish(event.manifest, event.external_states)
            case Held() if not self.stopped:
                self._is_working, self.is_held = False, True
                self._workers.context.report(self)
            case Announced() if self._connection:
                self._connection.send("go_on", self._name)
            case Missed() if not self.stopped:
                self._workers.file_sync.learn(event.paths)
                self.lost = event.is_undone  # Otherwise a second try would repeat an effect.
                self._stop(_files_not_sent(event.paths, event.is_undone))
            case FileConflict():
                self._clashed.update(event.paths)
            case Failure():
                self._stop(event)
            case Ended():
                # A queue that ends a job sends its signal to the step too.
                was_signalled = event.status < 0 and self._is_working and not self.is_closed
                if was_signalled and not self.stopped and not event.stopped:
                    self._note_loss(self._loss_cause())
                self.stopped = self.stopped or event.stopped
                self.status = event.status
            case Lost() if self._connection:
                if not self.stopped:
                    self._note_loss(self._loss_cause() or _worker_lost(self._connection.address))
                self.status = 1

    def _note_loss(self, cause: Failure | None) -> None:
        if cause and cause.code == "dask-worker-lost":
            effect = Attempt(Path(self._task.folder)).effect() if self._is_working else ""
            self.lost, cause = not effect, _with_effect(cause, effect)
            if self.lost and self._is_working and self._connection and not self._connection.info.scratch:
                self._workers.lost_parts.add(self._task.part.id)
        self.stopped = cause

    def _loss_cause(self) -> Failure | None:
        assert self._connection
        tasks = self._workers.tasks
        return tasks.cluster.supply.loss_cause(tasks.names.get(self._connection.address, ""))

    def _stop(self, failure: Failure | None, at_once: bool = False) -> None:
        if failure and not self.stopped:
            _LOG.debug("Stopping the Dask job %s: %s", self._name, failure.code)
        self.stopped = self.stopped or failure
        if self._name in self._workers.listeners and self._connection:
            self._connection.send("end_job", self._name, at_once)
        else:
            self.status = 1

    def _keep_worker(self) -> None:
        assert self._connection
        self._is_kept = True
        self._replace_future(self._workers.tasks.keep(self._task.part.step, self._connection.address))

    def _replace_future(self, future: Any) -> None:
        if self._future:
            self._future.release()
        self._future = future

    def _submit(self, is_release: bool) -> None:
        """Submit a Dask task, and once it has started send its assignment, with the files as they are now."""
        workers, task, submitted = self._workers, self._task, time.monotonic()
        amounts = workers.tasks.declared(self._allocation.amounts)
        pinned = self._connection.address if self._connection else None
        request = TaskRequest(task.part.step, amounts, task.priority, pinned)
        may_overbook = is_release and amounts.keys() <= {CPU, MEMORY}
        deadline = submitted + _MAX_RELEASE_SECONDS if may_overbook else math.inf
        connection = key = None
        while not connection:
            started = workers.tasks.start(
                request, workers.context.notice, lambda: self._gives_up() or time.monotonic() > deadline
            )
            if started:
                self._replace_future(started[0])
                key = started[0].key
                connection = self._connection = self._connection or workers.connection_to(started[1])
            elif self._gives_up():
                return  # The news that says why is on its way.
            else:
                self._keep_worker()
                connection = self._connection
            if not connection:
                self._replace_future(None)
        _LOG.debug("Part %s goes to %s, as the job %s", task.part.id, connection.address, self._name)
        self._is_working, self._is_kept = True, False
        if not is_release:
            self._sent = time.time()
        self._expected = workers.external_paths.expected()
        self._clashed.clear()
        if not workers.tasks.cluster.is_own:
            for name in differing(task, self._variables, connection.info.variables):
                text = f"The environment variable {name} is not on the Dask workers as it is here."
                workers.context.notice(text)
        with workers.file_sync.lock if connection.info.scratch else nullcontext():
            files: Changes = {}
            if connection.info.scratch:
                self._listed, files = workers.file_sync.changes_for(connection.name, task)
            assignment = Assignment(
                self._name, None if is_release else task, self._allocation, tuple(self._expected), files
            )
            workers.listeners[self._name] = connection, self._inbox.put
            connection.send("assign", key, assignment)
        if connection.broken.is_set() and connection.lost.wait():  # Perhaps before anyone listened
            self._inbox.put(Lost())
        if time.monotonic() - submitted > 1:  # The cluster may have grown, so that more parts can start.
            workers.context.report(self)

    def _gives_up(self) -> bool:
        return self.is_closed or bool(self._connection and self._connection.broken.is_set())

    def _finish(self, manifest: Manifest, found: ExternalPathStates) -> None:
        traces = manifest.traces or Traces()
        if not self._workers.tasks.cluster.is_own:
            if failure := self._file_failure(traces, found) or self._repeated_append_failure(traces):
                return self._stop(failure)
            if self._connection and has_other_disks(self._connection.info.disks):
                if not manifest.failure and (failure := unwatched_failure(traces)):
                    return self._stop(failure)
                doubt_absent_files(traces)
            # The check for files used out of turn compares times, and workers' clocks need not agree.
            manifest.started, manifest.seconds = self._sent, time.time() - self._sent
            count_as_modules(traces)
            if self._listed:
                self._workers.file_sync.restate(traces, self._listed)
        Attempt(Path(self._task.folder)).write_manifest(manifest)
        self._workers.context.report(self)

    def _file_failure(self, traces: Traces, found: ExternalPathStates) -> Failure | None:
        """A failure if the part used a file in a way that separate disks do not allow."""
        # Of two steps that each write a whole file, the scheduler runs the later one again.
        for path in sorted(self._clashed.intersection({*traces.edited_files, *traces.input_files})):
            if path in traces.paths_written():
                message = (
                    f"This step and another changed the file {path} at the same time, on two workers. "
                    "Put them in order with a 'prev:' tag, restore the file, and run again."
                )
                return Failure("handover", message, code="file-conflict", details={"file": path})
        assert self._connection
        return self._workers.external_paths.fault(
            traces, self._expected, found, self._connection.info.scratch
        )

    def _repeated_append_failure(self, traces: Traces) -> Failure | None:
        """A failure if the part read a file that may hold the lines of a lost part twice."""
        appended = self._workers.appended_again
        if self._task.part.id in self._workers.lost_parts:
            appended.update(traces.edited_files)
        read = (traces.input_files.keys() - traces.edited_files).union(traces.read_back_files)
        if not (path := min(read & appended, default=None)):
            return None
        message = (
            f"The step read {path}. A step that was lost with its Dask worker, and ran again, may have "
            "appended to that file twice. Restore the file, and run again."
        )
        return Failure("handover", message, code="file-conflict", details={"file": path})


def _worker_lost(worker: str) -> Failure:
    message = f"Its Dask worker, {worker}, died or was cut off."
    return Failure("engine", message, code="dask-worker-lost", details={"worker": worker})


def _with_effect(loss: Failure, effect: str) -> Failure:
    if not effect:
        return replace(
            loss, message=f"{loss.message} What the step had written to a shared disk stays there."
        )
    message = f"{loss.message} The step had {effect}, so only a 'retry:' tag lets it run a second time."
    return replace(loss, message=message, details=loss.details | {"effect": effect})


def _files_not_sent(paths: list[str], is_undone: bool) -> Failure:
    named = ", ".join(paths[:3]) + (f" and {len(paths) - 3} more" if len(paths) > 3 else "")
    remedy = (
        ""
        if is_undone
        else " The step may have had outside effects by then, so it is not repeated. Run again."
    )
    message = (
        f"Its Dask worker had not been sent {named} from the notebook's folder, and is from now on.{remedy}"
    )
    return Failure("handover", message, code="file-unavailable", details={"file": paths[0]})
