"""The agents of one run, and the logs and files that they send back."""

import os
import shutil
import threading
import time
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath

from kale_ext.executors.base import ExecutorContext, executor_failure
from kale_ext.executors.dask.agent_config import AgentConfig
from kale_ext.executors.dask.agent_connection import AgentConnection, Message
from kale_ext.executors.dask.client import DaskCluster
from kale_ext.executors.dask.env_vars import of_the_process
from kale_ext.executors.dask.file_sync.external_paths import ExternalPaths
from kale_ext.executors.dask.file_sync.listing import FileEntry
from kale_ext.executors.dask.file_sync.scheduler_side import FileSync
from kale_ext.executors.dask.placement import Slots
from kale_ext.model.errors import UsageError
from kale_ext.store.project import ProjectStore
from kale_ext.store.remote import RemoteStore, RemoteStoreError
from kale_ext.util.atomic_write import write_atomically
from kale_ext.util.json_codec import decode

_WAIT_FOR_WORKERS = 10.0


class AgentPool:
    """The cluster, a connection to the agent on each of its workers, and what all jobs share."""

    def __init__(self, notebook: Path, scheduler: str | None, config: AgentConfig) -> None:
        self._notebook, self._config = notebook, config
        self._connections: dict[str, AgentConnection] = {}
        self._initial_workers: list[Message] = []
        self._lock = threading.Lock()
        self._is_closed = False
        self._project_store = ProjectStore(notebook)
        self.context: ExecutorContext | None = None
        self.variables: dict[str, str] = {}
        """Digests of the environment variables that the notebook's kernel has."""
        self.listeners: dict[str, tuple[AgentConnection, Callable[[Message], None]]] = {}
        """For each job, its connection and the function that takes its messages."""
        self.external_paths = ExternalPaths(config.folder)
        self.cluster = DaskCluster(scheduler, config.lease)
        try:
            self.slots = Slots(self.cluster, config.lease)
        except BaseException:
            self.cluster.close()
            raise

    @cached_property
    def store(self) -> RemoteStore:
        return RemoteStore(self._config.location)

    def start_all(self) -> None:
        """Start an agent on every worker, so that what is wrong with one is said before any step runs."""
        config = self._config
        write_atomically(Path(config.token), b"")
        if config.store:
            self.store.write(config.key("token"), b"")
            self.file_sync = FileSync(self._notebook, config, self.store)
        deadline = time.monotonic() + min(_WAIT_FOR_WORKERS, config.lease)
        while not self.slots.machines():
            if time.monotonic() > deadline:
                address = self.cluster.address
                raise UsageError(f"The Dask cluster has no workers. Start one with: dask worker {address}")
            time.sleep(0.1)
        for connection in [self._connection(worker) for worker in self.slots.machines()]:
            connection.settled.wait()
            if connection.refusal:
                raise UsageError(
                    f"The Dask worker {connection.worker} cannot run steps. {connection.refusal}"
                )
        self._initial_workers = [connection.hello for connection in self.connections()]
        if not self._initial_workers:
            raise UsageError(f"No Dask worker answers: {', '.join(self._connections)}.")

    def connections(self) -> list[AgentConnection]:
        return [
            connection
            for connection in list(self._connections.values())
            if connection.hello and not connection.broken.is_set()
        ]

    def interpreters(self) -> set[str]:
        """What identifies the Python of each worker that was there at the start."""
        return {f"{hello['python']} {of_the_process(hello['variables'])}" for hello in self._initial_workers}

    def connection_to(self, worker: str) -> AgentConnection | None:
        """The connection to a worker.

        None if the worker turns out to be of no use; it is then not offered again.
        """
        connection = self._connection(worker)
        connection.settled.wait()
        problem = connection.refusal or ("It does not answer." if not connection.hello else None)
        # The cache has been told what the first workers have.
        is_mismatched = not problem and not any(
            all(connection.hello[fact] == hello[fact] for fact in ("python", "packages"))
            for hello in self._initial_workers
        )
        if is_mismatched:
            problem = "It joined during the run, with another Python or other packages."
        if problem:
            self.slots.exclude(worker, problem, is_mismatched)
            if self.context and not self._is_closed:
                self.context.notice(f"The Dask worker {worker} is not used. {problem}")
        elif connection.broken.is_set():
            connection.lost.wait()  # Then it may have a new agent, if it is still there.
        return None if problem or connection.broken.is_set() else connection

    def _connection(self, worker: str) -> AgentConnection:
        with self._lock:
            if worker not in self._connections or (
                self._connections[worker].lost.is_set() and not self._is_closed
            ):
                self._connections[worker] = AgentConnection(
                    self.cluster, worker, self._config, lambda: self.store, self._on_message
                )
            return self._connections[worker]

    def _on_message(self, connection: AgentConnection, message: Message) -> None:
        try:
            message = self._apply(connection, message)
        except (OSError, UsageError) as error:
            reason = f"What the step left on its worker could not be brought here: {error}"
            failure = executor_failure(error, "dask-error", reason)
            message = {"kind": "fault", "failure": failure, "job": message.get("job")}
        for job, (theirs, listener) in list(self.listeners.items()):
            # Steps that share a scratch folder cannot be told apart by their files.
            is_for_all = message["kind"] in ("lost", "fault", "clashed")
            if theirs is connection and (is_for_all or message.get("job") == job):
                listener(message)

    def _apply(self, connection: AgentConnection, message: Message) -> Message:
        """Write what a message brings, such as a log or files. Returns the message for the jobs."""
        if message["kind"] == "log" and self.context:
            attempt, folder = PurePath(message["folder"]), self.context.folder
            if attempt.name:  # Else it is the engine's own log.
                folder = self._project_store.run_folder(attempt.parent.name) / attempt.name
            path = folder / os.path.basename(message["name"])
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as log:
                log.write(b64decode(message["data"]))
        elif message["kind"] == "notice" and self.context:
            self.context.notice(message["text"])
        elif message["kind"] == "files":
            changes = {path: entry and decode(FileEntry, entry) for path, entry in message["changes"].items()}
            return {
                "kind": "clashed",
                "paths": self.file_sync.apply_changes(connection.name, changes, message["clashes"]),
            }
        return message

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        working = {connection for connection, _ in list(self.listeners.values())}
        for connection in self._connections.values():
            connection.end()
        for connection in self._connections.values():
            # One that does not answer is waited for only if a step may be alive there.
            if connection in working:
                connection.drained.wait()
            elif not connection.broken.is_set():
                connection.drained.wait(2)
        self.slots.close()
        self.cluster.close()
        shutil.rmtree(Path(self._config.token).parent, ignore_errors=True)
        if self._config.store:
            with suppress(RemoteStoreError):  # `gc` takes what is left.
                self.store.remove(self._config.key("").rstrip("/"))
