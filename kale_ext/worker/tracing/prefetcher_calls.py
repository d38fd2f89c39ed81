"""The monitor's side of the prefetchers that run a loop's later turns. Each has a recorder."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO, NoReturn

from kale_ext.worker.tracing.process_roles import fields_of
from kale_ext.worker.tracing.recorder import Recorder
from kale_ext.worker.tracing.system_calls import SystemCalls


class EffectRefusedError(Exception):
    """A prefetcher was about to have an outside effect."""


class RefusingGate:
    """Stands in for the gate at which a part that runs ahead waits. A prefetcher's turn never comes."""

    def wait(self, *_: object) -> NoReturn:
        raise EffectRefusedError


@dataclass(slots=True)
class Client:
    """A process that the monitor keeps a record for, with all that it starts: the worker, or a prefetcher."""

    recorder: Recorder
    calls: SystemCalls
    requests: BinaryIO
    answers: int


class Prefetchers:
    """Tells whose calls a thread's are."""

    def __init__(self, worker: int, on_drop: Callable[[Client], None]) -> None:
        """`on_drop` is given a prefetcher that will make no more requests."""
        self._worker = worker
        self._on_drop = on_drop
        self._clients: dict[int, Client] = {}
        """By process id. A prefetcher that has been ended stays for as long as any of its processes do."""
        self._ended: set[int] = set()
        self._owners: dict[int, Client | None] = {}
        """What `client_of` has found, by thread."""

    def add(self, pid: int, client: Client) -> None:
        for gone in [each for each in self._ended if not _has_group(each)]:
            self._ended.remove(gone)
            del self._clients[gone]
        self._clients[pid] = client
        self._owners = {}

    def end(self, pid: int) -> None:
        """Kill a prefetcher. What it has started is asked to end, so that it can tidy up."""
        if pid in self._clients and pid not in self._ended:
            self._ended.add(pid)
            self._on_drop(self._clients[pid])
            if int(fields_of(pid).get("PPid", 0)) == os.getpid():
                with suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGTERM)
                    os.kill(pid, signal.SIGKILL)

    def client_of(self, thread: int) -> Client | None:
        """The prefetcher that a thread belongs to, or descends from; None for the worker's own."""
        if not self._clients or thread == self._worker:
            return None
        if thread not in self._owners:
            self._owners[thread] = self._find_owner(thread)
        return self._owners[thread]

    def _find_owner(self, pid: int) -> Client | None:
        while pid not in (self._worker, 0, os.getpid()):
            fields = fields_of(pid)
            with suppress(ProcessLookupError):
                if found := self._clients.get(os.getpgid(pid)):
                    return found
            pid = int(fields.get("PPid", 0))
        return None


def _has_group(pid: int) -> bool:
    try:
        os.killpg(pid, 0)
    except OSError:
        return False
    return True
