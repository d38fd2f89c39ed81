"""Frees the thread of a step that is itself a client of the cluster that it runs on."""

import math
import time
from contextlib import suppress
from typing import Any

import psutil
from distributed import secede

from kale_ext.executors.base import Process
from kale_ext.executors.local.processes import LocalProcess

_LOOK_SECONDS = 1.0


class ClientWatch:
    """Looks whether a step has connected to its worker's scheduler.

    The tasks that such a step waits for may need the very thread that the step's own task has. Other steps
    keep their threads, as an adaptive cluster does not count a task without one as work.
    """

    def __init__(self, process: Process, scheduler: str) -> None:
        self._process, self._port = process, scheduler.rpartition(":")[2]
        self._next_look = time.monotonic() + _LOOK_SECONDS

    def free_thread_if_client(self) -> None:
        """Call this now and then, in the Dask task. The task keeps its resources."""
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _LOOK_SECONDS
            if self._is_client():
                self._next_look = math.inf
                secede()

    def _is_client(self) -> bool:
        with suppress(psutil.Error):
            if isinstance(self._process, LocalProcess) and self._process.pid:
                step = psutil.Process(self._process.pid)
                processes = step, *step.children(recursive=True)
                peers = (socket.raddr for each in processes for socket in _sockets_of(each))
                return any(peer and str(peer[1]) == self._port for peer in peers)
        return False


def _sockets_of(process: psutil.Process) -> list[Any]:
    name = "net_connections" if psutil.version_info >= (6,) else "connections"
    return list(getattr(process, name)("tcp"))
