"""What the RPC methods of one server share: its root folder, its threads, its runs and sweeps."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from kale_ext.model.run import RunRecord
from kale_ext.model.sweep import SweepRecord
from kale_ext.service.background import Backgrounds
from kale_ext.service.confinement import Root
from kale_ext.service.messages import NotebookParams
from kale_ext.service.pipeline import Pipeline
from kale_ext.store.home import Home

Outcome = TypeVar("Outcome")
Arguments = TypeVarTuple("Arguments")

UNSAVED_NOTEBOOK = "Untitled.ipynb"


class Workspace:
    def __init__(self, root: Path | str, log: logging.Logger) -> None:
        self.root = Root(root)
        self.runs = Backgrounds[RunRecord]("run", log)
        self.sweeps = Backgrounds[SweepRecord]("sweep", log)
        # Few, because each busy thread competes with the event loop for the interpreter lock;
        # our own, so that a queue of our calls does not hold up Jupyter's file requests.
        self._threads = ThreadPoolExecutor(max_workers=3, thread_name_prefix="kale")

    async def in_thread(self, work: Callable[[*Arguments], Outcome], *arguments: *Arguments) -> Outcome:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    def open(self, params: NotebookParams) -> Pipeline:
        path = self.root.locate_notebook(params.path or UNSAVED_NOTEBOOK)
        overrides = params.notebook_metadata_overrides
        return Pipeline.open(path, content=params.notebook, overrides=overrides, confine=self._confine)

    def _confine(self, path: Path) -> None:
        # The folder too: a link in a folder outside may lead back in.
        for checked in (path, path if path == self.root.folder else path.parent):
            self.root.locate(checked, "The path of the referenced notebook")

    def locate_with_runs(self, path: str) -> Path:
        """The notebook, for a caller who will read or write the runs kept beside it."""
        notebook = self.root.locate_notebook(path)
        home = self.root.locate(Home(notebook).folder, "The folder of the notebook's runs")
        self.root.check_links(home, "*", "runs/*")
        return notebook

    async def close(self) -> None:
        await asyncio.gather(self.runs.close(), self.sweeps.close())
        self._threads.shutdown(wait=False, cancel_futures=True)
