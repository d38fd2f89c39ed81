"""The driver's connection to the agent on one worker."""

import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from kale_ext.executors.dask import worker_hooks
from kale_ext.executors.dask.agent_config import BEAT_SECONDS, AgentConfig
from kale_ext.executors.dask.client import DaskCluster
from kale_ext.model.errors import UsageError
from kale_ext.store.remote import RemoteStore, StoreError
from kale_ext.util.json_codec import encode

_KILLING_SECONDS = 2.0
"""Allowed to an agent whose lease has run out."""
_QUIET_SECONDS = 2.0

Message = dict[str, Any]


class AgentConnection:
    """`on_message` is called in one thread, in order. The last message is "lost": no step is alive there."""

    def __init__(
        self,
        cluster: DaskCluster,
        worker: str,
        config: AgentConfig,
        store: Callable[[], RemoteStore],
        on_message: Callable[["AgentConnection", Message], None],
    ) -> None:
        self._cluster, self._config, self._store, self._on_message = cluster, config, store, on_message
        self.worker, self.name = worker, os.urandom(8).hex()
        self.hello: Message = {}
        self.refusal: str | None = None
        self.settled = threading.Event()
        """It has said hello, refused, or broken."""
        self.broken = threading.Event()
        self.lost = threading.Event()
        self.drained = threading.Event()
        """Its last message has been handled."""
        self._heard = time.monotonic()
        self._outgoing: SimpleQueue[Message | None] = SimpleQueue()
        self._incoming: SimpleQueue[Message] = SimpleQueue()
        self._answers: SimpleQueue[dict[str, str] | None] = SimpleQueue()
        self._noise: list[str] = []
        self._is_ending = False
        for duty in (self._listen, self._send_loop, self._dispatch, self._watch):
            threading.Thread(target=duty, daemon=True).start()

    def send(self, kind: str, **content: Any) -> None:
        self._outgoing.put({"kind": kind, **content})

    def packages(self, search_path: tuple[str, ...]) -> dict[str, str] | None:
        self.send("packages", path=search_path)
        return None if self.broken.is_set() else self._answers.get()

    def end(self) -> None:
        self._is_ending = True
        self.send("end")

    def _listen(self) -> None:
        pending: list[bytes] = []
        try:
            self._cluster.start_agent(self.worker, self.name, f"{json.dumps(encode(self._config))}\n")
            while data := self._cluster.call(self.worker, worker_hooks.collect, self.name):
                if self.broken.is_set():
                    return
                self._heard = time.monotonic()
                whole, newline, rest = data.rpartition(b"\n")
                if newline:
                    for line in filter(None, b"".join([*pending, whole]).split(b"\n")):
                        self._receive(line)
                    pending = []
                pending.append(rest)
            if self._is_ending:
                self.lost.set()
            elif not self.settled.is_set():
                self.refusal = f"Our process there ended at once: {' '.join(self._noise[-5:])}"
        except UsageError as error:
            self.refusal = str(error)
        except Exception as error:  # Dask has many ways to say that a worker or the scheduler is gone.
            self._noise.append(repr(error))
        finally:
            self._break()

    def _receive(self, line: bytes) -> None:
        if not line.startswith(b'{"kind"'):
            self._noise = [*self._noise[-20:], line.decode(errors="replace").strip()]
            return
        message = json.loads(line)
        if message["kind"] == "beat":
            self._outgoing.put(message)
        elif message["kind"] == "packages":
            self._answers.put(message["found"])
        elif message["kind"] in ("ready", "refusal"):
            self.hello, self.refusal = message, message.get("reason")
            self.settled.set()
        else:
            self._incoming.put(message)

    def _send_loop(self) -> None:
        while first := self._outgoing.get():
            messages: list[Message | None] = [first]
            with suppress(Empty):
                while True:
                    messages.append(self._outgoing.get_nowait())
            if self.broken.is_set():
                return
            data = "".join(f"{json.dumps(message)}\n" for message in messages).encode()
            try:
                self._cluster.call(self.worker, worker_hooks.deliver, self.name, data)
            except Exception:
                self._break()

    def _break(self) -> None:
        """From now on the lease is not renewed."""
        self.broken.set()
        self.settled.set()
        self._outgoing.put(None)
        self._answers.put(None)

    def _watch(self) -> None:
        while not self.lost.wait(BEAT_SECONDS / 2):
            silence = time.monotonic() - self._heard
            if silence > self._config.lease:
                self._break()
            is_suspect = self.broken.is_set() or silence > _QUIET_SECONDS
            if silence > self._config.lease + _KILLING_SECONDS or (is_suspect and self._has_exit_marker()):
                self._break()
                break
        self._incoming.put({"kind": "lost"})
        self.lost.set()

    def _has_exit_marker(self) -> bool:
        with suppress(StoreError):
            return self._store().size(self._config.key(f"ended-{self.name}")) is not None
        return False

    def _dispatch(self) -> None:
        while True:
            self._on_message(self, message := self._incoming.get())
            if message["kind"] == "lost":
                self.drained.set()
                return
