"""Keeps the logs of running steps from filling the disk."""

import threading
from contextlib import suppress
from typing import Self

from kale_ext.store.attempt import STREAMS, Attempt
from kale_ext.store.logs import KEPT_AT_EACH_END, size_of

_SECONDS_BETWEEN_LOOKS = 0.25


class LogLimiter:
    """In the runner, as a step may hold its interpreter lock while native code prints."""

    def __init__(self) -> None:
        self._trimmed_at: dict[Attempt, int] = {}
        self._lock, self._over = threading.Lock(), threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._look, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    def watch(self, attempt: Attempt) -> None:
        self._trimmed_at[attempt] = KEPT_AT_EACH_END

    def finish(self, attempt: Attempt) -> None:
        with self._lock:
            self._trim(attempt)
            del self._trimmed_at[attempt]

    def _look(self) -> None:
        while not self._over.wait(_SECONDS_BETWEEN_LOOKS):
            with self._lock:
                for attempt in list(self._trimmed_at):
                    self._trim(attempt)

    def _trim(self, attempt: Attempt) -> None:
        with suppress(OSError):
            size = sum(size_of(attempt.log(stream)) for stream in STREAMS)
            if size > self._trimmed_at[attempt] + KEPT_AT_EACH_END:
                self._trimmed_at[attempt] = size
                attempt.trim_logs()
