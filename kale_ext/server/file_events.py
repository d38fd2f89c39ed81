"""Keeps notebooks' histories in step with what Jupyter does to their files.

A rename within a folder would be noticed later anyway (see `store/identity/`). Jupyter's events add what the
files cannot show: that one was deleted, which one is a copy, and from which folder one has come.
"""

import asyncio
import logging
import posixpath
import time
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from kale_ext.model.errors import KaleError
from kale_ext.server.background import BackgroundExecution
from kale_ext.server.workspace import Workspace
from kale_ext.store.adoption import hand_over
from kale_ext.store.identity.evidence import NOTEBOOK_SUFFIXES
from kale_ext.store.project import ProjectStore

_LOG = logging.getLogger(__name__)


class FileEvents:
    """Listens to the events of Jupyter's contents manager."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._waiting_moves: set[asyncio.Task[None]] = set()
        self._seen: dict[str, float] = {}
        """When each notebook was last saved or copied, for those whose index has not been told yet."""

    async def listen(self, logger: object, schema_id: str, data: dict[str, Any]) -> None:
        action, path = data["action"], data["path"].strip("/")
        is_notebook = path.lower().endswith(NOTEBOOK_SUFFIXES)
        if action == "rename":
            await self._in_turn(self._follow_rename(data["source_path"].strip("/"), path))
        elif action == "delete" and is_notebook:
            await self._in_turn(self._workspace.in_thread(self._note_deletion, path))
        elif action in ("save", "copy") and is_notebook:
            self._seen[data.get("source_path", path).strip("/")] = time.time()
            await self._in_turn(self._follow_saves(path))

    async def _in_turn(self, work: Coroutine[Any, Any, None]) -> None:
        async with self._workspace.history_changes:
            try:
                await work
            except (KaleError, OSError):  # The histories stay where they are, and can be adopted.
                _LOG.debug("A change of a file could not be followed", exc_info=True)

    def _store_at(self, path: str) -> ProjectStore | None:
        """The store of a notebook's folder, if anything has been run there."""
        store = ProjectStore(self._workspace.root.locate_notebook(path))
        if not (store.folder / "runs").is_dir():
            return None
        self._workspace.check_top_of_store(store.notebook)
        return store

    async def _follow_saves(self, path: str) -> None:
        """Refresh the index of a notebook's folder, with all that the events so far say of that folder."""
        await asyncio.sleep(0)  # A copy is reported as a save first. Its own event is next in line.
        folder = posixpath.dirname(path)
        paths = [each for each in self._seen if posixpath.dirname(each) == folder]
        seen = {posixpath.basename(each): self._seen.pop(each) for each in paths}
        if store := await self._workspace.in_thread(self._store_at, path):
            await self._workspace.in_thread(store.index.refresh, seen)

    def _note_deletion(self, path: str) -> None:
        if store := self._store_at(path):
            store.index.note_deletion(store.notebook.name)

    async def _follow_rename(self, old_path: str, new_path: str) -> None:
        workspace = self._workspace
        old, new = [
            await workspace.in_thread(workspace.root.locate_notebook, p) for p in (old_path, new_path)
        ]
        if new.is_dir():
            for execution in self._executions():
                execution.notebook, execution.started_as = (
                    new / path.relative_to(old) if path.is_relative_to(old) else path
                    for path in (execution.notebook, execution.started_as)
                )
        elif store := await workspace.in_thread(self._store_at, old_path):
            if old.parent == new.parent:
                await workspace.in_thread(store.index.note_rename, old.name, new.name)
            elif new.name.lower().endswith(NOTEBOOK_SUFFIXES):
                await self._follow_move(store, new)

    async def _follow_move(self, source: ProjectStore, new: Path) -> None:
        """Take a notebook's runs along to another folder. Those that still go on follow when they end."""
        workspace = self._workspace
        key = await workspace.in_thread(source.index.key_of_moved, source.notebook.name, new)
        source, target = ProjectStore(source.notebook, key), ProjectStore(new)
        await workspace.in_thread(workspace.check_top_of_store, new)
        await workspace.in_thread(source.index.note_deletion, source.notebook.name)
        for execution in self._executions():
            if execution.belongs_to(source) and not execution.ended.is_set():
                await workspace.in_thread(_begin_history, target)
                execution.notebook, execution.key = new, target.key
                move = asyncio.create_task(self._hand_over_at_end(execution))
                self._waiting_moves.add(move)
                move.add_done_callback(self._waiting_moves.discard)
        await self._hand_over(source, target)

    async def _hand_over_at_end(self, execution: BackgroundExecution[Any]) -> None:
        await execution.ended.wait()
        source = ProjectStore(execution.started_as, execution.record.notebook_key)
        target = ProjectStore(execution.notebook, execution.key)
        if source.notebook_folder != target.notebook_folder:  # It may have been moved back.
            await self._in_turn(self._hand_over(source, target))

    async def _hand_over(self, source: ProjectStore, target: ProjectStore) -> None:
        workspace = self._workspace
        for store in (source, target):
            await workspace.in_thread(workspace.locate_with_everything, str(store.notebook))
        for moved in await workspace.in_thread(hand_over, source, target):
            workspace.runs.forget(moved)
            workspace.sweeps.forget(moved)

    def _executions(self) -> list[BackgroundExecution[Any]]:
        return [*self._workspace.runs.all(), *self._workspace.sweeps.all()]


def _begin_history(store: ProjectStore) -> None:
    store.create()
    store.register()
