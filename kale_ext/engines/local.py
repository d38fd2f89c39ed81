"""The back end for this machine."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from kale_ext.engines.backend import Process, Site
from kale_ext.engines.installed import forget_packages, interpreter_of, packages_on
from kale_ext.engines.kernel import Kernel
from kale_ext.engines.processes import Starter, starter_for
from kale_ext.model.allotment import Allotment, Capacity
from kale_ext.store.blobs import Blobs
from kale_ext.store.home import blobs_of


class LocalBackend:
    def __init__(self, kernel: Kernel, folder: Path, imports: tuple[str, ...]) -> None:
        self._kernel, self._folder, self._imports = kernel, folder, imports
        self._starters: dict[frozenset[tuple[str, str]], Starter] = {}
        self._opened = ExitStack()
        forget_packages()

    def capacity(self) -> Capacity:
        return Capacity(({"cpu": len(os.sched_getaffinity(0))},))

    def interpreter(self) -> str:
        return interpreter_of(self._kernel.python)

    def packages(self, search_path: tuple[str, ...]) -> dict[str, str]:
        return packages_on(search_path)

    def claim_blobs(self, digests: Iterable[str]) -> dict[str, int]:
        return Blobs([blobs_of(self._folder)]).claim(digests)

    def open(self, site: Site) -> None:
        self._report = site.report
        self._log = self._opened.enter_context((site.folder / "engine.log").open("ab"))

    def start(self, allotment: Allotment) -> Process:
        # Libraries read their thread counts when imported, so each environment has its own launcher.
        key = frozenset(allotment.variables.items())
        if key not in self._starters:
            kernel = replace(self._kernel, variables=self._kernel.variables | allotment.variables)
            self._starters[key] = starter_for(kernel, self._folder, self._imports, self._log, self._report)
            self._opened.callback(self._starters[key].stop)
        return self._starters[key].start()

    def close(self) -> None:
        self._opened.close()
