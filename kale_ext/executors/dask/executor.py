"""Runs steps on the workers of a Dask cluster."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from kale_ext.executors.base import ExecutorContext, Process
from kale_ext.executors.dask.agent_config import AgentConfig
from kale_ext.executors.dask.env_vars import as_packages, digests_of
from kale_ext.executors.kernel import Kernel
from kale_ext.executors.local.executor import LocalExecutor
from kale_ext.model.changes import Change
from kale_ext.model.errors import UsageError
from kale_ext.model.resources import Allocation, Capacity
from kale_ext.model.traces import Traces
from kale_ext.store.nested_runs import LOCKS_VARIABLE
from kale_ext.store.project import ProjectStore
from kale_ext.store.remote import RemoteStore, location_of

if TYPE_CHECKING:
    from kale_ext.executors.dask.agent_pool import AgentPool

_LEASE_SECONDS = 30.0


class DaskExecutor:
    """The `Executor` for Dask.

    Without an address the cluster is this machine, and a run that is wholly cached never starts it.
    """

    def __init__(
        self, kernel: Kernel, notebook: Path, imports: tuple[str, ...], address: str | None, store: str | None
    ) -> None:
        self._kernel, self._notebook, self._address = kernel, notebook, address
        folder = notebook.parent
        project_store = ProjectStore(notebook)
        self._here = LocalExecutor(kernel, folder, ())
        self._is_own = address is None
        project_store.create()
        self._config = AgentConfig(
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
            lease=_lease(),
        )
        self._started: AgentPool | None = None
        self._declared: set[str] = set()
        self._processes: list[Process] = []
        self._packages: dict[tuple[str, ...], dict[str, str]] = {}

    @cached_property
    def _store(self) -> RemoteStore:
        return RemoteStore(self._config.location)

    @property
    def _agents(self) -> "AgentPool":
        if not self._started:
            from kale_ext.executors.dask.agent_pool import AgentPool  # Importing Dask takes a second.

            self._started = AgentPool(self._notebook, self._address, self._config)
            self._started.start_all()
        return self._started

    def capacity(self) -> Capacity:
        if not self._is_own:
            machines = tuple(self._agents.slots.machines().values())
            self._declared = set[str]().union(*machines)
            return Capacity(machines, is_cluster=True)
        if self._config.store:
            self._store.write("clock", b"")  # A store that refuses is reported before the run.
        return self._here.capacity()

    def interpreter(self) -> str:
        return self._here.interpreter() if self._is_own else "; ".join(sorted(self._agents.interpreters()))

    def packages(self, search_path: tuple[str, ...]) -> dict[str, str]:
        """The releases installed on the workers, by module. Where workers differ, all their versions."""
        if self._is_own:
            return self._here.packages(search_path)
        if search_path not in self._packages:
            asked = (
                (connection.packages(search_path), connection.hello["variables"])
                for connection in self._agents.connections()
            )
            answers = [found | as_packages(variables) for found, variables in asked if found is not None]
            self._packages[search_path] = {
                module: " or ".join(sorted({found.get(module, "absent") for found in answers}))
                for module in set().union(*answers)
            }
        return self._packages[search_path]

    def library_change(self, traces: Traces) -> Change | None:
        """None if any worker still has the files as they were. Their times differ from worker to worker."""
        if self._is_own:
            return self._here.library_change(traces)
        change: Change | None = Change("package", "no worker could be asked for its packages")
        for connection in self._agents.connections():
            if not (change := connection.library_change(traces)):
                break
        return change

    def claim_blobs(self, digests: Iterable[str]) -> dict[str, int]:
        return self._store.claim(digests) if self._config.store else self._here.claim_blobs(digests)

    def open(self, context: ExecutorContext) -> None:
        self._context = self._agents.context = context
        self._agents.variables = digests_of(self._kernel.environment())

    def start(self, allocation: Allocation) -> Process:
        from kale_ext.executors.dask.remote_process import DaskProcess

        # What no worker declares, such as `db=1`, is for the scheduler's budget alone.
        amounts = {kind: amount for kind, amount in allocation.amounts.items() if kind in self._declared}
        process = DaskProcess(self._agents, allocation, amounts, self._context.report)
        self._processes.append(process)
        return process

    def close(self) -> None:
        for process in self._processes:
            process.close()
        if agents := self._started:
            self._started = None
            agents.close()


def _lease() -> float:
    text = os.environ.get("KALE_EXT_DASK_LEASE", str(_LEASE_SECONDS))
    try:
        if 1 <= float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise UsageError(f"KALE_EXT_DASK_LEASE must be a number of seconds, 1 or more, not '{text}'.")
