"""What the RPC methods of one server share: its root folder, its threads, its runs and sweeps."""

import asyncio
import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar, TypeVarTuple

from kale_ext.api.pipeline import Pipeline
from kale_ext.model.errors import KaleError
from kale_ext.model.run import RunRecord
from kale_ext.model.sweep import SweepRecord
from kale_ext.server.activity import Activity
from kale_ext.server.analysis_process import AnalysisProcess
from kale_ext.server.background import ExecutionRegistry
from kale_ext.server.output_feeds import OutputFeeds
from kale_ext.server.path_guard import ServerRoot
from kale_ext.store.identity.index import INDEX_FILE
from kale_ext.store.location import STORE_NAME
from kale_ext.store.project import LEARNED_DEPENDENCIES_FOLDER, LOCK_FILE, RUN_FILE, ProjectStore
from kale_ext.store.run_labels import LABEL_FILE

_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")

UNSAVED_NOTEBOOK = "Untitled.ipynb"


class NeedsExecuteError(KaleError):
    """With these parameters, a method would do more than its action allows. The message says what."""


@dataclass(frozen=True, slots=True)
class ServerLimits:
    """What an administrator can set. The traits of `KaleExtApp` describe each field."""

    analysis_timeout: float = 120.0
    threads: int = 3  # Few, because each busy thread competes with the event loop for the interpreter lock
    stop_timeout: float = 15.0


DEFAULT_LIMITS = ServerLimits()


class NotebookSource(Protocol):
    """The parameters by which a call names a notebook, as `NotebookParams` has them."""

    path: str | None
    notebook: dict[str, Any] | None
    notebook_metadata_overrides: dict[str, Any] | None


class Workspace:
    """The first argument of every RPC method. It opens notebooks, and keeps paths within the server root."""

    def __init__(
        self, root: Path | str, limits: ServerLimits = DEFAULT_LIMITS, *, allow_hidden: bool = False
    ) -> None:
        self.root = ServerRoot(root, allow_hidden)
        self.limits = limits
        self.activity = Activity()
        self.runs = ExecutionRegistry[RunRecord]("run", self.activity)
        self.sweeps = ExecutionRegistry[SweepRecord]("sweep", self.activity)
        self.output_feeds = OutputFeeds()
        self.analysis = AnalysisProcess(limits.analysis_timeout)
        # A pool of our own, so that a queue of our calls does not hold up Jupyter's file requests.
        self._threads = ThreadPoolExecutor(max_workers=limits.threads, thread_name_prefix="kale")
        self.may_execute = False
        self.history_changes = asyncio.Lock()
        """Held while the histories are brought in step with a file that was saved, moved or deleted."""
        self.kernels: Any = None
        """Jupyter's kernel manager, if there is a server."""

    def with_execute_permission(self) -> "Workspace":
        """This workspace for a caller who is known to have the `execute` permission."""
        permitted = copy.copy(self)
        permitted.may_execute = True
        return permitted

    async def in_thread(self, function: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
        """Call a function in one of the few threads that short calls share."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)

    async def in_slow_thread(self, function: Callable[[], _Result]) -> _Result:
        """Call a function that may take minutes, as when a cluster hangs, without holding up short calls."""
        # Not `asyncio.to_thread`, which would carry over the context in which Jupyter keeps its event loop.
        call = asyncio.get_running_loop().run_in_executor(None, function)
        self.activity.begin()
        try:
            return await call
        finally:
            self.activity.end()

    def open(self, params: NotebookSource) -> Pipeline:
        """The pipeline of the notebook that a call names, from its file or from the JSON in the call."""
        path = self.root.locate_notebook(params.path or UNSAVED_NOTEBOOK)
        learned_dependencies = self._store_folder(path) / LEARNED_DEPENDENCIES_FOLDER
        self.root.check_link(learned_dependencies)
        self.root.check_link(ProjectStore(path).learned_dependencies_file)
        overrides = params.notebook_metadata_overrides
        return Pipeline.open(path, content=params.notebook, overrides=overrides, confine=self._check_include)

    def _check_include(self, path: Path) -> None:
        """Raise OutsideRootError if an included notebook is hidden, or lies outside the root."""
        subject = "The path of the referenced notebook"
        self.root.locate(path, subject)
        if path != self.root.folder:  # The folder too, as a link in a folder outside may lead back in.
            self.root.locate(path.parent, subject)

    def _store_folder(self, notebook: Path) -> Path:
        self.root.check_link(notebook.parent / STORE_NAME)
        store = ProjectStore(notebook)
        self.root.check_link(store.folder / INDEX_FILE)
        if not store.is_beside:
            return store.folder
        return self.root.locate(store.folder, "The folder of the notebook's runs", may_be_stored=True)

    # `.kale/` may hold a hundred thousand files, so each call checks only the links that it can meet.

    def check_top_of_store(self, notebook: Path) -> Path:
        """Check the links that are directly in a notebook's store, and return the store's folder."""
        store_folder = self._store_folder(notebook)
        self.root.check_links(store_folder, depth=1)
        return store_folder

    def locate_with_runs(self, path: str, *run_ids: str) -> Path:
        """Locate a notebook for a call that reads the records of its runs, and any file of `run_ids`."""
        notebook = self.root.locate_notebook(path)
        for run_id in run_ids:
            own = self.runs.find(notebook, run_id)
            if own and not own.ended.is_set() and own.started_as.parent != notebook.parent:
                notebook = own.started_as  # It has gone to another folder. The run follows when it ends.
        for run in self.check_top_of_store(notebook).glob("runs/*"):
            for used in (run, run / RUN_FILE, run / LOCK_FILE, run / LABEL_FILE):
                self.root.check_link(used)
        for run_id in run_ids:
            self.root.check_links(ProjectStore(notebook).run_folder(run_id))
        return notebook

    def locate_for_running(self, path: str) -> Path:
        """Locate a notebook for a call that reads the records of its runs, and also uses the cache."""
        notebook = self.locate_with_runs(path)
        self.root.check_links(ProjectStore(notebook).folder, skip=("runs",))
        return notebook

    def locate_with_everything(self, path: str) -> Path:
        """Locate a notebook for a call that may read any file of its project store."""
        notebook = self.root.locate_notebook(path)
        self.root.check_links(self._store_folder(notebook))
        return notebook

    async def close(self) -> None:
        """End the runs, the sweeps and the analysis process, and drop the calls that wait for a thread."""
        timeout = self.limits.stop_timeout
        self.output_feeds.is_closed = True
        await asyncio.gather(self.runs.close(timeout), self.sweeps.close(timeout), self.analysis.close())
        self._threads.shutdown(wait=False, cancel_futures=True)
