"""Linux's seccomp user notification: chosen system calls wait until another process has looked at them.

See `man seccomp_unotify`. A filter holds for all descendants, and cannot be removed.
"""

import ctypes
import errno
import fcntl
import mmap
import os
import signal
import socket
import struct
from contextlib import suppress

from kale_ext.worker.tracing.call_table import ARCHITECTURES, CALLS, UNWATCHED_RANDOM, numbered

MACHINE = os.uname().machine
_SECCOMP_CALL = {"x86_64": 317, "aarch64": 277}
_SET_MODE_FILTER = 1
_SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE_RECV = 4, 8, 32
_PR_SET_NO_NEW_PRIVS = 38
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_CONTINUE = _SYNC_WAKE_UP = 1
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_RESPONSE = struct.Struct("QqiI")
_EMPTY_NOTIFICATION = bytes(_NOTIFICATION.size)

# Classic BPF, on `struct seccomp_data`
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _NOTIFY = (_RETURN, 0, 0, 0x7FFF0000), (_RETURN, 0, 0, 0x7FC00000)
X32_BIT = 0x40000000
_AT_EMPTY_PATH = 0x1000
_SET_LOCK = (6, 7, 37, 38)
"""F_SETLK, F_SETLKW, F_OFD_SETLK and F_OFD_SETLKW."""
_HANDOVER_FLAGS = socket.MSG_DONTROUTE | socket.MSG_EOR | socket.MSG_NOSIGNAL | socket.MSG_WAITALL
"""Marks the `sendmsg` that hands the listener over, which nobody could answer yet."""
_MAX_TEXT_BYTES = 4096
_FIRST_READ_BYTES = 256
_MAX_WORDS = 1000

_Instruction = tuple[int, int, int, int]
_libc = ctypes.CDLL(None, use_errno=True)


def prctl(option: int, value: int | bytes) -> None:
    argument = ctypes.c_ulong(value) if isinstance(value, int) else value
    _libc.prctl(option, argument, *[ctypes.c_ulong(0)] * 3)


def _decision(name: str) -> list[_Instruction]:
    """The end of the filter for one call. It lets those uses through that are of no interest."""

    def allow_if(argument: int, test: int, value: int) -> list[_Instruction]:
        return [(_LOAD, 0, 0, _ARGUMENTS + 8 * argument), (test, 0, 1, value), _ALLOW, _NOTIFY]

    if CALLS[name].action == "stat" and "f" in CALLS[name].arguments:  # `fstat`
        return allow_if(CALLS[name].arguments.index("f"), _IF_ANY_BIT, _AT_EMPTY_PATH)
    if name == "sendto":
        return allow_if(5, _IF_EQUAL, 0)
    if name == "sendmsg":
        return allow_if(2, _IF_EQUAL, _HANDOVER_FLAGS)
    if name == "getrandom":
        return allow_if(2, _IF_EQUAL, UNWATCHED_RANDOM)
    if name == "rt_sigaction":
        return [(_LOAD, 0, 0, _ARGUMENTS), (_IF_EQUAL, 1, 0, signal.SIGCHLD), _ALLOW, _NOTIFY]
    if name == "fcntl":
        tests = [(_IF_EQUAL, len(_SET_LOCK) - index, 0, command) for index, command in enumerate(_SET_LOCK)]
        return [(_LOAD, 0, 0, _ARGUMENTS + 8), *tests, _ALLOW, _NOTIFY]
    return [_NOTIFY]


def _filter() -> bytes:
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, ARCHITECTURES[MACHINE]), _NOTIFY]
    program += [(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, X32_BIT), _NOTIFY]
    for number, name in numbered(MACHINE).items():
        decision = _decision(name)
        program += [(_IF_EQUAL, 0, len(decision), number), *decision]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in (*program, _ALLOW))


def install_filter(monitor: socket.socket, may_drop_privileges: bool) -> None:
    """Filter this process's calls, and send the listener to the monitor. Raises OSError if that is refused.

    An ordinary user must first give up gaining privileges, after which `sudo` no longer works.
    """
    try:
        listener = _new_listener()
    except PermissionError:
        if not may_drop_privileges:
            raise
        prctl(_PR_SET_NO_NEW_PRIVS, 1)
        listener = _new_listener()
    rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))
    monitor.sendmsg([b"+"], [rights], _HANDOVER_FLAGS)
    os.close(listener)


