"""The driver's side of scratch folders: which files go to a worker, and those that come back."""

import json
import os
import re
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from kale_ext.engines.dask.briefing import Briefing
from kale_ext.engines.dask.listing import (
    FOLDER,
    WITHHELD,
    Changes,
    Entry,
    differences,
    entry_at,
    in_working_order,
    listing,
    put_in_place,
)
from kale_ext.model.errors import UsageError
from kale_ext.model.task import Task
from kale_ext.store.files import write_record
from kale_ext.store.remote import RemoteStore, side_by_side

_MOST_LISTED = 5000
"""Beyond this, a folder is looked into only if a step needs it: a notebook may lie in a home folder."""
_WORD = re.compile(r"[\w./-]+")


class Mirror:
    """Only what steps need leaves this machine, since the store may be shared with other people."""

    def __init__(self, notebook: Path, briefing: Briefing, store: RemoteStore) -> None:
        self._folder, self._briefing, self._store = notebook.parent, briefing, store
        self._lessons = self._folder / ".kale" / "dask" / f"{notebook.name}.json"
        self._learnt: set[str] = set()
        with suppress(OSError, ValueError, TypeError):
            self._learnt = set(json.loads(self._lessons.read_bytes()))
        self._written: set[str] = set()
        self._known: dict[str, dict[str, Entry]] = defaultdict(dict)
        self._keys: dict[tuple[str, Entry], str] = {}
        self.lock = threading.RLock()
        """Held until changes are on their way, so that a worker gets them in order."""

    def learn(self, paths: list[str]) -> None:
        with self.lock:
            self._learnt.update(paths)
            write_record(self._lessons, sorted(self._learnt))

    def changes_for(self, agent: str, task: Task) -> Changes:
        known, needs = self._known[agent], _Needs(task, self._learnt)

        def opens(path: str, count: int) -> bool:
            if known.get(path) == FOLDER or path in self._written or needs.leads_into(path):
                return True
            name = os.path.basename(path)
            is_tooling = name.startswith(".") or name == "node_modules"
            return (
                count < _MOST_LISTED and not is_tooling and not (self._folder / path / "pyvenv.cfg").exists()
            )

        now = listing(self._folder, follow_links=True, opens=opens)
        for path, entry in now.items():
            is_there = known.get(path, WITHHELD).kind == "file"
            if entry.kind == "file" and not (is_there or path in self._written or needs.includes(path)):
                now[path] = WITHHELD
        changes = differences(known, now)
        sent = side_by_side(lambda path: self._stored(path, changes[path]), changes)
        self._known[agent] = now
        return dict(zip(changes, sent, strict=True))

    def _stored(self, path: str, entry: Entry | None) -> Entry | None:
        if not entry or entry.kind != "file":
            return entry
        if (path, entry) not in self._keys:
            if not os.access(self._folder / path, os.R_OK):
                return WITHHELD
            self._store.upload(key := self._briefing.key(os.urandom(12).hex()), self._folder / path)
            self._keys[path, entry] = key
        return replace(entry, key=self._keys[path, entry])

    def land(self, agent: str, changes: Changes, clashes: list[str]) -> list[str]:
        """Put what a worker's steps wrote beside the notebook. Returns what had changed there meanwhile."""
        clashed = []
        with self.lock:
            known = self._known[agent]
            for path in in_working_order(changes):
                if os.path.isabs(path) or ".." in PurePosixPath(path).parts:
                    raise UsageError(f"A worker sent a file for {path}, outside the notebook's folder.")
                entry, target = changes[path], self._folder / path
                here, was = entry_at(target, follow_links=True), known.pop(path, None)
                if path in clashes or (was != WITHHELD and here not in (was, entry)):
                    clashed.append(path)
                is_content = entry is not None and entry.kind in ("file", "folder")
                put_in_place(target.resolve() if is_content else target, entry, self._store)
                if entry and entry.kind == "link":
                    known[path] = entry  # Workers are sent what it leads to.
                elif entry and (landed := entry_at(target, follow_links=True)):
                    known[path], self._keys[path, landed] = landed, entry.key
                self._written.add(path)
        return clashed


class _Needs:
    """Modules, paths that analysis saw or that stand in the code, and those that a run found missing."""

    def __init__(self, task: Task, learnt: set[str]) -> None:
        pieces = (*task.part.pieces, *(recipe.piece for recipe in task.recipes))
        texts = (*(piece.source for piece in pieces), *task.parameters.values())
        self._words = {os.path.normpath(word) for text in texts for word in _WORD.findall(text)}
        # A pattern that could be any file says nothing.
        self._patterns = [os.path.normpath(each) for each in task.part.files if re.search(r"\w", each)]
        self._learnt = learnt

    def _is_named(self, path: str) -> bool:
        is_hidden = os.path.basename(path).startswith(".")
        return path in self._learnt or any(
            path == pattern or (not is_hidden and "*" in pattern and fnmatchcase(path, pattern))
            for pattern in self._patterns
        )

    def _is_below_learnt(self, path: str) -> bool:
        return not self._learnt.isdisjoint(map(str, PurePosixPath(path).parents))

    def includes(self, path: str) -> bool:
        return (
            path.endswith(".py") or path in self._words or self._is_named(path) or self._is_below_learnt(path)
        )

    def leads_into(self, folder: str) -> bool:
        named = (*self._patterns, *self._learnt)
        return any(f"{path}/".startswith(f"{folder}/") for path in named) or self._is_below_learnt(folder)
