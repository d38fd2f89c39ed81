"""What the RPC methods of one server share: its root folder, its threads, its runs and sweeps."""

import asyncio
import copy
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from kale_ext.api.pipeline import Pipeline
from kale_ext.model.errors import KaleError
from kale_ext.model.run import RunRecord
from kale_ext.model.sweep import SweepRecord
from kale_ext.server.background import Backgrounds
from kale_ext.server.methods.common import NotebookParams
from kale_ext.server.path_guard import Root
from kale_ext.store.project import LOCK_FILE, RUN_FILE, ProjectStore

Outcome = TypeVar("Outcome")
Arguments = TypeVarTuple("Arguments")

UNSAVED_NOTEBOOK = "Untitled.ipynb"


class NeedsExecuteError(KaleError):
    """With these parameters, a method would do more than its action allows. The text says what."""


class Workspace:
    def __init__(self, root: Path | str, log: logging.Logger) -> None:
        self.root = Root(root)
        self.runs = Backgrounds[RunRecord]("run", log)
        self.sweeps = Backgrounds[SweepRecord]("sweep", log)
        # Few, because each busy thread competes with the event loop for the interpreter lock;
        # our own, so that a queue of our calls does not hold up Jupyter's file requests.
        self._threads = ThreadPoolExecutor(max_workers=3, thread_name_prefix="kale")
        self.may_execute = False

    def executing(self) -> "Workspace":
        """The same, for a caller who is known to have that permission."""
        (widened := copy.copy(self)).may_execute = True
        return widened

    async def in_thread(self, work: Callable[[*Arguments], Outcome], *arguments: *Arguments) -> Outcome:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    def open(self, params: NotebookParams) -> Pipeline:
        path = self.root.locate_notebook(params.path or UNSAVED_NOTEBOOK)
        home = self._home_of(path)
        self.root.check_link(home / "lessons")
        self.root.check_link(home / "lessons" / f"{path.name}.json")
        overrides = params.notebook_metadata_overrides
        return Pipeline.open(path, content=params.notebook, overrides=overrides, confine=self._confine)

    def _confine(self, path: Path) -> None:
        # The folder too: a link in a folder outside may lead back in.
        for checked in (path, path if path == self.root.folder else path.parent):
            self.root.locate(checked, "The path of the referenced notebook")

    def _home_of(self, notebook: Path) -> Path:
        if not (home := ProjectStore(notebook)).is_beside:
            return home.folder
        return self.root.locate(home.folder, "The folder of the notebook's runs")

    # `.kale/` may hold a hundred thousand files, so each call checks only the links that it can meet.

    def locate_with_runs(self, path: str, *run_ids: str) -> Path:
        """The notebook, for a caller who will read the records of its runs, and all the files of these."""
        notebook = self.root.locate_notebook(path)
        self.root.check_links(home := self._home_of(notebook), depth=1)
        for run in home.glob("runs/*"):
            for used in (run, run / RUN_FILE, run / LOCK_FILE):
                self.root.check_link(used)
        for run_id in run_ids:
            self.root.check_links(ProjectStore(notebook).run_folder(run_id))
        return notebook

    def locate_for_running(self, path: str) -> Path:
        """For a caller who will also use the cache."""
        notebook = self.locate_with_runs(path)
        self.root.check_links(ProjectStore(notebook).folder, but=("runs",))
        return notebook

    def locate_with_everything(self, path: str) -> Path:
        """For a caller who may look into any run."""
        notebook = self.root.locate_notebook(path)
        self.root.check_links(self._home_of(notebook))
        return notebook

    async def close(self) -> None:
        await asyncio.gather(self.runs.close(), self.sweeps.close())
        self._threads.shutdown(wait=False, cancel_futures=True)
