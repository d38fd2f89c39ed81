"""What runs in the reference kernel's process, so that `verify` is told of each change before it happens.

As a script, `kernel_side.py SOCKET MODE COMMAND...`, it has the system calls of a command sent to the socket.
Where that cannot be done, the kernel calls `send_audit_events`.
"""

import json
import os
import socket
import sys
from contextlib import suppress
from typing import Any, cast


class _RemoteRecorder:
    """Stands for the recorder in the process of `verify`. Each call waits until that has handled it."""

    def __init__(self, address: str, key: bytes) -> None:
        from multiprocessing.connection import Client

        self._connection = Client(address, authkey=key)

    def __getattr__(self, method: str) -> Any:
        def call(*arguments: object) -> None:
            if method not in ("read", "look"):
                self._connection.send_bytes(json.dumps([method, *arguments]).encode())
                self._connection.recv_bytes()

        return call


def send_audit_events(address: str, key: bytes) -> None:
    from kale_ext.worker.tracing.audit_events import AuditEvents
    from kale_ext.worker.tracing.databases import Databases
    from kale_ext.worker.tracing.imports import Imports

    imports = Imports()
    events = AuditEvents(
        cast(Any, _RemoteRecorder(address, key)), imports, imports.status, Databases(), is_monitored=False
    )
    events.install([])
    events.is_recording = True


def _execute_filtered(address: str, mode: str, command: list[str]) -> None:
    from kale_ext.worker.tracing.seccomp import install_filter

    with socket.socket(socket.AF_UNIX) as watcher:
        watcher.connect(address)
        # A filter cannot be removed, so the watcher first tries whether it may read this process's memory.
        probe = b"probe"
        watcher.sendall(json.dumps([os.getpid(), id(probe)]).encode())
        if watcher.recv(1):
            with suppress(OSError):
                install_filter(watcher, may_drop_privileges=mode != "privileged")
    os.execvp(command[0], command)


if __name__ == "__main__":
    _execute_filtered(sys.argv[1], sys.argv[2], sys.argv[3:])
