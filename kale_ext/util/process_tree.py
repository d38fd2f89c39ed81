"""Ends a process with all that it started. The executors and the worker both need that.

Run as a script with a process id, this module is a guard: it ends that process's tree when its own input
closes, which happens when whoever started the guard dies.
"""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

MONITOR_NAME = "kale-monitor"
"""The name under which the system lists a worker's monitor, whose first child is the worker."""


def descendants_of(ancestor: int) -> list[int]:
    """The ids of all processes below one, parents before their children. Empty on a system without /proc."""
    children: dict[int, list[int]] = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError, ValueError):
            parent = int((folder / "stat").read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(folder.name))
    found = children.pop(ancestor, [])
    for pid in found:
        found += children.pop(pid, ())
    return found


def kill_process_tree(leader: int) -> None:
    """Kill a leader's process group, and also its descendants that have left the group."""
    for pid in descendants_of(leader):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    kill_process_tree(int(sys.argv[1]))
