"""A job's process on a worker, as the scheduler sees it."""

import logging
import os
import threading
import time
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Literal

from kale_ext.executors.base import Process, ProcessCallback, executor_failure
from kale_ext.executors.dask.agent_connection import AgentConnection, Message
from kale_ext.executors.dask.agent_pool import AgentPool
from kale_ext.executors.dask.env_vars import count_as_modules, differing
from kale_ext.executors.dask.file_sync.external_paths import (
    ExternalPathStates,
    doubt_absent_files,
    has_other_disks,
    unwatched_failure,
)
from kale_ext.executors.dask.file_sync.listing import FileEntry
from kale_ext.executors.dask.placement import NoWorkerError, Slot
from kale_ext.model.errors import UsageError
from kale_ext.model.manifest import Manifest
from kale_ext.model.resources import Allocation
from kale_ext.model.run import Failure
from kale_ext.model.task import Task
from kale_ext.model.traces import Traces
from kale_ext.store.attempt import Attempt
from kale_ext.util.json_codec import decode, encode

_LOG = logging.getLogger(__name__)
_IDLE_SECONDS = 0.2
"""The time after which a process that only holds a value gives its slot back.

Otherwise the step that it waits for might find none.
"""


class DaskProcess(Process):
    """A `Process` on a Dask worker. One thread handles its tasks and its agent's messages, in order."""

    def __init__(
        self, agents: AgentPool, allocation: Allocation, amounts: dict[str, float], report: ProcessCallback
    ) -> None:
        """`amounts` are those that a worker must have."""
        super().__init__()
        self._agents, self._allocation, self._report = agents, allocation, report
        self._name = os.urandom(8).hex()
        self._inbox: SimpleQueue[Task | Message] = SimpleQueue()
        self._is_closed = False
        self._connection: AgentConnection | None = None
        self._slot = Slot(amounts)
        self._task: Task | None = None
        self._listed: dict[str, FileEntry] = {}
        """The listing of the notebook's folder when the task went to a scratch folder."""
        self._clashed: set[str] = set()
        threading.Thread(target=self._run, daemon=True).start()

    def send(self, task: Task) -> None:
        self._inbox.put(task)

    def release(self) -> None:
        self.is_held = False
        self._inbox.put({"kind": "release"})

    def close(self) -> None:
        self._is_closed = True
        self._inbox.put({"kind": "close"})

    def _run(self) -> None:
        while self.status is None:
            is_idle = self._slot.is_taken and not self._task
            try:
                self._handle(self._inbox.get(timeout=_IDLE_SECONDS if is_idle else None))
            except Empty:
                self._agents.slots.release(self._slot)
            except NoWorkerError as error:
                self._stop(error.failure)
            except Exception as error:  # Whatever it is, the scheduler must not wait for ever.
                reason = str(error) if isinstance(error, UsageError) else repr(error)
                self._stop(executor_failure(error, "dask-error", reason))
        self._agents.listeners.pop(self._name, None)
        self._agents.slots.release(self._slot)
        self.ended.set()
        self._report(self)

    def _handle(self, message: Task | Message) -> None:
        if isinstance(message, Task):
            if not self.stopped:
                self._send(message, "task")
        elif message["kind"] == "done" and self._task and not self.stopped:
            self._finish(self._task, message)
        elif message["kind"] == "held" and self._task and not self.stopped:
            self._agents.slots.release(self._slot)  # The parts that it waits for may need the slot.
            self.is_held = True
            self._report(self)
        elif message["kind"] == "missed" and not self.stopped:
            self._agents.file_sync.learn(message["paths"])
            self.lost = message["is_undone"]  # Otherwise a second try would repeat an effect.
            self._stop(_files_not_sent(message["paths"], message["is_undone"]))
        elif message["kind"] == "release" and self._task and not self.stopped:
            self._send(self._task, "release")
        elif message["kind"] == "close":
            self._stop(None)
        elif message["kind"] == "clashed":
            self._clashed.update(message["paths"])
        elif message["kind"] == "fault":
            self._stop(message["failure"])
        elif message["kind"] == "ended":
            self.stopped = self.stopped or (message["stopped"] and decode(Failure, message["stopped"]))
            self.status = message["status"] or 0
        elif message["kind"] == "lost" and self._connection:
            if not self.stopped:
                self.lost = True
                self.stopped = _worker_lost(self._connection.worker)
            self.status = 1

    def _stop(self, failure: Failure | None) -> None:
        if failure and not self.stopped:
            _LOG.debug("Stopping the Dask job %s: %s", self._name, failure.code)
        self.stopped = self.stopped or failure
        if self._name in self._agents.listeners and self._connection:
            self._connection.send("close", job=self._name)
        else:
            self.status = 1

    def _send(self, task: Task, kind: Literal["task", "release"]) -> None:
        """Take a slot, and have the agent start the task or release it, with the files as they are now."""
        agents = self._agents
        while not self._slot.is_taken or not self._connection:
            agents.slots.release(self._slot)
            if not self._connection:
                self._slot.gpus = ()
            at = self._connection.worker if self._connection else None
            if not (worker := agents.slots.take(self._slot, task.part.step, at, self._gives_up)):
                return self._stop(None)
            self._connection = self._connection or agents.connection_to(worker)
        _LOG.debug("Part %s goes to %s, as the job %s", task.part.id, self._connection.worker, self._name)
        self._task = task
        if kind == "task":
            self._sent = time.time()
        self._expected = agents.external_paths.expected()
        self._clashed.clear()
        content = {
            "task": encode(task),
            "allocation": encode(self._allocation),
            "slot": self._slot.future.key,
            "gpus": self._slot.gpus,
            "outside": list(self._expected),
        }
        if not agents.cluster.is_own and agents.context:
            for name in differing(task, agents.variables, self._connection.hello["variables"]):
                agents.context.notice(
                    f"The environment variable {name} is not on the Dask workers as it is here."
                )
        if not self._connection.hello["scratch"]:
            return self._send_message(self._connection, kind, content)
        with agents.file_sync.lock:
            self._listed, changes = agents.file_sync.changes_for(self._connection.name, task)
            self._send_message(self._connection, kind, content | {"files": encode(changes)})

    def _send_message(self, connection: AgentConnection, kind: str, content: Message) -> None:
        self._agents.listeners[self._name] = connection, self._inbox.put
        connection.send(kind, job=self._name, **content)
        if connection.lost.is_set():  # Perhaps before anyone listened
            self._inbox.put({"kind": "lost"})

    def _gives_up(self) -> bool:
        return self._is_closed or bool(self._connection and self._connection.broken.is_set())

    def _finish(self, task: Task, message: Message) -> None:
        manifest = decode(Manifest, message["manifest"])
        traces = manifest.traces or Traces()
        if not self._agents.cluster.is_own:
            if failure := self._file_failure(traces, decode(ExternalPathStates, message["outside"])):
                return self._stop(failure)
            if self._connection and has_other_disks(self._connection.hello["disks"]):
                if not manifest.failure and (failure := unwatched_failure(traces)):
                    return self._stop(failure)
                doubt_absent_files(traces)
            # The check for files used out of turn compares times, and workers' clocks need not agree.
            manifest.started, manifest.seconds = self._sent, time.time() - self._sent
            count_as_modules(traces)
            if self._listed:
                self._agents.file_sync.restate(traces, self._listed)
        Attempt(Path(task.folder)).write_manifest(manifest)
        self._task = None
        self._report(self)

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
        return self._agents.external_paths.fault(
            traces, self._expected, found, self._connection.hello["scratch"]
        )


def _worker_lost(worker: str) -> Failure:
    message = f"Its Dask worker, {worker}, died or was cut off."
    return Failure("engine", message, code="dask-worker-lost", details={"worker": worker})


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
