"""Ending a process with all that it started. The engine and the worker both need it."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path


def descendants_of(ancestor: int) -> list[int]:
    """Parents come before their children. Empty on a system without /proc."""
    children: dict[int, list[int]] = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError, ValueError):
            parent = int((folder / "stat").read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(folder.name))
    found = children.pop(ancestor, [])
    for pid in found:
        found += children.pop(pid, ())
    return found


def kill_family(leader: int) -> None:
    """Its process group, and those below it that have left the group."""
    for pid in descendants_of(leader):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


if __name__ == "__main__":  # As a guard: the input ends when whoever started it dies.
    sys.stdin.buffer.read()
    kill_family(int(sys.argv[1]))
