"""The agents of one run, and what they send home."""

import os
import shutil
import threading
import time
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath

from kale_ext.executors.base import Site
from kale_ext.executors.dask.agent_config import Briefing
from kale_ext.executors.dask.agent_connection import Link, Message
from kale_ext.executors.dask.client import Cluster
from kale_ext.executors.dask.env_vars import of_the_process
from kale_ext.executors.dask.file_sync.external_paths import Outside
from kale_ext.executors.dask.file_sync.listing import Entry
from kale_ext.executors.dask.file_sync.scheduler_side import Mirror
from kale_ext.executors.dask.placement import Slots
from kale_ext.model.errors import UsageError
from kale_ext.store.project import Home
from kale_ext.store.remote import RemoteStore, StoreError
from kale_ext.util.atomic_write import write_atomically
from kale_ext.util.json_codec import decode

_WAIT_FOR_WORKERS = 10.0


class Fleet:
    def __init__(self, notebook: Path, scheduler: str | None, briefing: Briefing) -> None:
        self._notebook, self._briefing = notebook, briefing
        self._links: dict[str, Link] = {}
        self._founders: list[Message] = []
        self._lock = threading.Lock()
        self._is_closed = False
        self._home = Home(notebook)
        self.site: Site | None = None
        self.variables: dict[str, str] = {}
        """Digests of those that the notebook's kernel has."""
        self.listeners: dict[str, tuple[Link, Callable[[Message], None]]] = {}
        """By job."""
        self.outside = Outside(briefing.folder)
        self.cluster = Cluster(scheduler, briefing.lease)
        try:
            self.slots = Slots(self.cluster, briefing.lease)
        except BaseException:
            self.cluster.close()
            raise

    @cached_property
    def store(self) -> RemoteStore:
        return RemoteStore(self._briefing.location)

    def muster(self) -> None:
        """Start an agent on every worker, so that what is wrong with one is said before any step runs."""
        briefing = self._briefing
        write_atomically(Path(briefing.token), b"")
        if briefing.store:
            self.store.write(briefing.key("token"), b"")
            self.mirror = Mirror(self._notebook, briefing, self.store)
        deadline = time.monotonic() + min(_WAIT_FOR_WORKERS, briefing.lease)
        while not self.slots.machines():
            if time.monotonic() > deadline:
                address = self.cluster.address
                raise UsageError(f"The Dask cluster has no workers. Start one with: dask worker {address}")
            time.sleep(0.1)
        for link in [self._link(worker) for worker in self.slots.machines()]:
            link.settled.wait()
            if link.refusal:
                raise UsageError(f"The Dask worker {link.worker} cannot run steps. {link.refusal}")
        self._founders = [link.hello for link in self.links()]
        if not self._founders:
            raise UsageError(f"No Dask worker answers: {', '.join(self._links)}.")

    def links(self) -> list[Link]:
        return [link for link in list(self._links.values()) if link.hello and not link.broken.is_set()]

    def interpreters(self) -> set[str]:
        return {f"{hello['python']} {of_the_process(hello['variables'])}" for hello in self._founders}

    def link_to(self, worker: str) -> Link | None:
        """None if the worker turns out to be of no use. It is then not offered again."""
        link = self._link(worker)
        link.settled.wait()
        problem = link.refusal or ("It does not answer." if not link.hello else None)
        # The cache has been told what the first workers have.
        if not problem and not any(
            all(link.hello[fact] == hello[fact] for fact in ("python", "packages"))
            for hello in self._founders
        ):
            problem = "It joined during the run, with another Python or other packages."
        if problem:
            self.slots.bar(worker, problem)
            if self.site and not self._is_closed:
                self.site.notice(f"The Dask worker {worker} is not used. {problem}")
        elif link.broken.is_set():
            link.lost.wait()  # Then it may have a new agent, if it is still there.
        return None if problem or link.broken.is_set() else link

    def _link(self, worker: str) -> Link:
        with self._lock:
            if worker not in self._links or (self._links[worker].lost.is_set() and not self._is_closed):
                self._links[worker] = Link(self.cluster, worker, self._briefing, lambda: self.store, self._on)
            return self._links[worker]

    def _on(self, link: Link, message: Message) -> None:
        try:
            message = self._take_in(link, message)
        except (OSError, UsageError) as error:
            reason = f"What the step left on its worker could not be brought here: {error}"
            message = {"kind": "fault", "reason": reason, "job": message.get("job")}
        for job, (theirs, listener) in list(self.listeners.items()):
            # Steps that share a scratch folder cannot be told apart by their files.
            is_for_all = message["kind"] in ("lost", "fault", "clashed")
            if theirs is link and (is_for_all or message.get("job") == job):
                listener(message)

    def _take_in(self, link: Link, message: Message) -> Message:
        if message["kind"] == "log" and self.site:
            attempt, folder = PurePath(message["folder"]), self.site.folder
            if attempt.name:  # Else it is the engine's own log.
                folder = self._home.run_folder(attempt.parent.name) / attempt.name
            path = folder / os.path.basename(message["name"])
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as log:
                log.write(b64decode(message["data"]))
        elif message["kind"] == "notice" and self.site:
            self.site.notice(message["text"])
        elif message["kind"] == "files":
            changes = {path: entry and decode(Entry, entry) for path, entry in message["changes"].items()}
            return {"kind": "clashed", "paths": self.mirror.land(link.name, changes, message["clashes"])}
        return message

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        working = {link for link, _ in list(self.listeners.values())}
        for link in self._links.values():
            link.end()
        for link in self._links.values():
            # One that does not answer is waited for only if a step may be alive there.
            link.drained.wait(None if link in working else 0 if link.broken.is_set() else 2)
        self.slots.close()
        self.cluster.close()
        shutil.rmtree(Path(self._briefing.token).parent, ignore_errors=True)
        if self._briefing.store:
            with suppress(StoreError):  # `gc` takes what is left.
                self.store.remove(self._briefing.key("").rstrip("/"))
