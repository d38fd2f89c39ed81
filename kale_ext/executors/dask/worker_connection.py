"""The driver's connection to the run's host on one Dask worker."""

import logging
import os
import pickle
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client

from kale_ext.executors.dask.config import RunConfig
from kale_ext.executors.dask.messages import POLL_SECONDS, Message, WorkerInfo
from kale_ext.executors.dask.plugin import call_kale_ext
from kale_ext.store.remote import RemoteStore, RemoteStoreError

_LOG = logging.getLogger(__name__)
_KILLING_SECONDS = 2.0
"""The time that a worker whose lease has run out is allowed for killing its steps."""
_MAX_POLL_SECONDS = 2.0


class WorkerError(Exception):
    """A worker has refused a call, or has not answered."""


class WorkerConnection:
    """Calls one worker, and hands its messages to `on_message`, in one thread and in order.

    The last message is None: no step is alive there any more.
    """

    info: WorkerInfo

    def __init__(self, client: Client, plugin: str, address: str, config: RunConfig) -> None:
        self._client, self._plugin, self._config, self.address = client, plugin, config, address
        self.name = os.urandom(8).hex()
        self.broken = threading.Event()
        """Set once no more messages pass. Steps may still be alive there."""
        self.lost = threading.Event()
        """Set once the steps there are certainly dead, and all their messages are handled."""
        self.was_silent = False
        """Whether the worker has let its lease run out."""
        self._poll_seconds = min(_MAX_POLL_SECONDS, (config.lease or float("inf")) / 4)
        self._sender = ThreadPoolExecutor(1)
        self._incoming: SimpleQueue[Message | None] = SimpleQueue()

    def open(self, on_message: Callable[["WorkerConnection", Message | None], None]) -> None:
        """Raises WorkerError if the worker cannot run steps."""
        self.info, clock = self.call("open", self._config)
        self._last_heard = time.monotonic()
        threading.Thread(target=self._poll, args=(clock,), daemon=True).start()
        threading.Thread(target=self._dispatch, args=(on_message,), daemon=True).start()

    def call(self, method: str, *arguments: object) -> Any:
        """Call a method of the `RunHost`. Any error breaks the connection, and raises WorkerError."""
        if self.broken.is_set():
            raise WorkerError("It does not answer.")
        try:
            words = self._plugin, self.name, method, pickle.dumps(arguments)
            answers = self._client.run(
                call_kale_ext, *words, workers=[self.address], callback_timeout=self._config.lease
            )
            result, refusal = pickle.loads(answers[self.address])
        except Exception as error:  # Dask has many ways to say that a worker or its scheduler is gone.
            _LOG.debug("The call %s to %s failed: %r", method, self.address, error)
            self.broken.set()
            raise WorkerError("It does not answer.") from error
        if refusal:
            _LOG.debug("%s refuses the call %s: %s", self.address, method, refusal)
            self.broken.set()
            raise WorkerError(refusal)
        return result

    def send(self, method: str, *arguments: object) -> None:
        """`call` without waiting. Such calls arrive in order."""
        with suppress(RuntimeError):  # The connection has ended.
            self._sender.submit(self.call, method, *arguments)

    def close(self) -> None:
        """End the steps there, without waiting."""
        self.send("finish")

    def _poll(self, clock: float) -> None:
        with suppress(WorkerError):
            while True:
                messages, clock = self.call("messages", clock, self._poll_seconds)
                self._last_heard = time.monotonic()
                for message in messages:
                    self._incoming.put(message)
                if None in messages:
                    return

    def _dispatch(self, on_message: Callable[["WorkerConnection", Message | None], None]) -> None:
        while True:
            try:
                if (message := self._incoming.get(timeout=POLL_SECONDS)) is None:
                    break
                on_message(self, message)
            except Empty:
                if self._are_steps_dead():
                    break
        self.broken.set()
        self._sender.shutdown(wait=False)
        on_message(self, None)
        self.lost.set()

    def _are_steps_dead(self) -> bool:
        """Whether the lease has run out, or the worker's guard has said so sooner."""
        silence, lease = time.monotonic() - self._last_heard, self._config.lease
        if not lease:
            return self.broken.is_set()
        if silence > lease:
            self.was_silent = True
            self.broken.set()
        if silence > lease + _KILLING_SECONDS:
            return True
        if self.broken.is_set() or silence > 2 * self._poll_seconds:
            with suppress(RemoteStoreError):
                marker = self._config.key(f"ended-{self.name}")
                return RemoteStore(self._config.location).size(marker) is not None
        return False
