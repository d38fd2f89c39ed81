"""Sees a part's use of the files, sockets and children that were open before it began.

Writing to these makes no call that is watched, so they are compared before and after the part.
"""

import os
import socket
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from os import listdir  # Bound now, as the notebook may replace `os.listdir`.
from typing import Any, Literal, NamedTuple

from kale_ext.util.file_state import content_digest, state_of
from kale_ext.util.process_tree import descendants_of

if sys.platform != "win32":
    import fcntl
    import termios

_FOLDER = "/proc/self/fd" if sys.platform == "linux" else "/dev/fd"
_F_GETPATH = 50
# In Linux's `struct tcp_info`: the bytes received, those not yet sent, and those sent
_TCP_INFO_BYTES = 208
_TCP_COUNTERS = (slice(128, 136), slice(144, 148), slice(200, 208))


class Channel(NamedTuple):
    """Something open that leads out of the process."""

    kind: Literal["reader", "writer", "connection", "pipe", "process"]
    name: str
    """A path, an address or a process's id."""
    identity: int
    """Tells two of the same name apart."""
    is_in_place: bool = False


Usage = dict[Channel, object]
"""For each channel, a value that changes when it is used."""


def is_in_place(flags: int) -> bool:
    """Whether a file that is open with these flags is changed in place, as a database is."""
    return bool(flags & os.O_RDWR) and not flags & os.O_APPEND


def path_of(descriptor: int) -> str:
    """The path of an open file. Raises OSError if the system does not tell it."""
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(descriptor, _F_GETPATH, bytes(1024)).partition(b"\0")[0])
    path = os.readlink(f"{_FOLDER}/{descriptor}")
    if not os.path.isabs(path):
        raise FileNotFoundError(path)
    return path


def address_text(address: Any) -> str:
    """An address of the module `socket`, as `Traces.connections` has it."""
    if isinstance(address, tuple):
        return f"[{address[0]}]:{address[1]}" if ":" in str(address[0]) else f"{address[0]}:{address[1]}"
    path = os.fsdecode(address)
    return f"@{path[1:]}" if path.startswith("\0") else os.path.abspath(path)


class Descriptors:
    """Looks at this process's descriptors. Those that are open when it is made are the worker's own."""

    def __init__(self) -> None:
        self._ours = {(status.st_dev, status.st_ino) for _, status in _open_descriptors()}

    def usage(self, children: Iterable[int]) -> Usage:
        """The present state of each channel. Pipes count only if there are `children` to read them."""
        found: Usage = {Channel("process", str(pid), 0): bytes_read_by(pid) for pid in children}
        has_children = bool(found)
        may_be_mapped = False
        for descriptor, status in _open_descriptors():
            if (status.st_dev, status.st_ino) in self._ours:
                continue
            with suppress(OSError):
                flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
                access = flags & os.O_ACCMODE
                if stat.S_ISSOCK(status.st_mode):
                    found |= _connection(descriptor, status)
                elif stat.S_ISREG(status.st_mode) and status.st_nlink:
                    may_be_mapped |= access == os.O_RDWR
                    position = os.lseek(descriptor, 0, os.SEEK_CUR)
                    if access == os.O_RDONLY:
                        found[Channel("reader", path_of(descriptor), descriptor)] = position
                    else:
                        state = status.st_size, status.st_mtime_ns, position
                        found[Channel("writer", path_of(descriptor), descriptor, is_in_place(flags))] = state
                elif stat.S_ISCHR(status.st_mode) and access == os.O_WRONLY:
                    found[Channel("writer", path_of(descriptor), descriptor)] = 0, status.st_mtime_ns, 0
                elif stat.S_ISFIFO(status.st_mode) and has_children and access != os.O_RDONLY:
                    unread = fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4))
                    found[Channel("pipe", "a pipe", status.st_ino)] = unread
        return found | (_shared_mappings() if may_be_mapped else {})


def own_children() -> list[int]:
    """The ids of this process's descendants. Where the system does not list them, 0 stands for all."""
    with suppress(ChildProcessError, AttributeError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return descendants_of(os.getpid()) or [0]
    return []


def used_channels(before: Usage, now: Usage) -> list[Channel]:
    """The channels that were open before, and have been used or closed since."""
    return [channel for channel, state in before.items() if _was_used(channel, state, now)]


def _was_used(channel: Channel, before: object, now: Usage) -> bool:
    if channel in now:
        return now[channel] != before
    if channel.kind == "writer" and isinstance(before, tuple):
        with suppress(OSError):
            status = os.stat(channel.name)
            return (status.st_size, status.st_mtime_ns) != before[:2]
        return False
    if channel.kind == "writer":
        return _content_of(channel.name) != before
    return True


def _open_descriptors() -> list[tuple[int, os.stat_result]]:
    found = []
    with suppress(OSError):
        for descriptor in map(int, listdir(_FOLDER)):
            if descriptor > 2:
                with suppress(OSError):
                    found.append((descriptor, os.fstat(descriptor)))
    return found


def _connection(descriptor: int, status: os.stat_result) -> Usage:
    """A socket that is connected to an address. If it has no counters, it always seems used."""
    was_blocking = os.get_blocking(descriptor)
    connection = socket.socket(fileno=descriptor)
    try:
        if not (peer := connection.getpeername()):
            return {}
        state = object()
        if sys.platform == "linux":
            with suppress(OSError):
                info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO_BYTES)
                state = [info[counter] for counter in _TCP_COUNTERS]
        is_kernel = connection.family == getattr(socket, "AF_NETLINK", None)
        return {} if is_kernel else {Channel("connection", address_text(peer), status.st_ino): state}
    finally:
        connection.detach()
        os.set_blocking(descriptor, was_blocking)  # A default timeout changes it.


def _shared_mappings() -> Usage:
    """The files that are mapped for writing. They go by content, as a write need not change their times."""
    with suppress(OSError), open("/proc/self/maps", errors="surrogateescape") as lines:
        paths = {line.split(maxsplit=5)[-1].rstrip("\n") for line in lines if " rw-s " in line}
        return {
            Channel("writer", path, -1, True): _content_of(path) for path in paths if os.path.isfile(path)
        }
    return {}


def _content_of(path: str) -> object:
    return content_digest(state_of(path, "content")) or object()


def bytes_read_by(pid: int) -> object:
    """A value that changes when a process reads anything."""
    with suppress(OSError), open(f"/proc/{pid}/io") as counters:
        return counters.readline()
    return object()
