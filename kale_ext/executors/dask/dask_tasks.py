"""Submits the Dask tasks of a run. Dask's scheduler decides when and where each one starts."""

import io
import os
import sys
import threading
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle

from kale_ext.executors.dask import plugin
from kale_ext.executors.dask.cluster import Cluster
from kale_ext.executors.dask.gpus import our_name
from kale_ext.model.errors import NoWorkerError, UsageError
from kale_ext.resources.names import CPU, MEMORY
from kale_ext.store.blobs import digest_of

_PACKAGE = Path(__file__).parents[2]
_SHIPPED_PACKAGES = ("util", "masking", "libraries", "model", "resources", "store", "worker", "executors")
_POLL_SECONDS = 0.5

cloudpickle.register_pickle_by_value(plugin)


@dataclass(frozen=True, slots=True)
class TaskRequest:
    """What a Dask task asks for. The dashboard shows its `name`."""

    name: str
    amounts: dict[str, float] = field(default_factory=dict)
    priority: int = 0
    worker: str | None = None
    """The address of the only worker that will do."""


class DaskTasks:
    """Registers our plugin, submits tasks, and keeps what Dask's scheduler says of its workers."""

    def __init__(self, cluster: Cluster, timeout: float) -> None:
        self.cluster, self._client, self._timeout = cluster, cluster.client, timeout
        self.excluded: dict[str, str] = {}
        """The workers that must get no task, each with the reason."""
        self.names: dict[str, str] = {}
        """The Dask name of each worker that has been seen, by address."""
        self.machines: tuple[dict[str, float], ...] = ()
        """What each worker had when the cluster was at its largest."""
        self._last_heartbeats: dict[str, float | None] = {}
        self._spellings: dict[str, str] = {}
        self._workers: dict[str, dict[str, float]] = {}
        self._idle: set[str] = set()
        """The workers that had no task to run at their last heartbeat."""
        self._paused: set[str] = set()
        """The workers that start no task, as they are short of memory."""
        self._refreshed, self._refreshing = 0.0, threading.Lock()
        self._places: dict[str, str | None] = {}
        self._started = threading.Condition()
        self._check_python()
        archive = _archive(() if cluster.is_own else _SHIPPED_PACKAGES)
        self.plugin = f"kale-ext-{digest_of(archive)}"

        async def register() -> None:
            await self._client.register_plugin(plugin.CodePlugin(self.plugin, archive))

        with suppress(TimeoutError):  # A worker is frozen. The others have the plugin.
            self._client.sync(register, callback_timeout=timeout)
        _listeners_of(self._client).add(self._on_start)
        self.workers(max_age=0)

    def close(self) -> None:
        _listeners_of(self._client).discard(self._on_start)

    def workers(self, max_age: float = _POLL_SECONDS) -> dict[str, dict[str, float]]:
        """The resources of each live worker, by address. Empty if Dask's scheduler does not answer."""
        with self._refreshing:
            if time.monotonic() - self._refreshed >= max_age:
                found: dict[str, Any] = {}
                with suppress(OSError, RuntimeError, AttributeError):
                    scheduler: Any = self._client.scheduler  # `scheduler_info` names only five workers.
                    found = self._client.sync(scheduler.identity, callback_timeout=self._timeout)["workers"]
                self._refreshed = time.monotonic()
                self._workers = {
                    address: self._amounts_of(info)
                    for address, info in sorted(found.items())
                    if self._is_usable(address, info)
                }
                self._idle = {address for address, info in found.items() if _is_idle(info)}
                self._paused = {address for address, info in found.items() if info["status"] == "paused"}
                if len(self._workers) >= len(self.machines):
                    self.machines = tuple(self._workers.values())
            return self._workers

    def start(
        self, request: TaskRequest, notice: Callable[[str], None], gives_up: Callable[[], bool]
    ) -> tuple[Any, str] | None:
        """Submit a task, and return its future and its worker's address once it has started there.

        Returns None if the caller `gives_up`. Raises NoWorkerError, as Dask would wait for ever.
        """
        future, submitted_for, could_start, fit = None, None, time.monotonic(), set[str]()
        submitted, patience = time.monotonic(), 2 * _POLL_SECONDS
        try:
            while not gives_up():
                workers, before = self.workers(), fit
                if self._client.status in ("closing", "closed"):
                    raise NoWorkerError("The Dask scheduler is gone, or its client has been closed.")
                allowed = {request.worker} if request.worker else workers.keys() - self.excluded.keys()
                fit = {each for each in allowed & workers.keys() if _fits(request.amounts, workers[each])}
                # Restrictions would keep a task from the workers that an adaptive cluster starts for it.
                is_restricted = request.worker or self.excluded.keys() & workers.keys()
                only = sorted(allowed) if is_restricted else None
                # Dask moves a task to an idle worker only from one that has more tasks than threads.
                is_misplaced = len(fit) > 1 and fit & self._idle and time.monotonic() - submitted > patience
                if is_misplaced:
                    patience *= 2
                # Dask does not look at waiting tasks again when the plugin declares a new worker's resources.
                if future is None or only != submitted_for or (fit and not fit & before) or is_misplaced:
                    self._forget(future)
                    submitted = time.monotonic()
                    future, submitted_for = self._submit(request, only) if only != [] else None, only
                if future and future.status == "error":
                    raise UsageError(f"Dask could not run our task: {future.exception()!r}")
                if address := self._wait_for_start(future):
                    started, future = future, None
                    return started, address
                if future and future.done() and future.status != "error":  # Cancelled, as by a restart
                    self._forget(future)
                    future = None
                if fit - self._paused:
                    could_start = time.monotonic()
                else:
                    self._while_waiting(request, time.monotonic() - could_start, notice)
            return None
        finally:
            self._forget(future)

    def exclude_while_silent(self, address: str) -> None:
        """Give a worker no task until Dask's scheduler hears from it again."""
        self.excluded[address], self._last_heartbeats[address] = "It does not answer.", None
        self.cluster.supply.discard(self.names.get(address, ""))

    def declared(self, amounts: dict[str, float]) -> dict[str, float]:
        """The amounts of what any worker has ever declared. The others are for the run's budget alone."""
        return {kind: amount for kind, amount in amounts.items() if kind in self._spellings}

    def keep(self, name: str, worker: str) -> Any:
        """Submit a task that keeps an adaptive cluster from retiring a worker, until it is released."""
        key = f"{name}-waits-{os.urandom(16).hex()}"
        function = plugin.task_function(self.plugin, key, is_idle=True)
        return self._client.submit(function, key=key, workers=[worker])

    def _submit(self, request: TaskRequest, workers: list[str] | None) -> Any:
        resources = {
            self._spellings[kind]: round(1000 * amount) if kind == CPU else amount
            for kind, amount in request.amounts.items()
            if amount and not self.cluster.is_own
        }
        # The dashboard cuts a key at the first word that is not all letters.
        key = f"{request.name.replace('-', '_')}-0{os.urandom(16).hex()}"
        self._places[key] = None
        function = plugin.task_function(self.plugin, key, is_idle=False)
        options = {"workers": workers, "resources": resources or None, "priority": request.priority}
        return self._client.submit(function, key=key, **options)

    def _wait_for_start(self, future: Any) -> str | None:
        """The address of the task's worker, if the task starts within a moment."""
        key = future.key if future else ""
        with self._started:
            has_started = self._started.wait_for(lambda: self._places.get(key), _POLL_SECONDS)
            return self._places.pop(key) if has_started else None

    def _forget(self, future: Any) -> None:
        if future:
            with self._started:
                del self._places[future.key]
            future.release()

    def _on_start(self, key: str, worker: str) -> None:
        with self._started:
            if key in self._places:
                self._places[key] = worker
                self._started.notify_all()

    def _while_waiting(self, request: TaskRequest, seconds: float, notice: Callable[[str], None]) -> None:
        if self._client.status != "running":
            if seconds > self._timeout:
                raise NoWorkerError("The Dask scheduler does not answer.")
            return
        try:
            self.cluster.supply.while_waiting(seconds, notice)
        except UsageError as error:
            wanted = described(request.amounts)
            unused = [
                f"{address}: {why}" for address, why in self.excluded.items() if address in self._workers
            ]
            unused += [
                f"{address}: Dask has paused it, as it is short of memory." for address in self._paused
            ]
            sentences = [str(error), *([f"The step needs {wanted}."] if wanted else []), *unused]
            raise NoWorkerError(" ".join(sentences)) from None

    def _is_usable(self, address: str, info: dict[str, Any]) -> bool:
        self.names[address] = str(info["name"])
        if self._last_heartbeats.get(address) not in (None, info["last_seen"]):
            del self._last_heartbeats[address], self.excluded[address]
        elif address in self._last_heartbeats:
            self._last_heartbeats[address] = info["last_seen"]
        return info["status"] in ("running", "paused") and plugin.MILLICORES in info["resources"]

    def _amounts_of(self, info: dict[str, Any]) -> dict[str, float]:
        resources = dict(info["resources"])
        cores, memory = resources.pop(plugin.MILLICORES) / 1000, resources.pop(plugin.BYTES)
        self._spellings |= {our_name(name): name for name in resources}
        self._spellings |= {CPU: plugin.MILLICORES, MEMORY: plugin.BYTES}
        return {our_name(name): amount for name, amount in resources.items()} | {CPU: cores, MEMORY: memory}

    def _check_python(self) -> None:
        """Refuse a worker with another version of Python, which code that travels by value would crash."""
        code, ours = "'%d.%d' % __import__('sys').version_info[:2]", "{}.{}".format(*sys.version_info)
        versions = {}
        with suppress(TimeoutError):
            versions = self._client.run(eval, code, on_error="ignore", callback_timeout=self._timeout)
        for address, theirs in versions.items():
            if theirs != ours:
                problem = f"It runs Python {theirs}, and Dask needs the same as here, {ours}."
                raise UsageError(f"The Dask worker {address} cannot run steps. {problem}")


