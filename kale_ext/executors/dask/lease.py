"""Ends a run's steps on a worker that is killed, frozen or cut off, so that no step has two live copies.

Dask starts a lost task again at once, and leaves its child processes running. A frozen worker cannot end
them, so a small process beside it does.
"""

import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from kale_ext.store.remote import RemoteStore
from kale_ext.util.process_tree import kill_process_tree

_START = (
    "import sys; sys.path.insert(0, sys.argv.pop(1)); from kale_ext.executors.dask.lease import main; main()"
)


def start_guard(deadline: float, store: str, token: str, marker: str) -> "subprocess.Popen[bytes]":
    """Start the process. It takes lines of JSON: a later `deadline`, or the `pid` of a step's process.

    Once the steps are dead, it writes the key `marker` to the store, unless the run's `token` is gone.
    """
    package = str(Path(__file__).parents[3])
    command = [sys.executable, "-P", "-c", _START, package, repr(deadline), store, token, marker]
    return subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)


def main() -> None:
    first_deadline, location, token, marker = sys.argv[1:]
    deadline = float(first_deadline)
    processes: list[psutil.Process] = []
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A queue sends it to every process of a job.
    with open(0, "rb", buffering=0) as lines:
        while select.select([lines], [], [], max(deadline - time.monotonic(), 0))[0] and (
            line := lines.readline()
        ):
            told = json.loads(line)
            deadline = told.get("deadline", deadline)
            if "pid" in told:
                with suppress(psutil.NoSuchProcess):
                    processes = [*filter(psutil.Process.is_running, processes), psutil.Process(told["pid"])]
    for process in filter(psutil.Process.is_running, processes):
        kill_process_tree(process.pid)
    with suppress(Exception):  # Without the marker, the driver waits for the lease to run out.
        store = RemoteStore(location)
        if store.size(token) is not None:
            store.write(marker, b"")
    os._exit(0)
