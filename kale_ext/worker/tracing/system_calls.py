"""Turns the system calls of a worker and its descendants into what the recorder is told."""

import errno
import os
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_int
from enum import Enum, auto
from typing import Any

from kale_ext.util.file_state import Aspect
from kale_ext.worker.tracing.call_table import ARCHITECTURES, CALLS, Call, numbered
from kale_ext.worker.tracing.noise import is_helper, is_probe
from kale_ext.worker.tracing.recorder import Recorder
from kale_ext.worker.tracing.seccomp import MACHINE, Memory
from kale_ext.worker.tracing.status import Activity, SharedStatus

_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_MAX_WORDS = 16
_MAX_ADDRESS_BYTES = 128


class _Role(Enum):
    """What a process runs. A new process has its parent's role."""

    WORKER = auto()
    HELPER = auto()
    PROBE = auto()
    PROGRAM = auto()
    STARTED_BY_IMPORT = auto()


class SystemCalls:
    """Decodes each call by `CALLS`, and passes its paths and values to the method that is its action."""

    def __init__(self, worker: int, recorder: Recorder, status: SharedStatus, memory: Memory) -> None:
        self._worker = worker
        self._recorder = recorder
        self._status = status
        self._memory = memory
        self._calls: dict[int, tuple[Call, Callable[..., None]]] = {
            number: (CALLS[name], getattr(self, f"_{CALLS[name].action}"))
            for number, name in numbered(MACHINE).items()
        }
        self._architecture = ARCHITECTURES[MACHINE]
        self._roles = {worker: _Role.WORKER}
        self._programs: set[int] = set()
        self._last_stat: dict[int, str] = {}
        self._searched: set[tuple[int, str, int]] = set()
        self._has_ring = False

    def running_programs(self) -> list[int]:
        """The processes below the worker that run another program, and are still there."""
        self._programs = {pid for pid in self._programs if _fields(pid).get("State", "Z")[0] not in "ZX"}
        self._roles = {pid: role for pid, role in self._roles.items() if os.path.exists(f"/proc/{pid}")}
        return sorted(self._programs)

    def has_ring(self) -> bool:
        """Whether the worker has set up io_uring, through which it can act without system calls."""
        return self._has_ring

    def note(self, notification: tuple[int, ...]) -> None:
        """Tell the recorder of a call, which waits meanwhile."""
        _, thread, _, number, architecture, _, *arguments = notification
        by = self._status.activity_of(thread)
        if by == Activity.OWN_WORK or not self._recorder.is_recording:
            return
        if architecture != self._architecture or number not in self._calls:
            self._recorder.run_unwatched("code for another architecture", by)
            return
        call, act = self._calls[number]
        if by == Activity.IMPORTING and call.action in ("stat", "access"):
            return
        if thread != self._worker and self._role_of(thread) is _Role.STARTED_BY_IMPORT:
            by = Activity.IMPORTING
        self._thread, self._by = thread, by
        try:
            act(*self._decode(call, arguments))
        except OSError as error:
            # With any other error the call fails too, as for a bad address, or its thread has gone.
            if error.errno in (errno.EPERM, errno.EACCES):
                self._recorder.run_unwatched("a protected process", by)

    def _decode(self, call: Call, arguments: list[int]) -> list[Any]:
        """The call's absolute paths and its values."""
        decoded: list[Any] = []
        descriptor = _AT_FDCWD
        self._follows = call.follows
        for letter, argument in zip(call.arguments, arguments, strict=False):
            if letter == "p":
                path = self._memory.text(self._thread, argument) if argument else ""
                decoded.append(self._absolute(path, descriptor))
            elif letter == "d":
                descriptor = c_int(argument).value
            elif letter == "v":
                decoded.append(argument)
            elif letter == "f":
                self._follows = not argument & _AT_SYMLINK_NOFOLLOW
        return [self._absolute("", descriptor)] if call.arguments == "d" else decoded

    def _absolute(self, path: str, descriptor: int = _AT_FDCWD) -> str:
        if path.startswith("/"):
            return path
        link = "cwd" if descriptor == _AT_FDCWD else f"fd/{descriptor}"
        start = os.readlink(f"/proc/{self._thread}/{link}")
        if not start.startswith("/") or (not path and descriptor == _AT_FDCWD):
            raise FileNotFoundError(errno.ENOENT, "no path")
        return os.path.join(start, path) if path else start

    def _role_of(self, thread: int) -> _Role:
        if thread not in self._roles:
            fields = _fields(thread)
            process, parent = int(fields.get("Tgid", thread)), int(fields.get("PPid", 0))
            is_orphan = process == thread and parent in (0, os.getpid())
            role = _Role.PROGRAM if is_orphan else self._role_of(parent if process == thread else process)
            self._roles[thread] = role
        return self._roles[thread]

    def _open(self, path: str, flags: int) -> None:
        if not (flags & os.O_DIRECTORY and self._is_module_search(path)):
            self._recorder.open(path, flags, self._by)

    def _is_module_search(self, folder: str) -> bool:
        """Whether a helper, which cannot tell us its activity, lists a folder in order to import from it.

        Python does so right after a `stat` of the folder, and once for each time that the folder has changed.
        """
        if (
            self._last_stat.pop(self._thread, None) != folder
            or self._role_of(self._thread) is not _Role.HELPER
        ):
            return False
        search = self._thread, folder, os.stat(folder).st_mtime_ns
        is_first = search not in self._searched
        self._searched.add(search)
        is_package = os.path.exists(os.path.join(folder, "__init__.py"))
        return is_first and (is_package or os.path.normpath(folder) in self._recorder.scope.search_path)

    def _open_how(self, path: str, how: int) -> None:
        self._open(path, struct.unpack("Q", self._memory.read(self._thread, how, 8))[0])

    def _open_new(self, path: str) -> None:
        self._open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)

    def _stat(self, path: str) -> None:
        aspect: Aspect = "content" if self._follows else "kind"
        if self._role_of(self._thread) is not _Role.WORKER:
            self._last_stat[self._thread] = path
            if not path.endswith(".py") and os.path.isfile(path):
                aspect = "stat"  # It may be the user's code that asks, for the file's time.
        self._recorder.look(path, aspect, self._follows, self._by)

    def _access(self, path: str) -> None:
        self._recorder.look(path, "kind", self._follows, self._by)

    def _create(self, path: str) -> None:
        self._recorder.create(path, "kind", self._by)

    def _link(self, source: str, path: str) -> None:
        self._recorder.read(source, "content", self._by)
        self._recorder.create(path, "content", self._by)

    def _symlink(self, path: str) -> None:
        self._recorder.create(path, "link", self._by)

    def _remove(self, path: str) -> None:
        self._recorder.remove(path, self._by)

    def _rename(self, source: str, target: str) -> None:
        self._recorder.rename(source, target, self._by)

    def _truncate(self, path: str) -> None:
        self._recorder.edit(path, "content", True, self._by)

    def _set_status(self, path: str) -> None:
        self._recorder.edit(path, "stat", self._follows, self._by)

    def _execute(self, path: str, words: int) -> None:
        role = self._role_of(self._thread)
        # A search of PATH tries to execute the name in each folder.
        if not os.path.exists(path) or role is _Role.PROBE:
            return
        command = self._command(words)
        if role is not _Role.PROGRAM and is_helper(command):
            self._roles[self._thread] = _Role.HELPER
        elif role is not _Role.PROGRAM and is_probe(command):
            self._roles[self._thread] = _Role.PROBE
        elif Activity.IMPORTING in (
            self._by,
            role is _Role.WORKER and self._status.activity_of(self._worker),
        ):
            self._roles[self._thread] = _Role.STARTED_BY_IMPORT
            self._recorder.run_program(os.path.basename(path), Activity.IMPORTING)
        else:
            self._roles[self._thread] = _Role.PROGRAM
            self._programs.add(self._thread)
            self._recorder.run_program(os.path.basename(path), self._by)
            self._recorder.read(path, "content", self._by)

    def _command(self, words: int) -> list[str]:
        command: list[str] = []
        while words and len(command) < _MAX_WORDS:
            (word,) = struct.unpack("P", self._memory.read(self._thread, words + 8 * len(command), 8))
            if not word:
                break
            command.append(self._memory.text(self._thread, word))
        return command

    def _address(self, address: int, size: int) -> str:
        """A socket's address as text. Empty if there is none, or if it is the kernel's."""
        size = min(c_int(size).value, _MAX_ADDRESS_BYTES)
        if not address or size <= 2:
            return ""
        data = self._memory.read(self._thread, address, size).ljust(_MAX_ADDRESS_BYTES, b"\0")
        (family,), port = struct.unpack_from("H", data), int.from_bytes(data[2:4], "big")
        match family:
            case socket.AF_INET:
                return f"{socket.inet_ntop(family, data[4:8])}:{port}"
            case socket.AF_INET6:
                return f"[{socket.inet_ntop(family, data[8:24])}]:{port}"
            case socket.AF_UNIX if data[2]:
                return self._absolute(os.fsdecode(data[2:].partition(b"\0")[0]))
            case socket.AF_UNIX:
                return "@" + data[3:size].replace(b"\0", b"").decode(errors="replace")
            case socket.AF_UNSPEC | socket.AF_NETLINK:
                return ""
        return f"an address of family {family}"

    def _connect(self, address: int, size: int) -> None:
        if text := self._address(address, size):
            self._recorder.connect(text, self._by)

    def _bind(self, address: int, size: int) -> None:
        # Libraries bind to any free port to learn whether there is IPv6.
        if (text := self._address(address, size)) and not (
            self._by == Activity.IMPORTING and text.endswith(":0")
        ):
            self._recorder.connect(text, self._by)

    def _send_message(self, header: int) -> None:
        self._connect(*struct.unpack("PI", self._memory.read(self._thread, header, 12)))

    def _signal(self, target: int, number: int) -> None:
        pid = abs(c_int(target).value)  # A process group goes by its leader.
        if c_int(number).value and pid and (pid in self._programs or not _is_below_monitor(pid)):
            self._recorder.run_program(f"process {pid}", self._by)

    def _signal_by_descriptor(self, descriptor: int, number: int) -> None:
        self._signal(int(_fields(self._thread, f"fdinfo/{c_int(descriptor).value}").get("Pid", 1)), number)

    def _set_up_ring(self) -> None:
        self._has_ring |= self._role_of(self._thread) in (_Role.WORKER, _Role.HELPER)
        self._recorder.run_unwatched("io_uring", self._by)


def _fields(thread: int, file: str = "status") -> dict[str, str]:
    """The fields of one of a thread's files under /proc. Empty if it has gone."""
    with suppress(OSError), open(f"/proc/{thread}/{file}", errors="replace") as lines:
        return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    return {}


def _is_below_monitor(pid: int) -> bool:
    while pid > 1 and pid != os.getpid():
        pid = int(_fields(pid).get("PPid", 0))
    return pid == os.getpid()
