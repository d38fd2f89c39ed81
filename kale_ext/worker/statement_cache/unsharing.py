"""Gives a forked process its own copy of what a fork shares: memory, the positions in files, and pipes."""

import ctypes
import fcntl
import gc
import mmap
import os
import resource
import signal
import stat
from contextlib import suppress

from kale_ext.worker.statement_cache.execution import Workplace

_MAP_FIXED = 0x10


def shared_memory(place: Workplace) -> list[tuple[int, int, str]]:
    """The start, size and path of each writable mapping that a fork shares, but for the tracer's own."""
    with open("/proc/self/maps", errors="replace") as lines:
        found = [line.split(maxsplit=5) for line in lines if " rw-s " in line]
    spans = [([int(end, 16) for end in fields[0].split("-")], fields[-1]) for fields in found]
    kept = place.process.imports.status.shared_address()
    return [(start, end - start, path) for (start, end), path in spans if start != kept]


def unshare(place: Workplace, keep: set[int]) -> int:
    """Give this process its own copy of what a fork shares. Returns what stands in for the rest."""
    gc.freeze()  # The worker's garbage has clean-ups that are the worker's to run.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    map_memory = ctypes.CDLL(None).mmap
    map_memory.restype = ctypes.c_void_p
    map_memory.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
    for start, size, _ in shared_memory(place):
        content = ctypes.string_at(start, size)
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
        if map_memory(start, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0) != start:
            raise OSError("shared memory cannot be copied")
        ctypes.memmove(start, content, size)
    sink = os.memfd_create("sink")
    os.pwrite(sink, b"\0", 0)  # So that to read it moves its position too
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - keep - {sink}:
        if not os.path.lexists(f"/proc/self/fd/{descriptor}"):  # That of the listing
            continue
        mode, access = os.fstat(descriptor).st_mode, fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
        is_file = stat.S_ISREG(mode) and access != os.O_WRONLY  # A database must not seem empty.
        if is_file or ((stat.S_ISDIR(mode) or stat.S_ISCHR(mode)) and access == os.O_RDONLY):
            again = os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
            with suppress(OSError):
                os.lseek(again, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
            os.dup2(again, descriptor)
            os.close(again)
        else:
            os.dup2(sink, descriptor)
    return sink
