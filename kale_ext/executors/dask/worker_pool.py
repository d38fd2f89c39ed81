"""The workers that serve one run, and the logs and files that they send back."""

import os
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from kale_ext.executors.base import ExecutorContext, executor_failure
from kale_ext.executors.dask.cluster import ClusterSource, connect
from kale_ext.executors.dask.config import RunConfig
from kale_ext.executors.dask.dask_tasks import DaskTasks, TaskRequest
from kale_ext.executors.dask.file_sync.driver_side import FileSync
from kale_ext.executors.dask.file_sync.external_paths import ExternalPaths
from kale_ext.executors.dask.file_sync.listing import Files
from kale_ext.executors.dask.messages import JobMessage, Log, Message, WorkerInfo
from kale_ext.executors.dask.worker_connection import WorkerConnection, WorkerError
from kale_ext.model.errors import UsageError
from kale_ext.model.run import Failure
from kale_ext.store.project import ProjectStore
from kale_ext.store.remote import RemoteStore, RemoteStoreError, map_in_threads
from kale_ext.util.atomic_write import write_atomically

_OWN_TIMEOUT = 60.0
MISMATCHED = "It joined during the run, with another Python or other packages."


class FileConflict(NamedTuple):
    """The paths that a worker's steps changed while they also changed elsewhere."""

    paths: list[str]


class Lost(NamedTuple):
    """The worker is gone, and its steps are dead."""


JobEvent = JobMessage | FileConflict | Lost | Failure


class WorkerPool:
    """The cluster, a connection to each worker that has been used, and what all jobs share."""

    context: ExecutorContext
    """Set before the first job starts."""

    def __init__(self, notebook: Path, source: ClusterSource, config: RunConfig) -> None:
        self._config, self._project_store = config, ProjectStore(notebook)
        self.infos: list[WorkerInfo] = []
        """The environment of every worker that has been admitted."""
        self.listeners: dict[str, tuple[WorkerConnection, Callable[[JobEvent], None]]] = {}
        """For each job, its connection and the function that takes its news."""
        self.external_paths = ExternalPaths(config.folder)
        self.lost_parts: set[str] = set()
        """The ids of the parts that were lost while they worked in the notebook's own folder."""
        self.appended_again: set[str] = set()
        """The files that such parts appended to in their second run, and perhaps in their first."""
        self._connections: dict[str, WorkerConnection] = {}
        self._connecting: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._is_closed = False
        self._keeper: Any = None
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, Path(config.token).parent, ignore_errors=True)
            write_atomically(Path(config.token), b"")
            cluster = stack.enter_context(connect(source))
            if config.store:
                store = RemoteStore(config.store)
                store.write(config.key("token"), b"")
                stack.callback(self._remove_run_keys, store)
                self.file_sync = FileSync(notebook, config, store)
            self.tasks = DaskTasks(cluster, config.lease or _OWN_TIMEOUT)
            stack.callback(self.tasks.close)
            self._opened = stack.pop_all()

    def connections(self) -> list[WorkerConnection]:
        return [each for each in list(self._connections.values()) if not each.broken.is_set()]

    def wait_for_workers(self, notice: Callable[[str], None], gives_up: Callable[[], bool]) -> bool:
        """Connect to all workers, if to none yet, so that what is wrong with one is said before a step runs.

        A cluster with no worker is given a task, which makes an adaptive one grow.
        """
        while not self.connections():
            started = None
            if not self.tasks.workers().keys() - self.tasks.excluded.keys():
                started = self.tasks.start(TaskRequest("kale_ext_start"), notice, gives_up)
                if not started:
                    return False
            try:
                connect_to = partial(self.connection_to, is_first=not self.infos)
                workers = self.tasks.workers(max_age=0).keys() - self.tasks.excluded.keys()
                map_in_threads(connect_to, workers)
                self.keep_one_worker()
            finally:
                if started:
                    started[0].release()
            if gives_up():
                break
        return bool(self.connections())

    def keep_one_worker(self) -> None:
        """Keep an adaptive cluster from shrinking to nothing, as the cache must be able to ask a worker."""
        if not self._keeper and not self.tasks.cluster.is_own and (connections := self.connections()):
            self._keeper = self.tasks.keep("kale_ext", connections[0].address)

    def release_kept_worker(self) -> None:
        keeper, self._keeper = self._keeper, None
        if keeper:
            keeper.release()

    def connection_to(self, address: str, is_first: bool = False) -> WorkerConnection | None:
        """The connection to a worker. None if that is of no use; it then gets no more tasks."""
        with self._connecting[address]:
            if old := self._connections.get(address):
                if not old.broken.is_set():
                    return old
                old.lost.wait()
            if self._is_closed or address in self.tasks.excluded:
                return None
            connection = WorkerConnection(self.tasks.cluster.client, self.tasks.plugin, address, self._config)
            try:
                connection.open(self._on_message)
            except WorkerError as error:
                if is_first and not error.__cause__:
                    raise UsageError(f"The Dask worker {address} cannot run steps. {error}") from None
                self._exclude(address, str(error))
                return None
            self._connections[address] = connection
            # The cache has been told what the first workers have.
            if not is_first and not any(connection.info[:2] == info[:2] for info in self.infos):
                connection.close()
                connection.lost.wait()
                self._exclude(address, MISMATCHED)
                return None
            self.infos.append(connection.info)
            return connection

    def _exclude(self, address: str, reason: str) -> None:
        self.tasks.excluded[address] = reason
        if hasattr(self, "context") and not self._is_closed:
            self.context.notice(f"The Dask worker {address} is not used. {reason}")

    def _on_message(self, connection: WorkerConnection, message: Message | None) -> None:
        event: JobEvent | None
        try:
            event = self._apply(connection, message)
        except Exception as error:  # Whatever it is, the jobs must not wait for ever.
            reason = f"What the step left on its worker could not be brought here: {error}"
            event = executor_failure(error, "dask-error", reason)
        # Steps that share a scratch folder cannot be told apart by their files, so some news is for all.
        for job, (theirs, listener) in list(self.listeners.items()):
            if event is not None and theirs is connection and getattr(event, "job", job) == job:
                listener(event)

    def _apply(self, connection: WorkerConnection, message: Message | None) -> JobEvent | None:
        """Write what a message brings, such as a log or files. Returns the news for the jobs."""
        if message is None:
            if connection.was_silent:  # Dask gives a frozen worker tasks for five more minutes.
                self.tasks.exclude_while_silent(connection.address)
            return Lost()
        if isinstance(message, Files):
            return FileConflict(
                self.file_sync.apply_changes(connection.name, message.changes, message.clashes)
            )
        if not isinstance(message, Log):
            return message
        attempt, folder = PurePath(message.folder), self.context.folder
        if attempt.name:
            folder = self._project_store.run_folder(attempt.parent.name) / attempt.name
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / os.path.basename(message.name)).open("ab") as log:
            log.write(message.data)
        return None

    def _remove_run_keys(self, store: RemoteStore) -> None:
        with suppress(RemoteStoreError):  # `gc` takes what is left.
            store.remove(self._config.key("").rstrip("/"))

    def close(self) -> None:
        self._is_closed = True
        self.release_kept_worker()
        working = {connection for connection, _ in list(self.listeners.values())}
        connections = list(self._connections.values())
        for connection in connections:
            connection.close()
        for connection in connections:
            # One that does not answer is waited for only if a step may be alive there.
            if connection in working or not connection.broken.is_set():
                connection.lost.wait(None if connection in working else 2)
        self._opened.close()
