"""Measures the memory that a step has added to its process, and that of the processes it started.

Mapped files do not count: the system can drop their pages, and inputs arrive that way.
"""

import mmap
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from kale_ext.util.process_tree import MONITOR_NAME

_DESCENDANTS_SECONDS = 0.1
"""How often children are looked for. That means looking at every process, so it is rarer than measuring."""
_STEADY_BYTES = 16 * 2**20
_HUGE_PAGE_BYTES = 2 * 2**20


class _Reading(NamedTuple):
    """A process's memory counters at one moment."""

    high_water: int
    anonymous: int
    mapped: int
    faults: int
    huge_pages: int
    """The huge pages given to any process, as Linux keeps no such count for one."""


class MemoryMeter:
    """Measures the memory of one task, from when the meter is made."""

    def __init__(self, pid: int, is_new: bool) -> None:
        """Unless the process `is_new`, what it holds now is the forkserver's or that of earlier steps."""
        self._leader = self._pid = pid
        self._has_proc = Path("/proc/self/status").exists()
        self._children: list[int] = []
        self._searched = 0.0
        self._find_worker()
        with suppress(OSError):
            Path(f"/proc/{self._pid}/clear_refs").write_text("5")  # Resets the high-water mark.
        self._reading = _read(self._pid)
        self._before = 0 if is_new else self._resident(self._pid)

    def _find_worker(self) -> bool:
        """Go over to the worker if the process has become its monitor, and tell whether that happened now."""
        if self._pid == self._leader and _lines(self._leader, "comm")[:1] == [MONITOR_NAME]:
            with suppress(psutil.Error, ValueError):
                children = psutil.Process(self._leader).children()
                self._pid = min(children, key=lambda child: (child.create_time(), child.pid)).pid
                return True
        return False

    def beyond(self, limit: float) -> int | None:
        """The bytes in use, now or at a peak since the last call, if they are more than `limit`."""
        if self._find_worker():
            # The worker began as a copy of that process, but counts its faults from nought.
            self._reading = self._reading and self._reading._replace(faults=0)
            self._searched = 0.0
        if time.monotonic() - self._searched > _DESCENDANTS_SECONDS:
            self._children = [child.pid for child in descendants_of(self._leader) if child.pid != self._pid]
            self._searched = time.monotonic()
        own = max(self._resident(self._pid), self._unseen_peak()) - self._before
        if own > limit:
            return own
        if own + sum(map(self._resident, self._children)) <= limit:
            return None
        # Twice, since a child that is about to start a program briefly shows all its parent's memory.
        together = min(self._without_double_counts(), self._without_double_counts()) - self._before
        return together if together > limit else None

    def _resident(self, pid: int) -> int:
        if self._has_proc:
            status = _sizes(pid, "status")
            anonymous = status.get("RssAnon", status.get("VmRSS", 0)) + status.get("VmSwap", 0)
            return anonymous + _shared_memory(pid, status.get("RssShmem", 0))
        with suppress(psutil.Error):
            return int(psutil.Process(pid).memory_full_info().uss)
        return 0

    def _without_double_counts(self) -> int:
        """The memory of the process and its children. Pages that forked children share count once."""
        total = 0
        for pid in (self._pid, *self._children):
            shares = _sizes(pid, "smaps_rollup")
            if "Pss_Anon" in shares:
                total += shares["Pss_Anon"] + shares["SwapPss"] + _shared_memory(pid, shares["Pss_Shmem"])
            else:
                total += shares.get("Pss") or self._resident(pid)
        return total

    def _unseen_peak(self) -> int:
        """The peak since the last reading, or 0.

        It comes from Linux's high-water mark, which also rises for a file that is mapped and read.
        """
        last, now = self._reading, _read(self._pid)
        self._reading = now
        if not last or not now or now.high_water <= last.high_water:
            return 0
        # New memory takes a fault for every page, while one fault maps many pages of a file.
        faults = now.faults - last.faults
        huge = min(faults, now.huge_pages - last.huge_pages)
        possible = last.anonymous + faults * mmap.PAGESIZE + huge * _HUGE_PAGE_BYTES
        is_steady = abs(now.mapped - last.mapped) < _STEADY_BYTES
        return min(now.high_water - max(now.mapped, last.mapped), possible) if is_steady else 0


def _read(pid: int) -> _Reading | None:
    status = _sizes(pid, "status")
    with suppress(OSError, LookupError):
        faults = int(_lines(pid, "stat")[-2].rpartition(")")[2].split()[7])
        huge = re.search(r"thp_fault_alloc (\d+)", Path("/proc/vmstat").read_text())
        mapped = status["RssFile"] + status["RssShmem"]
        return _Reading(status["VmHWM"], status["RssAnon"], mapped, faults, int(huge[1]) if huge else 0)
    return None


def descendants_of(pid: int) -> list[psutil.Process]:
    """The process's descendants, and the orphans that are still in its session."""
    found: dict[int, psutil.Process] = {}
    with suppress(psutil.Error):
        found = {child.pid: child for child in psutil.Process(pid).children(recursive=True)}
    if not hasattr(os, "getsid"):
        return list(found.values())
    for other in psutil.pids():
        with suppress(OSError, psutil.Error):
            if other not in (0, pid) and other not in found and os.getsid(other) == pid:
                found[other] = psutil.Process(other)
    return list(found.values())


def _sizes(pid: int, file: str) -> dict[str, int]:
    """The sizes in one of the process's files under /proc, in bytes, by name."""
    lines = (line.split() for line in _lines(pid, file) if line.endswith(" kB"))
    return {words[0].rstrip(":"): int(words[1]) * 1024 for words in lines if words[1].isdigit()}


def _shared_memory(pid: int, resident: int) -> int:
    """The writable share of `resident` shared memory.

    Linux also counts there the files that are mapped from a tmpfs, which may hold the store.
    """
    if not resident:
        return 0
    writable = 0
    for line in _lines(pid, "maps"):
        if " rw-s " in line:
            start, end = line.split()[0].split("-")
            writable += int(end, 16) - int(start, 16)
    return min(resident, writable)


def _lines(pid: int, file: str) -> list[str]:
    try:
        return Path(f"/proc/{pid}/{file}").read_text(errors="replace").split("\n")
    except OSError:
        return []
