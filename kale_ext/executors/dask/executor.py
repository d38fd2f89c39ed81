"""The back end for a Dask cluster."""

import os
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from kale_ext.executors.base import Process, Site
from kale_ext.executors.dask.agent_config import Briefing
from kale_ext.executors.dask.env_vars import as_packages, digests_of
from kale_ext.executors.local.executor import LocalBackend
from kale_ext.model.errors import UsageError
from kale_ext.model.resources import Allotment, Capacity
from kale_ext.runs.request import Request
from kale_ext.store.project import Home
from kale_ext.store.remote import RemoteStore, location_of

if TYPE_CHECKING:
    from kale_ext.executors.dask.agent_pool import Fleet

_LEASE_SECONDS = 30.0


class DaskBackend:
    """Without an address the cluster is this machine, and a run that is wholly cached never starts it."""

    def __init__(self, request: Request) -> None:
        self._request = request
        kernel, folder, home = request.kernel, request.notebook.parent, Home(request.notebook)
        self._here = LocalBackend(kernel, folder, ())
        self._is_own = request.scheduler is None
        home.create()
        self._briefing = Briefing(
            run=os.urandom(12).hex(),
            folder=str(folder),
            home=str(home.folder),
            store=request.store and location_of(request.store, home.folder),
            python=kernel.python if self._is_own else None,
            variables=(kernel.variables if self._is_own else {})
            | {"PYTHONHASHSEED": kernel.environment()["PYTHONHASHSEED"]},
            shares_folder=self._is_own or os.environ.get("KALE_EXT_DASK_FOLDER") != "scratch",
            imports=request.plan.early_imports,
            lease=_lease(),
        )
        self._started: Fleet | None = None
        self._declared: set[str] = set()
        self._processes: list[Process] = []
        self._packages: dict[tuple[str, ...], dict[str, str]] = {}

    @cached_property
    def _store(self) -> RemoteStore:
        return RemoteStore(self._briefing.location)

    @property
    def _fleet(self) -> "Fleet":
        if not self._started:
            from kale_ext.executors.dask.agent_pool import Fleet  # Importing Dask takes a second.

            self._started = Fleet(self._request.notebook, self._request.scheduler, self._briefing)
            self._started.muster()
        return self._started

    def capacity(self) -> Capacity:
        if not self._is_own:
            machines = tuple(self._fleet.slots.machines().values())
            self._declared = set[str]().union(*machines)
            return Capacity(machines, is_cluster=True)
        if self._briefing.store:
            self._store.write("clock", b"")  # A store that refuses is reported before the run.
        return self._here.capacity()

    def interpreter(self) -> str:
        return self._here.interpreter() if self._is_own else "; ".join(sorted(self._fleet.interpreters()))

    def packages(self, search_path: tuple[str, ...]) -> dict[str, str]:
        """Where workers differ, all their versions."""
        if self._is_own:
            return self._here.packages(search_path)
        if search_path not in self._packages:
            asked = ((link.packages(search_path), link.hello["variables"]) for link in self._fleet.links())
            answers = [found | as_packages(variables) for found, variables in asked if found is not None]
            self._packages[search_path] = {
                module: " or ".join(sorted({found.get(module, "absent") for found in answers}))
                for module in set().union(*answers)
            }
        return self._packages[search_path]

    def claim_blobs(self, digests: Iterable[str]) -> dict[str, int]:
        return self._store.claim(digests) if self._briefing.store else self._here.claim_blobs(digests)

    def open(self, site: Site) -> None:
        self._site = self._fleet.site = site
        self._fleet.variables = digests_of(self._request.kernel.environment())

    def start(self, allotment: Allotment) -> Process:
        from kale_ext.executors.dask.remote_process import DaskProcess

        # What no worker declares, such as `db=1`, is for the driver's budget alone.
        amounts = {kind: amount for kind, amount in allotment.amounts.items() if kind in self._declared}
        self._processes.append(process := DaskProcess(self._fleet, allotment, amounts, self._site.report))
        return process

    def close(self) -> None:
        for process in self._processes:
            process.close()
        if fleet := self._started:
            self._started = None
            fleet.close()


def _lease() -> float:
    text = os.environ.get("KALE_EXT_DASK_LEASE", str(_LEASE_SECONDS))
    try:
        if 1 <= float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise UsageError(f"KALE_EXT_DASK_LEASE must be a number of seconds, 1 or more, not '{text}'.")