def described(amounts: dict[str, float]) -> str:
    return ", ".join(f"{kind}={amount:g}" for kind, amount in amounts.items())


def _is_idle(info: dict[str, Any]) -> bool:
    counts = info["metrics"].get("task_counts", {})
    return info["status"] == "running" and not any(map(counts.get, ("executing", "ready", "constrained")))


def _fits(amounts: dict[str, float], has: dict[str, float]) -> bool:
    return all(has.get(kind, 0) >= amount for kind, amount in amounts.items())


def _listeners_of(client: Any) -> set[Callable[[str, str], None]]:
    """Those who are told where tasks start. A client has one handler for a topic, and runs may share it."""
    listeners: set[Callable[[str, str], None]] = vars(client).setdefault("kale_ext_listeners", set())

    async def tell(event: tuple[float, dict[str, str]]) -> None:
        for listener in list(listeners):
            listener(event[1]["key"], event[1]["worker"])

    if not vars(client).get("kale_ext_handler"):
        client.kale_ext_handler = tell
        client.subscribe_topic(plugin.TOPIC, tell)
    return listeners


def _archive(packages: tuple[str, ...]) -> bytes:
    """Our source as a zip file, so that workers need no kale-ext."""
    paths = (path for name in packages for path in sorted((_PACKAGE / name).rglob("*.py")))
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path in (_PACKAGE / "__init__.py", *paths):
            entry = zipfile.ZipInfo(path.relative_to(_PACKAGE.parent).as_posix())
            archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED, compresslevel=1)
    return data.getvalue()
