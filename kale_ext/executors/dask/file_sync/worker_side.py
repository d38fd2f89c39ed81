"""A scratch copy of the notebook's folder, on a worker that does not see it.

What has not been sent is there as a link that leads nowhere. It shows in listings, opening it fails,
and the system notes when a link is followed, even by native code or a shell. So a step that touches
one is known, whatever it made of the error.
"""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from kale_ext.executors.dask.agent_config import AgentConfig
from kale_ext.executors.dask.file_sync.listing import (
    WITHHELD,
    Changes,
    FileEntry,
    differences,
    entry_at,
    in_working_order,
    listing,
    put_in_place,
)
from kale_ext.model.manifest import Manifest
from kale_ext.store.remote import RemoteStore, map_in_threads
from kale_ext.util.json_codec import decode, encode


class ScratchFolder:
    """The folder in which an agent's steps work. One thread makes all changes to it, in order."""

    def __init__(
        self, config: AgentConfig, root: Path, store: RemoteStore, emit: Callable[..., None]
    ) -> None:
        self._config, self._store, self._emit = config, store, emit
        # Under the whole path, so that "../data" is still ours, and says what was meant.
        self.folder = root / "tree" / config.folder.lstrip("/")
        (self.folder / ".kale").mkdir(parents=True)
        self._nowhere = root / "not-sent-to-this-worker"
        self._nowhere.symlink_to(self._nowhere)
        self._synced: dict[str, FileEntry] = {}
        """What the scheduler knows to be here."""
        self._withheld: set[str] = set()
        self._clashes: set[str] = set()
        self._missed: dict[str, set[str]] = {}
        """The withheld paths that were touched, by running job.

        Steps side by side share the folder, so each answers for all.
        """
        self._serial = ThreadPoolExecutor(1)

    def update(self, job: str, changes: dict[str, Any]) -> Future[None]:
        """Apply the scheduler's changes, before a task."""
        decoded = {path: entry and decode(FileEntry, entry) for path, entry in changes.items()}
        return self._serial.submit(self._update, job, decoded)

    def send_changes(self, job: str, manifest: Manifest | None) -> list[str]:
        """Send the scheduler what has changed, after a task.

        Returns the withheld paths that it may have used.
        """
        return self._serial.submit(self._send_changes, job, manifest).result()

    def _update(self, job: str, changes: Changes) -> None:
        self._notice_misses()
        for path in in_working_order(changes):
            entry, here = changes[path], entry_at(self.folder / path, follow_links=False)
            if here not in (self._synced.get(path), entry):
                self._clashes.add(path)
                continue
            self._withheld.discard(path)
            self._synced.pop(path, None)
            if entry == WITHHELD:
                self._withhold(path)
            else:
                put_in_place(self.folder / path, entry, self._store)
                self._mark_synced(path)
        self._missed.setdefault(job, set())

    def _mark_synced(self, path: str) -> None:
        if entry := entry_at(self.folder / path, follow_links=False):
            self._synced[path] = entry

    def _withhold(self, path: str) -> None:
        put_in_place(self.folder / path, FileEntry("link", target=str(self._nowhere)), self._store)
        os.utime(self.folder / path, (0, 1), follow_symlinks=False)
        self._withheld.add(path)
        self._mark_synced(path)

    def _notice_misses(self) -> None:
        for path in list(self._withheld):
            here = entry_at(self.folder / path, follow_links=False)
            if here and here != self._synced[path]:
                self._withheld.remove(path)  # Replaced whole, which needs nothing of the old content
            elif not here or os.lstat(self.folder / path).st_atime:
                for missed in self._missed.values():
                    missed.add(path)
                if (self.folder / path).parent.is_dir():
                    self._withhold(path)

    def _send_changes(self, job: str, manifest: Manifest | None) -> list[str]:
        self._notice_misses()
        missed = self._missed.pop(job, set())
        # For a disk that keeps no access times.
        if manifest:
            for used in (*manifest.files_read, *manifest.files_appended):
                missed |= self._withheld.intersection(map(str, (Path(used), *Path(used).parents)))
        now = listing(self.folder, follow_links=False, opens=lambda path, count: True)
        changes = differences(self._synced, now)
        for path, entry in list(changes.items()):
            if entry and entry.kind == "link":
                changes[path] = replace(entry, target=os.readlink(self.folder / path))
            if path in self._withheld or (entry and entry.kind == "link" and self._is_placeholder(path)):
                del changes[path]  # Moved or removed unseen; the step runs again with the real one.
                now.pop(path, None)
                put_in_place(self.folder / path, None, self._store)
                self._withheld.discard(path)
        uploaded = dict(
            zip(changes, map_in_threads(lambda p: self._upload(p, changes[p]), changes), strict=True)
        )
        self._synced = now
        if uploaded:
            self._emit("files", job=job, changes=encode(uploaded), clashes=sorted(self._clashes))
            self._clashes.clear()
        return sorted(missed)

    def _is_placeholder(self, path: str) -> bool:
        return os.readlink(self.folder / path) == str(self._nowhere)

    def _upload(self, path: str, entry: FileEntry | None) -> FileEntry | None:
        if not entry or entry.kind != "file":
            return entry
        key = self._config.key(os.urandom(12).hex())
        try:
            self._store.upload(key, self.folder / path)
        except Exception:
            if (self.folder / path).exists():
                raise
            return None  # The temporary file of a step beside this one
        return replace(entry, key=key)
