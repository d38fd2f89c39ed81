"""Turns the system calls of a worker and its descendants into what the recorder is told."""

import errno
import json
import os
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_int
from typing import Any

from kale_ext.model.traces import FINDING_PATH, IMPORT_BEGINS, IMPORT_ENDS, PROCESS, Finding
from kale_ext.util.file_state import Aspect
from kale_ext.worker.tracing import program_calls
from kale_ext.worker.tracing.call_table import ARCHITECTURES, CALLS, Call, numbered
from kale_ext.worker.tracing.helper_reads import HelperReads
from kale_ext.worker.tracing.module_search import ModuleSearch
from kale_ext.worker.tracing.noise import is_helper, is_probe
from kale_ext.worker.tracing.process_roles import Role, Roles, fields_of, is_below_monitor
from kale_ext.worker.tracing.recorder import Recorder
from kale_ext.worker.tracing.routes import is_on_the_way  # Not in pods
from kale_ext.worker.tracing.safe_programs import safe_program
from kale_ext.worker.tracing.seccomp import MACHINE, Memory, is_whole
from kale_ext.worker.tracing.status import Activity, SharedStatus

_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_SA_RESTART = 0x10000000
_SHELLS = ("sh", "dash", "busybox", "zsh", "ksh", "ksh93", "mksh")
_MAX_ADDRESS_BYTES = 128
_MAX_MISSED_PROGRAMS = 200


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
        self._roles = Roles(worker)
        self._search = ModuleSearch(recorder)
        self._helpers = HelperReads(recorder)
        self._missed: list[tuple[int, str]] = []
        """The latest paths that were executed and do not exist, each with its thread."""
        self._locked: set[tuple[int, int]] = set()
        """The threads and descriptors whose locks the recorder knows of. SQLite takes four for a query."""
        self._script: str | None = None
        self._has_ring = False

    def running_programs(self) -> list[int]:
        """The processes below the worker that run another program, and are still there."""
        self._roles.forget_ended()
        return sorted(self._roles.programs)

    def has_ring(self) -> bool:
        """Whether the worker has set up io_uring, through which it can act without system calls."""
        return self._has_ring

    def expect_script(self, text: str | None) -> None:
        """Say what the next shell without arguments will be given through a pipe, as by `%%bash`."""
        self._script = text

    def settle(self) -> None:
        """Tell the recorder of the calls that have been kept back, so that its record is complete."""
        self._search.settle()
        self._helpers.settle()
        self._locked.clear()  # A new record may begin.

    def note(self, notification: tuple[int, ...]) -> None:
        """Tell the recorder of a call, which waits meanwhile."""
        _, thread, _, number, architecture, _, *arguments = notification
        by = self._status.activity_of(thread)
        if by == Activity.OWN_WORK or not self._recorder.is_recording:
            self._roles.note_import(thread, has_begun=False)  # Its end may be the call that is passed over.
            return
        if architecture != self._architecture or number not in self._calls:
            self._recorder.run_unwatched("code for another architecture", by)
            return
        call, act = self._calls[number]
        if by == Activity.IMPORTING and call.action in ("stat", "access"):
            return
        if call.action == "lock" and not self._recorder.must_hold:
            if (thread, arguments[0]) in self._locked:
                return
            self._locked.add((thread, arguments[0]))
        if thread != self._worker and self._roles.of(thread) is Role.STARTED_BY_IMPORT:
            by = Activity.IMPORTING
            if call.action == "stat":
                return
        self._thread, self._by = thread, by
        self._program = self._roles.safe_program_of(thread)
        try:
            act(*self._decode(call, arguments))
        except OSError as error:
            # With any other error the call fails too, as for a bad address, or its thread has gone.
            if error.errno in (errno.EPERM, errno.EACCES):
                self._recorder.run_unwatched("a protected process", by)

    def _decode(self, call: Call, arguments: list[int]) -> list[Any]:
        """The call's absolute paths and its values."""
        decoded: list[Any] = []
        self._decoded = call, arguments  # Not in pods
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
            self._note_name("", path)  # Not in pods
            return path
        link = "cwd" if descriptor == _AT_FDCWD else f"fd/{descriptor}"
        start = os.readlink(f"/proc/{self._thread}/{link}")
        is_nameless = not start.startswith("/") or (not path and start.endswith(" (deleted)"))
        if is_nameless or (not path and descriptor == _AT_FDCWD):
            return os.devnull
        self._note_name(start, path)  # Not in pods
        return os.path.join(start, path) if path else start

    def _note_name(self, start: str, path: str) -> None:
        call, arguments = self._decoded
        flags = arguments[call.arguments.index("f")] if "f" in call.arguments else 0
        asks_for_link = call.action in ("stat", "access") and (
            not call.follows or flags & _AT_SYMLINK_NOFOLLOW
        )
        is_search = is_on_the_way(path, bool(asks_for_link) and not self._program, self._by)
        if not start and not is_search and self._thread != self._worker:
            # A helper cannot tell us when it imports, and is given absolute entries for its `sys.path`.
            is_module = path.endswith(".py") or os.path.normpath(path) in self._recorder.scope.search_path
            is_search = is_module and self._roles.of(self._thread) is Role.HELPER
        self._recorder.note_name(start, path, is_search)

    def _open(self, path: str, flags: int) -> None:
        if path in ("/dev/urandom", "/dev/random"):
            self._note_entropy()
        if self._program:
            if not self._program.lists_folders and os.path.isdir(path):
                flags |= os.O_PATH
            program_calls.note_open(self._recorder, self._program, path, flags, self._by)
        elif not flags & (os.O_ACCMODE | os.O_DIRECTORY) and self._roles.of(self._thread) is Role.HELPER:
            self._helpers.note(self._thread, path)
        is_listing = flags & (os.O_DIRECTORY | os.O_ACCMODE | os.O_PATH) == os.O_DIRECTORY
        if is_listing and self._roles.of(self._thread) is Role.HELPER:
            self._search.note_listing(self._thread, path, self._by)
        else:
            self._recorder.open(path, flags, self._by)

    def _open_how(self, path: str, how: int) -> None:
        self._open(path, struct.unpack("Q", self._memory.read(self._thread, how, 8))[0])

    def _open_new(self, path: str) -> None:
        self._open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)

    def _stat(self, path: str) -> None:
        if self._program:
            return program_calls.note_look(self._recorder, self._program, path, self._follows, self._by)
        aspect: Aspect = "content" if self._follows else "kind"
        if self._roles.of(self._thread) is not Role.WORKER:
            self._search.note_stat(self._thread, path)
            if path.endswith(".py") and self._roles.of(self._thread) is Role.HELPER:
                self._helpers.note(self._thread, path)  # An import may read only the bytecode.
            if not path.endswith(".py") and os.path.isfile(path):
                aspect = "stat"  # It may be the user's code that asks, for the file's time.
        return self._recorder.look(path, aspect, self._follows, self._by)

    def _access(self, path: str) -> None:
        if path in (IMPORT_BEGINS, IMPORT_ENDS):
            self._roles.note_import(self._thread, has_begun=path == IMPORT_BEGINS)
            return
        if path.startswith(FINDING_PATH):
            self._recorder.mark_unrepeatable(Finding(*json.loads(path.removeprefix(FINDING_PATH))))
            return
        if self._program and self._program.is_shell:
            program_calls.note_look(self._recorder, self._program, path, self._follows, self._by)
        self._recorder.look(path, "kind", self._follows, self._by)

    def _create(self, path: str) -> None:
        if self._program and self._program.overwrites and not self._program.nests:
            self._recorder.allow_existing(path)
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

    def _lock(self, path: str) -> None:
        database = path.removesuffix("-shm")
        self._recorder.lock(database, self._by)
        # SQLite takes a lock for each query, also if it has the file open already and its pages in memory.
        for file in (path,) if database == path else (database, f"{database}-wal"):
            self._recorder.read(file, "content", self._by)

    def _execute(self, path: str, words: int) -> None:
        role = self._roles.of(self._thread)
        if role is Role.PROBE:
            return
        if not os.path.exists(path):  # A search of PATH tries to execute the name in each folder.
            self._missed = [*self._missed[-_MAX_MISSED_PROGRAMS:], (self._thread, path)]
            if self._program:
                program_calls.note_look(self._recorder, self._program, path, True, self._by)
            return
        command = self._memory.words(self._thread, words)
        is_importing = self._status.activity_of(self._worker) == Activity.IMPORTING
        if role is not Role.PROGRAM and is_helper(command):
            self._roles.assign(self._thread, Role.HELPER)
        elif role is not Role.PROGRAM and is_probe(command):
            self._roles.assign(self._thread, Role.PROBE)
        elif role is Role.STARTED_BY_IMPORT or (role is Role.WORKER and is_importing):
            self._roles.assign(self._thread, Role.STARTED_BY_IMPORT)
            self._recorder.run_program(os.path.basename(path), Activity.IMPORTING)
        else:
            if self._script is not None and len(command) == 1:
                command, self._script = [*command, "-c", self._script], None
            program = safe_program(path, command[1:]) if is_whole(command) else None
            self._roles.assign(self._thread, Role.PROGRAM, program)
            self._recorder.run_program(os.path.basename(path), self._by, program is not None)
            self._recorder.read(path, "content", self._by)
            for tried in (path, *(missed for thread, missed in self._missed if thread == self._thread)):
                if program:
                    program_calls.note_look(self._recorder, program, tried, True, self._by)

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
        # Libraries bind to any free port to learn whether there is IPv6. A helper's imports cannot be told.
        may_import = self._by == Activity.IMPORTING or self._roles.of(self._thread) is Role.HELPER
        if (text := self._address(address, size)) and not (may_import and text.endswith(":0")):
            self._recorder.connect(text, self._by)

    def _send_message(self, header: int) -> None:
        self._connect(*struct.unpack("PI", self._memory.read(self._thread, header, 12)))

    def _signal(self, target: int, number: int) -> None:
        pid = abs(c_int(target).value)  # A process group goes by its leader.
        if c_int(number).value and pid and (pid in self._roles.programs or not is_below_monitor(pid)):
            self._recorder.run_program(f"{PROCESS}{pid}", self._by)

    def _signal_by_descriptor(self, descriptor: int, number: int) -> None:
        self._signal(int(fields_of(self._thread, f"fdinfo/{c_int(descriptor).value}").get("Pid", 1)), number)

    def _handle_child_signal(self, action: int) -> None:
        """Have a shell's calls start again when the end of a child interrupts them.

        A shell does not expect `stat` to be interrupted, and `test -f` would take that for a missing file.
        """
        with suppress(OSError):
            if action and os.path.basename(os.readlink(f"/proc/{self._thread}/exe")) in _SHELLS:
                handler, flags = struct.unpack("PL", self._memory.read(self._thread, action, 16))
                self._memory.write(self._thread, action, struct.pack("PL", handler, flags | _SA_RESTART))

    def _get_random(self, size: int, flags: int) -> None:
        # malloc, Python and Rust pass flags when they make the keys of their hash tables.
        if size and not c_int(flags).value:
            self._note_entropy()

    def _note_entropy(self) -> None:
        # Not in a helper, where each library that is imported would count.
        if self._by == Activity.RUNNING and self._roles.of(self._thread) is Role.WORKER:
            self._status.has_taken_entropy = True

    def _set_up_ring(self) -> None:
        self._has_ring |= self._roles.of(self._thread) in (Role.WORKER, Role.HELPER)
        self._recorder.run_unwatched("io_uring", self._by)
