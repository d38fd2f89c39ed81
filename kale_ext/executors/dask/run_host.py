"""All that one run has on one Dask worker. The driver calls its public methods through the plugin."""

import json
import os
import platform
import shutil
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import dask.config
import psutil

from kale_ext.executors.dask.config import RunConfig
from kale_ext.executors.dask.env_vars import digests_of
from kale_ext.executors.dask.file_sync.external_paths import disks_identity
from kale_ext.executors.dask.gpus import GpuPool
from kale_ext.executors.dask.job_runner import JobRunner
from kale_ext.executors.dask.lease import start_guard
from kale_ext.executors.dask.messages import POLL_SECONDS, Assignment, Message, WorkerInfo
from kale_ext.executors.installed_packages import UNVERSIONED, packages_on
from kale_ext.executors.kernel import Kernel
from kale_ext.model.changes import library_change
from kale_ext.model.errors import UsageError
from kale_ext.store.remote import RemoteStore

_GIVE_STORE = "Give --store a folder or a URL that this machine and all workers can reach."


class RunHost:
    """Checks that the run's steps can work here, keeps its lease, and queues messages for the driver."""

    packages = staticmethod(packages_on)
    library_change = staticmethod(library_change)

    def __init__(self, name: str, worker: Any, plugin: Any) -> None:
        self._name, self._worker, self._plugin = name, worker, plugin
        self._outbox: SimpleQueue[Message | None] = SimpleQueue()
        self._opened, self._closing = ExitStack(), threading.Lock()
        self._is_finished = False

    def open(self, config: RunConfig) -> tuple[WorkerInfo, float]:
        """Get ready, and return the worker's environment and clock. Raises UsageError if steps cannot run."""
        try:
            return self._open(config), time.monotonic()
        except BaseException:
            self.close()
            raise

    def _open(self, config: RunConfig) -> WorkerInfo:
        self._lease, local = config.lease, self._worker.local_directory
        sees_folder = config.shares_folder and os.path.exists(config.token)
        if not sees_folder and not config.store:
            raise UsageError(f"It does not see the notebook's folder, {config.folder}. {_GIVE_STORE}")
        store = RemoteStore(config.store) if config.store else None
        if store and store.size(config.key("token")) is None:
            problem = f"It does not see the store {config.store}, or sees another of that name."
            raise UsageError(f"{problem} {_GIVE_STORE}")
        root = Path(tempfile.mkdtemp(prefix="kale-ext-scratch-", dir=local)).resolve()
        self._opened.callback(shutil.rmtree, root, ignore_errors=True)
        if config.lease:
            keys = config.key("token"), config.key(f"ended-{self._name}")
            self._guard = start_guard(time.monotonic() + config.lease, config.location, *keys)
            assert self._guard.stdin
            self._opened.callback(self._guard.stdin.close)
        environment = _environment(self._worker)
        kernel = config.kernel or Kernel(sys.executable, config.variables, inherited=environment)
        gpus, scheduler = GpuPool.of(self._worker), self._worker.scheduler.address
        self._jobs = JobRunner(
            config, kernel, root, store, sees_folder, gpus, self._outbox.put, self._tell_guard, scheduler
        )
        self._opened.callback(self._jobs.close)
        if config.lease:
            threading.Thread(target=self._close_with_guard, daemon=True).start()
        return WorkerInfo(
            python=f"{sys.implementation.name} {sys.version} {platform.machine()}",
            packages=_releases(),
            variables=digests_of(environment),
            disks=disks_identity(),
            scratch=None if sees_folder else str(root),
        )

    def messages(self, clock: float, seconds: float) -> tuple[list[Message | None], float]:
        """Wait up to `seconds` for messages, and return them with this machine's clock.

        `clock` is the last reading that reached the driver, and the lease runs from then. So a driver that
        has heard nothing for a lease knows that the steps here are dead, however late its calls arrive.
        """
        self._tell_guard(deadline=clock + (self._lease or 0))
        found: list[Message | None] = []
        end = time.monotonic() + seconds
        while not found and time.monotonic() < end:
            with suppress(Empty):
                found.append(self._outbox.get(timeout=POLL_SECONDS))
            self._jobs.send_logs()
            found += [self._outbox.get() for _ in range(self._outbox.qsize())]
        if None in found:
            if self._lease and self._is_finished:
                self._guard.kill()
            self.close()
        return found, time.monotonic()

    def assign(self, key: str | None, assignment: Assignment) -> None:
        """Give the Dask task with this key its work. With no key, the work gets a thread of its own."""
        work = self._jobs.accept(assignment, is_in_task=key is not None)
        if key is None:
            threading.Thread(target=work, args=(lambda: True,), daemon=True).start()
        elif inbox := self._plugin.inboxes.get(key):
            inbox.put(work)
        else:  # Somebody has cancelled the task.
            work(lambda: False)

    def go_on(self, job: str) -> None:
        self._jobs.go_on(job)

    def end_job(self, job: str, at_once: bool) -> None:
        self._jobs.end(job, at_once)

    def finish(self) -> None:
        """End the steps on the driver's word. The last message, None, says that they are dead."""
        self._jobs.close()
        self._jobs.send_logs()
        self._is_finished = True
        self._outbox.put(None)

    def close(self) -> None:
        with self._closing:
            self._opened.close()
            self._plugin.hosts.pop(self._name, None)
            self._outbox.put(None)

    def _close_with_guard(self) -> None:
        self._guard.wait()
        self.close()

    def _tell_guard(self, **told: float) -> None:
        """Raises an error once the lease has run out."""
        if self._lease and self._guard.stdin:
            self._guard.stdin.write(f"{json.dumps(told)}\n".encode())


def _releases() -> dict[str, str]:
    """What the folders with releases hold. Dask's own folders on the path differ for each worker."""
    folders = [path for path in sys.path if set(packages_on((path,)).values()) - {UNVERSIONED}]
    return packages_on(tuple(folders))


def _environment(worker: Any) -> dict[str, str]:
    """The worker's environment without what a nanny has set.

    One BLAS thread gives other last digits than a kernel's many.
    """
    environment = dict(os.environ)
    if worker.nanny:
        original: dict[str, str] = {}
        with suppress(psutil.Error):
            original = psutil.Process(os.getppid()).environ()
        for name, value in dask.config.get("distributed.nanny.pre-spawn-environ").items():
            if name not in original and environment.get(name) == str(value):
                del environment[name]
        for name in ("DASK_INTERNAL_INHERIT_CONFIG", "DASK_PARENT", "__DASK_PARENT_PID"):
            environment.pop(name, None)
    return environment
