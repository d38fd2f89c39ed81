"""Runs steps on the workers of a Dask cluster."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kale_ext.executors.base import ExecutorContext, Process
from kale_ext.executors.dask.cluster_source import ClusterSource
from kale_ext.executors.dask.config import RunConfig, seconds_from_environment
from kale_ext.executors.dask.env_vars import as_packages, digests_of, of_the_process
from kale_ext.executors.kernel import Kernel
from kale_ext.executors.local.executor import LocalExecutor
from kale_ext.model.changes import Change
from kale_ext.model.resources import Allocation, Capacity
from kale_ext.model.traces import Traces
from kale_ext.store.nested_runs import LOCKS_VARIABLE
from kale_ext.store.project import ProjectStore
from kale_ext.store.remote import RemoteStore, location_of

if TYPE_CHECKING:
    from kale_ext.executors.dask.process import DaskProcess
    from kale_ext.executors.dask.worker_pool import WorkerPool

_LEASE_SECONDS = 30.0
_BACKLOG = 4
"""Dask is given this many times the work that its workers can do at once, as only a queue makes it grow."""


class DaskExecutor:
    """The `Executor` for Dask.

    If the cluster is this machine, a run that is wholly cached never starts it.
    """

    def __init__(
        self,
        kernel: Kernel,
        notebook: Path,
        imports: tuple[str, ...],
        source: ClusterSource,
        store: str | None,
    ) -> None:
        self._kernel, self._notebook, self._source = kernel, notebook, source
        folder = notebook.parent
        project_store = ProjectStore(notebook)
        self._here = LocalExecutor(kernel, folder, ())
        self._is_own = source.is_own
        project_store.create()
        self._config = RunConfig(
            run=os.urandom(12).hex(),
            folder=str(folder),
            project_store=str(project_store.folder),
            store=store and location_of(store, project_store.folder),
            kernel=kernel if self._is_own else None,
            variables={
                "PYTHONHASHSEED": kernel.environment()["PYTHONHASHSEED"],
                LOCKS_VARIABLE: kernel.run_locks,
            },
            shares_folder=self._is_own or os.environ.get("KALE_EXT_DASK_FOLDER") != "scratch",
            imports=imports,
            lease=None if self._is_own else seconds_from_environment("KALE_EXT_DASK_LEASE", _LEASE_SECONDS),
        )
        self._started: WorkerPool | None = None
        self._processes: list[DaskProcess] = []
        self._packages: dict[tuple[tuple[str, ...], int], dict[str, str]] = {}
        self._installed: dict[tuple[str, ...], list[dict[str, str]]] = {}

    @cached_property
    def _store(self) -> RemoteStore:
        return RemoteStore(self._config.location)

    @property
    def _workers(self) -> "WorkerPool":
        if not self._started:
            from kale_ext.executors.dask.worker_pool import WorkerPool  # Importing Dask takes a second.

            self._started = WorkerPool(self._notebook, self._source, self._config)
        return self._started

    def wait_for_machines(self, notice: Callable[[str], None], gives_up: Callable[[], bool]) -> bool:
        if self._is_own:
            if self._config.store:
                self._store.write("clock", b"")  # A store that refuses is reported before the run.
            return True
        return bool(self._workers.infos) or self._workers.wait_for_workers(notice, gives_up)

    def capacity(self) -> Capacity:
        if self._is_own:
            return self._here.capacity()
        return Capacity(self._workers.tasks.machines, is_cluster=True, backlog=_BACKLOG)

    def interpreter(self) -> str:
        if self._is_own:
            return self._here.interpreter()
        return "; ".join(sorted({f"{i.python} {of_the_process(i.variables)}" for i in self._workers.infos}))

    def packages(self, search_path: tuple[str, ...]) -> dict[str, str]:
        """The releases installed on the workers, by module. Where workers differ, all their versions."""
        if self._is_own:
            return self._here.packages(search_path)
        infos = list(self._workers.infos)
        if (search_path, len(infos)) not in self._packages:
            if search_path not in self._installed:
                answers = list(self._answers("packages", search_path))
                self._installed[search_path] = answers or [info.packages for info in infos]
            variables = [as_packages(info.variables) for info in infos]
            self._packages[search_path, len(infos)] = _merged(self._installed[search_path]) | _merged(
                variables
            )
        return self._packages[search_path, len(infos)]

    def library_change(self, traces: Traces) -> Change | None:
        """None if any worker still has the files as they were. Their times differ from worker to worker."""
        if self._is_own:
            return self._here.library_change(traces)
        change: Change | None = Change("package", "no worker could be asked for its packages")
        for change in self._answers("library_change", replace(traces, input_files={}, output_files={})):
            if not change:
                break
        return change

    def _answers(self, method: str, argument: object) -> Iterator[Any]:
        """What each worker answers. With none left, as when a cluster has shrunk, the cache must miss."""
        from kale_ext.executors.dask.worker_connection import WorkerError

        if all(process.is_closed for process in self._processes):  # Else a step's task keeps a worker.
            self._workers.keep_one_worker()
        for connection in self._workers.connections():
            with suppress(WorkerError):
                yield connection.call(method, argument)

    def claim_blobs(self, digests: Iterable[str]) -> dict[str, int]:
        return self._store.claim(digests) if self._config.store else self._here.claim_blobs(digests)

    def open(self, context: ExecutorContext) -> None:
        self._workers.context = context
        if self._is_own:
            self._workers.wait_for_workers(context.notice, lambda: False)
        self._variables = digests_of(self._kernel.environment())

    def start(self, allocation: Allocation) -> Process:
        from kale_ext.executors.dask.process import DaskProcess

        self._workers.release_kept_worker()
        self._processes = [process for process in self._processes if not process.ended.is_set()]
        self._processes.append(DaskProcess(self._workers, allocation, self._variables))
        return self._processes[-1]

    def close(self) -> None:
        for process in self._processes:
            process.kill()
        if workers := self._started:
            self._started = None
            workers.close()


def _merged(answers: list[dict[str, str]]) -> dict[str, str]:
    names = set[str]().union(*answers)
    return {name: " or ".join(sorted({found.get(name, "absent") for found in answers})) for name in names}
