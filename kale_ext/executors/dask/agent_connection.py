"""The scheduler's connection to the agent on one worker."""

import json
import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import Any

from kale_ext.executors.dask import worker_hooks
from kale_ext.executors.dask.agent_config import BEAT_SECONDS, AgentConfig
from kale_ext.executors.dask.client import DaskCluster
from kale_ext.model.changes import Change
from kale_ext.model.errors import UsageError
from kale_ext.model.traces import Traces
from kale_ext.store.remote import RemoteStore, RemoteStoreError
from kale_ext.util.json_codec import decode, encode

_LOG = logging.getLogger(__name__)
_KILLING_SECONDS = 2.0
"""The time that an agent whose lease has run out is allowed for killing its steps."""
_QUIET_SECONDS = 2.0

Message = dict[str, Any]


class AgentConnection:
    """Starts the agent on one worker, and exchanges messages with it.

    `on_message` is called in one thread, in order. The last message is "lost": no step is alive there.
    """

    def __init__(
        self,
        cluster: DaskCluster,
        worker: str,
        config: AgentConfig,
        store: Callable[[], RemoteStore],
        on_message: Callable[["AgentConnection", Message], None],
    ) -> None:
        self._cluster, self._config, self._store, self._on_message = cluster, config, store, on_message
        self.worker = worker
        self.name = os.urandom(8).hex()
        self.hello: Message = {}
        """The agent's "ready" or "refusal" message, once it has come."""
        self.refusal: str | None = None
        self.settled = threading.Event()
        """Set once the agent has answered, or the connection has broken."""
        self.broken = threading.Event()
        """Set once no more messages pass. The agent's steps may still be alive."""
        self.lost = threading.Event()
        """Set once the agent's steps are certainly dead."""
        self.drained = threading.Event()
        """Set once the last message has been handled."""
        self._last_heard = time.monotonic()
        self._outgoing: SimpleQueue[Message | None] = SimpleQueue()
        self._incoming: SimpleQueue[Message] = SimpleQueue()
        self._answers: SimpleQueue[dict[str, str] | None] = SimpleQueue()
        self._stray_output: list[str] = []
        self._is_ending = False
        for target in (self._listen, self._send_loop, self._dispatch, self._watch):
            threading.Thread(target=target, daemon=True).start()

    def send(self, kind: str, **content: Any) -> None:
        self._outgoing.put({"kind": kind, **content})

    def packages(self, search_path: tuple[str, ...]) -> dict[str, str] | None:
        """The releases installed on the worker, by module. None if the connection has broken."""
        self.send("packages", path=search_path)
        return None if self.broken.is_set() else self._answers.get()

    def library_change(self, traces: Traces) -> Change | None:
        """The first change to the installed files that a part used, on this worker."""
        self.send("libraries", traces=encode(replace(traces, input_files={}, output_files={})))
        answer = None if self.broken.is_set() else self._answers.get()
        if answer is None:
            return Change("package", "a worker was lost while its packages were checked")
        return decode(Change, answer) if answer else None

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
                self._last_heard = time.monotonic()
                whole, newline, rest = data.rpartition(b"\n")
                if newline:
                    for line in filter(None, b"".join([*pending, whole]).split(b"\n")):
                        self._receive(line)
                    pending = []
                pending.append(rest)
            if self._is_ending:
                self.lost.set()
            elif not self.settled.is_set():
                self.refusal = f"Our process there ended at once: {' '.join(self._stray_output[-5:])}"
        except UsageError as error:
            self.refusal = str(error)
        except Exception as error:  # Dask has many ways to say that a worker or its scheduler is gone.
            _LOG.debug("The connection to the agent on %s broke: %r", self.worker, error)
            self._stray_output.append(repr(error))
        finally:
            self._break()

    def _receive(self, line: bytes) -> None:
        if not line.startswith(b'{"kind"'):
            self._stray_output = [*self._stray_output[-20:], line.decode(errors="replace").strip()]
            return
        message = json.loads(line)
        if message["kind"] == "beat":
            self._outgoing.put(message)
        elif message["kind"] == "packages":
            self._answers.put(message["found"])
        elif message["kind"] in ("ready", "refusal"):
            self.hello, self.refusal = message, message.get("reason")
            _LOG.debug("The agent on %s answers: %s", self.worker, self.refusal or "ready")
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
            except Exception as error:
                _LOG.debug("Could not send to the agent on %s: %r", self.worker, error)
                self._break()

    def _break(self) -> None:
        """Mark the connection as broken. From now on the lease is not renewed."""
        self.broken.set()
        self.settled.set()
        self._outgoing.put(None)
        self._answers.put(None)

    def _watch(self) -> None:
        """Declare the agent lost once its lease has run out, or it has left its exit marker."""
        while not self.lost.wait(BEAT_SECONDS / 2):
            silence = time.monotonic() - self._last_heard
            if silence > self._config.lease:
                self._break()
            is_suspect = self.broken.is_set() or silence > _QUIET_SECONDS
            if silence > self._config.lease + _KILLING_SECONDS or (is_suspect and self._has_exit_marker()):
                _LOG.debug("The agent on %s is lost, after %.1f s of silence", self.worker, silence)
                self._break()
                break
        self._incoming.put({"kind": "lost"})
        self.lost.set()

    def _has_exit_marker(self) -> bool:
        with suppress(RemoteStoreError):
            return self._store().size(self._config.key(f"ended-{self.name}")) is not None
        return False

    def _dispatch(self) -> None:
        while True:
            message = self._incoming.get()
            self._on_message(self, message)
            if message["kind"] == "lost":
                self.drained.set()
                return
