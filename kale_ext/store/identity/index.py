"""`notebooks.json`: the list of a store's histories. Looking a notebook up in it writes nothing."""

import json
import logging
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from kale_ext.store.identity.evidence import NOTEBOOK_SUFFIXES, Content, NotebookFile, file_at
from kale_ext.store.identity.matching import History, is_same_file, match
from kale_ext.util.atomic_write import write_record
from kale_ext.util.file_lock import holding
from kale_ext.util.folder_listing import names_in_folder
from kale_ext.util.json_codec import READ_ERRORS, decode

_LOG = logging.getLogger(__name__)

INDEX_FILE = "notebooks.json"
_LOCK_FILE = "notebooks.lock"
_FORMAT = 1
_MAX_KEY_STEM = 60


class NotebookIndex:
    """The histories in the store at `root`, whose notebooks are in `folder`."""

    def __init__(self, folder: Path, root: Path) -> None:
        self._folder = folder
        self._root = root

    def key_of(self, name: str) -> str:
        """The key of a notebook's history. For a notebook without one, the key that `add` is to give it."""
        histories, file = self._listed(), file_at(self._folder / name)
        for history in histories:
            if file and history.name == name and is_same_file(history, file):
                return history.key
        histories = self._with_unlisted(histories)
        files = self._match(histories, name)
        for history in sorted(histories, key=lambda each: -each.seen):
            if history.key in files:
                if files[history.key].name == name:
                    return history.key
            elif not file and history.name == name and not history.is_deleted:
                return history.key  # The notebook is unsaved, or is being replaced just now.
        taken = {history.key.casefold() for history in histories}
        keys = (f"{name[:_MAX_KEY_STEM]}~{number}" if number > 1 else name for number in count(1))
        return next(key for key in keys if key.casefold() not in taken)

    def key_of_moved(self, old_name: str, new_path: Path) -> str:
        """The key of a notebook that has just left the folder."""
        file = file_at(new_path)
        same = (each.key for each in self._listed() if file and file.born and is_same_file(each, file))
        return next(same, None) or self.key_of(old_name)

    def orphans(self) -> list[History]:
        """The histories whose notebooks are not in the folder, the last seen first."""
        histories = self._with_unlisted(self._listed())
        files = self._match(histories)
        return sorted((each for each in histories if each.key not in files), key=lambda each: -each.seen)

    def add(self, key: str, name: str) -> None:
        """Begin a history for a notebook, unless the key has one. In any case, note how the files are now."""

        def with_new(histories: list[History]) -> list[History]:
            if any(history.key == key for history in histories):
                return histories
            new, file = History(key, name, time.time()), file_at(self._folder / name)
            return [*histories, _as_seen(new, file) if file else new]

        self._update(with_new)

    def refresh(self, seen: Mapping[str, float]) -> None:
        """Note what the notebooks' files are like now, so that later changes are judged from here.

        `seen` has, by name, a time at which a notebook is known to have been there. It may have gone since,
        and a copy from before that time must not be taken for it.
        """

        def as_of_then(history: History) -> History:
            then = 0.0 if history.is_deleted else seen.get(history.name, 0.0)
            return replace(history, seen=max(history.seen, then))

        self._update(lambda histories: list(map(as_of_then, histories)))

    def note_rename(self, old: str, new: str) -> None:
        """Follow a rename that is known to have happened, which helps where the file was never seen."""
        self._update(lambda histories: [replace(h, name=new) if _is_at(h, old) else h for h in histories])

    def note_deletion(self, name: str) -> None:
        """Note that a notebook is gone, so that neither its name nor a copy of it inherits its history."""

        def deleted(history: History) -> History:
            return replace(history, is_deleted=True, seen=time.time()) if _is_at(history, name) else history

        self._update(lambda histories: list(map(deleted, histories)))

    def _update(self, change: Callable[[list[History]], list[History]]) -> None:
        try:
            with holding(self._root / _LOCK_FILE):
                histories = change(self._with_unlisted(self._listed()))
                files = self._match(histories)
                seen = [_as_seen(each, files[each.key]) if each.key in files else each for each in histories]
                write_record(self._root / INDEX_FILE, {"format": _FORMAT, "notebooks": seen})
        except OSError:  # The records have the keys too, and `_with_unlisted` finds them there.
            _LOG.debug("%s could not be written in %s", INDEX_FILE, self._root, exc_info=True)

    def _listed(self) -> list[History]:
        try:
            listed = json.loads((self._root / INDEX_FILE).read_bytes())["notebooks"]
            histories = [decode(History, {**item, "seen": float(item["seen"])}) for item in listed]
            return [each for each in histories if _is_file_name(each.key) and _is_file_name(each.name)]
        except READ_ERRORS:
            return []

    def _with_unlisted(self, listed: list[History]) -> list[History]:
        """Add the histories that an earlier release began, or that a damaged list has lost."""
        keys = {*names_in_folder(self._root / "underway"), *names_in_folder(self._root / "cache")}
        if not listed and not keys:
            keys.update(_owner_of(self._record_of(run)) for run in names_in_folder(self._root / "runs"))
        unlisted = {key: History(key, key) for key in keys - {each.key for each in listed} if key}
        wanted = set(unlisted)
        for run in _newest_first(self._root / "runs") if wanted else ():
            record = self._record_of(run)
            if (key := _owner_of(record)) in wanted:
                wanted.remove(key)
                with suppress(*READ_ERRORS):
                    unlisted[key] = self._history_from(key, run, record)
                if not wanted:
                    break
        return [*listed, *(unlisted[key] for key in sorted(unlisted))]

    def _record_of(self, run: str, file: str = "run.json") -> dict[str, Any]:
        path = self._root / "runs" / run / file
        try:
            is_linked = any(each.is_symlink() for each in (path, *path.parents[:2]))  # It may lead anywhere.
            return {} if is_linked else dict(json.loads(path.read_bytes()))
        except READ_ERRORS:
            return {}

    def _history_from(self, key: str, run: str, record: dict[str, Any]) -> History:
        """A history as its latest run saw the notebook."""
        sources = self._record_of(run, "groundwork.json").get("cells", {}).values()
        tags = " ".join(f"step:{step['name']}" for step in record["steps"])
        name = record["notebook"] if _is_file_name(record["notebook"]) else key
        ran = (self._root / "runs" / run / "run.json").stat().st_mtime
        return History(key, name, ran, content=Content.of(record.get("cells", ()), sources, tags))

    def _match(self, histories: list[History], wanted: str | None = None) -> dict[str, NotebookFile]:
        if not histories:
            return {}
        known = {history.name for history in histories}
        names = {
            name
            for name in names_in_folder(self._folder)
            # A hidden file, or one with another suffix, may be an editor's backup.
            if name in known or (name.lower().endswith(NOTEBOOK_SUFFIXES) and not name.startswith("."))
        }
        files = (
            file_at(self._folder / name) for name in sorted(names | {wanted} if wanted else names) if name
        )
        return match(histories, [file for file in files if file], wanted)


def _as_seen(history: History, file: NotebookFile) -> History:
    is_unchanged = (history.inode, history.changed) == (file.inode, file.changed)
    content = (None if is_unchanged else file.content) or history.content
    return History(history.key, file.name, time.time(), file.inode, file.born, content, file.changed)


def _is_at(history: History, name: str) -> bool:
    return history.name == name and not history.is_deleted


def _owner_of(record: dict[str, Any]) -> str:
    """The key in a run's stored record. Empty if it is damaged."""
    key = record.get("notebook_key") or record.get("notebook")
    return key if isinstance(key, str) and _is_file_name(key) else ""


def _is_file_name(text: str) -> bool:
    """Whether a name stays within the folder that it is joined to. A store may come from someone else."""
    return text not in ("", os.curdir, os.pardir) and os.path.basename(text) == text and "\0" not in text


def _newest_first(runs: Path) -> list[str]:
    def last_change(name: str) -> tuple[str, float]:
        second, file = name.rpartition("-")[0], file_at(runs / name / "run.json")
        return second, file.changed if file else 0.0

    return sorted(names_in_folder(runs), key=last_change, reverse=True)