def _new_listener() -> int:
    instructions = _filter()
    buffer = ctypes.create_string_buffer(instructions)
    program = struct.pack("HP", len(instructions) // 8, ctypes.addressof(buffer))
    for newer_flags in (_WAIT_KILLABLE_RECV, 0):
        numbers = (_SECCOMP_CALL[MACHINE], _SET_MODE_FILTER, _SPEC_ALLOW | _NEW_LISTENER | newer_flags)
        if (listener := int(_libc.syscall(*map(ctypes.c_long, numbers), program))) >= 0:
            return listener
        if ctypes.get_errno() != errno.EINVAL:
            break
    raise OSError(ctypes.get_errno(), "seccomp")


def is_whole(words: list[str]) -> bool:
    """Whether `Memory.words` has given all the words, and each to its end."""
    return len(words) < _MAX_WORDS and all(len(os.fsencode(word)) < _MAX_TEXT_BYTES for word in words)


class Listener:
    """The monitor's end of a filter."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        with suppress(OSError):  # From Linux 6.6, the two processes can take turns on one core.
            fcntl.ioctl(descriptor, _SET_FLAGS, _SYNC_WAKE_UP)

    def receive(self) -> tuple[int, ...]:
        """A waiting call: its id, thread, flags, number, architecture, address and six arguments.

        Raises OSError if the call has been interrupted meanwhile.
        """
        return _NOTIFICATION.unpack(fcntl.ioctl(self.descriptor, _RECEIVE, _EMPTY_NOTIFICATION))

    def resume(self, call: int, failure: int = 0) -> None:
        """Let a call happen, or have it fail with an error number. Raises OSError if it no longer waits."""
        fcntl.ioctl(self.descriptor, _SEND, _RESPONSE.pack(call, 0, -failure, 0 if failure else _CONTINUE))


class Memory:
    """Reads and writes the memory of other processes. Its methods raise OSError where that cannot be done."""

    def __init__(self) -> None:
        self._buffer = ctypes.create_string_buffer(_MAX_TEXT_BYTES)
        self._view = memoryview(self._buffer)
        self._local = (ctypes.c_size_t * 2)(ctypes.addressof(self._buffer), _MAX_TEXT_BYTES)
        self._remote = (ctypes.c_size_t * 2)()
        self._one, self._zero = ctypes.c_ulong(1), ctypes.c_ulong(0)
        self._read = _libc.process_vm_readv

    def read(self, thread: int, address: int, size: int) -> bytes:
        remote = self._remote
        remote[0], remote[1] = address, size
        count = self._read(thread, self._local, self._one, remote, self._one, self._zero)
        if count < 0:
            raise OSError(ctypes.get_errno(), "process_vm_readv")
        return self._view[:count].tobytes()

    def text(self, thread: int, address: int) -> str:
        """The string at an address, as far as a path can be long."""
        data = b""
        while len(data) < _MAX_TEXT_BYTES:
            start = address + len(data)
            size = min(
                _FIRST_READ_BYTES, mmap.PAGESIZE - start % mmap.PAGESIZE
            )  # The next page may be absent.
            piece, end, _ = self.read(thread, start, size).partition(b"\0")
            data += piece
            if end:
                break
        return os.fsdecode(data)

    def words(self, thread: int, address: int) -> list[str]:
        """The first strings of an array such as `argv`. `is_whole` tells whether any may be cut off."""
        words: list[str] = []
        while address and len(words) < _MAX_WORDS:
            (word,) = struct.unpack("P", self.read(thread, address + 8 * len(words), 8))
            if not word:
                break
            words.append(self.text(thread, word))
        return words

    def write(self, thread: int, address: int, data: bytes) -> None:
        self._buffer.raw = data
        self._remote[0], self._remote[1] = address, len(data)
        if _libc.process_vm_writev(thread, self._local, self._one, self._remote, self._one, self._zero) < 0:
            raise OSError(ctypes.get_errno(), "process_vm_writev")

    def can_read(self, child: int) -> bool:
        """Whether the system lets us read a process that was forked after this object was made."""
        with suppress(OSError):
            return bool(self.read(child, ctypes.addressof(self._buffer), 1))
        return False
