"""Keeps the logs of running steps from filling the disk, and masks what a worker has left unmasked."""

import threading
from contextlib import suppress
from typing import Self

from kale_ext.masking.secrets import Secrets
from kale_ext.store.attempt import STREAMS, Attempt
from kale_ext.store.logs import KEPT_AT_EACH_END, size_of

_POLL_SECONDS = 0.25


class LogLimiter:
    """Trims the logs of running parts, from a thread.

    The worker cannot do that itself: a step may hold its interpreter lock while native code prints.
    """

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._trimmed_at: dict[Attempt, int] = {}
        """For each watched attempt, the size of its logs when they were last trimmed."""
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._poll, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    def watch(self, attempt: Attempt) -> None:
        self._trimmed_at[attempt] = KEPT_AT_EACH_END

    def finish(self, attempt: Attempt) -> None:
        with self._lock:
            self._trim(attempt)
            del self._trimmed_at[attempt]
        attempt.mask_logs(self._secrets)

    def _poll(self) -> None:
        while not self._stopped.wait(_POLL_SECONDS):
            with self._lock:
                for attempt in list(self._trimmed_at):
                    self._trim(attempt)

    def _trim(self, attempt: Attempt) -> None:
        with suppress(OSError):
            size = sum(size_of(attempt.log(stream)) for stream in STREAMS)
            if size > self._trimmed_at[attempt] + KEPT_AT_EACH_END:
                self._trimmed_at[attempt] = size
                attempt.trim_logs()
