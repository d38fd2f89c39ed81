"""Turns Python's audit events into what the recorder is told.

Where system calls are watched, the events add only what a call does not show, such as whose code made it.
"""

import os
import sys
from _thread import allocate_lock, get_ident
from collections.abc import Callable
from contextlib import suppress
from traceback import walk_stack
from types import FrameType
from typing import Any
from urllib.parse import unquote

from kale_ext.libraries.known import known
from kale_ext.model.traces import PROCESS
from kale_ext.util.file_state import Aspect
from kale_ext.util.process_tree import kill_process_tree
from kale_ext.worker.tracing.audit_hook import listen
from kale_ext.worker.tracing.callers import accepts_existing_folder, caller
from kale_ext.worker.tracing.databases import Databases
from kale_ext.worker.tracing.descriptors import address_text, path_of
from kale_ext.worker.tracing.imports import Imports
from kale_ext.worker.tracing.noise import is_probe
from kale_ext.worker.tracing.recorder import DATABASE, Recorder
from kale_ext.worker.tracing.status import Activity, SharedStatus

CHILD_PROCESS = "a child process"

_ALWAYS = frozenset(
    {
        "tempfile.mkstemp",
        "tempfile.mkdtemp",
        "shutil.rmtree",
        "os.scandir",
        "os.mkdir",
        "sqlite3.connect",
        "subprocess.Popen",
    }
)
_SET_STATUS = frozenset({"os.chmod", "os.chown", "os.utime", "os.chflags", "os.setxattr", "os.removexattr"})
_FILES = _SET_STATUS | {
    *(
        "open",
        "os.listdir",
        "os.remove",
        "os.rmdir",
        "os.rename",
        "os.truncate",
        "os.mkdir",
        "os.link",
        "os.symlink",
        "fcntl.flock",
        "fcntl.lockf",
    )
}
_OTHERS = frozenset(
    {
        "socket.connect",
        "socket.bind",
        "socket.sendto",
        "socket.sendmsg",
        "socket.getaddrinfo",
        "syslog.syslog",
    }
    | {"os.system", "os.exec", "os.spawn", "os.posix_spawn", "os.startfile", "os.kill", "os.killpg"}
    | {"os.fork", "os.forkpty", "_winapi.CreateProcess", "import", "ctypes.dlsym"}
)


class AuditEvents:
    """The audit hook. Unless the process `is_monitored`, it is the recorder's main source."""

    def __init__(
        self,
        recorder: Recorder,
        imports: Imports,
        status: SharedStatus,
        databases: Databases,
        is_monitored: bool,
    ) -> None:
        self._recorder = recorder
        self._imports = imports
        self._status = status
        self._databases = databases
        self._is_monitored = is_monitored
        self.pid = os.getpid()
        self._lock = allocate_lock()
        self.is_recording = False
        self.is_in_code = False
        """Whether the part's own code has begun. What is imported earlier is not known to be used."""
        self.has_started_program = False

    def install(self, on_frame_access: list[Callable[[FrameType], None]]) -> None:
        """Add the hook, which cannot be removed again."""
        events = _ALWAYS if self._is_monitored else _ALWAYS | _FILES | _OTHERS
        finding_frame: set[int] = set()

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in events:
                self.tell(self._note, event, arguments)
            elif (
                on_frame_access
                and not self._imports.in_library
                and (thread := get_ident()) not in finding_frame
            ):
                finding_frame.add(thread)
                try:
                    frame = sys._getframe(1).f_back
                    if frame and not str(frame.f_globals.get("__name__")).startswith("kale_ext."):
                        for listener in on_frame_access:
                            listener(frame)
                finally:
                    finding_frame.discard(thread)

        listen(events | {"sys._getframe"}, hook)
        if not self._is_monitored:
            self._wrap_silent_calls()

    def tell(self, note: Callable[..., None], *arguments: Any) -> None:
        """Call `note` with the arguments and the thread's activity, as our own work, if a part is recorded.

        Errors for a bad path are swallowed, as the call that was given the path raises its own.
        """
        by = self._status.activity()
        if by == Activity.OWN_WORK or not self.is_recording or os.getpid() != self.pid:
            return
        with self._status.own_work(), suppress(OSError, TypeError, ValueError):
            # While one thread is held the others wait here, except for the one that ends the worker.
            if self._lock.locked() and _is_ending_the_worker():
                return
            with self._lock:
                note(*arguments, by)

    def _wrap_silent_calls(self) -> None:
        """Wrap the calls of the standard library that have an effect and raise no event."""

        def wrap(module: Any, name: str, event: str) -> None:
            original = getattr(module, name)

            def announced(*arguments: Any, **options: Any) -> Any:
                self.tell(self._note, event, (*arguments[:1], 0, options.get("dir_fd")))
                return original(*arguments, **options)

            setattr(module, name, announced)

        with suppress(ImportError, AttributeError):
            wrap(__import__("_posixsubprocess"), "fork_exec", "os.fork")  # For multiprocessing and loky
            wrap(os, "mkfifo", "os.mkdir")
            wrap(os, "mknod", "os.mkdir")

    def note_look(self, function: str, given: Any, options: dict[str, Any], activity: int) -> None:
        """Note a call of `os.stat`, `os.lstat`, `os.access` or `os.readlink`."""
        follow = function in ("stat", "access") and options.get("follow_symlinks", True)
        aspect: Aspect = "content" if function == "stat" and follow else "kind"

        def note(path: Any, _: int) -> None:
            self._recorder.look(absolute(path, options.get("dir_fd")), aspect, follow, activity)

        if not isinstance(given, int):
            self.tell(note, given)

    def note_read(self, path: str) -> None:
        """Note a file that native code reads without opening it again."""
        self.tell(self._recorder.read, path, "content")

    def _note(self, event: str, arguments: tuple[Any, ...], by: int) -> None:
        recorder = self._recorder
        match event:
            case "tempfile.mkstemp" | "tempfile.mkdtemp":
                recorder.make_temporary(absolute(arguments[0]), caller(self._imports).is_user, by)
            case "shutil.rmtree":
                recorder.expect_emptying(absolute(*arguments))
            case "os.mkdir":
                if accepts_existing_folder():
                    recorder.allow_existing(absolute(arguments[0], arguments[2]))
                if not self._is_monitored:
                    self._note_file(event, arguments, by)
            case "os.scandir":
                if not self._is_monitored:
                    recorder.read(absolute(arguments[0]), "listing", by)
                if caller(self._imports, through=("kale_ext",)).is_user:
                    recorder.read(absolute(arguments[0]), "tree", by)  # Its entries tell sizes and times.
            case "sqlite3.connect":
                self._note_database(os.fsdecode(arguments[0]), by)
            case "subprocess.Popen" | "os.posix_spawn":
                self._note_command(arguments[1], by)
            case _ if event in _FILES:
                self._note_file(event, arguments, by)
            case _:
                self._note_other(event, arguments, by)

    def _note_database(self, name: str, by: int) -> None:
        path, _, query = unquote(name[5:]).partition("?") if name.startswith("file:") else (name, "", "")
        if not self._is_monitored and path not in ("", ":memory:") and "mode=memory" not in query:
            self._recorder.open(
                absolute(path), os.O_RDONLY if "mode=ro" in query else os.O_RDWR | os.O_CREAT, by
            )
            self._recorder.lock(absolute(path), by)
        if not self._databases.is_connecting and by != Activity.IMPORTING and not self._status.replay:
            self._recorder.mark_uncacheable(DATABASE)

    def _note_command(self, given: Any, by: int) -> None:
        command = list(map(os.fsdecode, given if isinstance(given, list | tuple) else [given]))
        is_users = caller(self._imports).is_user
        # The monitor sees each program start, but cannot tell the user's own `uname` from a library's.
        if (is_users and is_probe(command)) if self._is_monitored else (is_users or not is_probe(command)):
            self.has_started_program = True
            self._recorder.run_program(os.path.basename(command[0]) if command else "", by)
            if not self._is_monitored:
                self._recorder.run_unwatched(CHILD_PROCESS, by)

    def _note_file(self, event: str, arguments: tuple[Any, ...], by: int) -> None:
        recorder = self._recorder
        call: tuple[Any, ...] = (event, *arguments)
        match call:
            case "open", path, _, flags if not isinstance(path, int):
                recorder.open(absolute(path), flags, by)
            case "os.listdir", path:
                recorder.read(absolute(path), "listing", by)
            case "os.remove" | "os.rmdir", path, folder:
                recorder.remove(absolute(path, folder), by)
            case "os.mkdir", path, _, folder:
                recorder.create(absolute(path, folder), "kind", by)
            case "os.rename", source, target, source_folder, target_folder:
                recorder.rename(absolute(source, source_folder), absolute(target, target_folder), by)
            case "os.link", source, path, source_folder, folder:
                recorder.read(absolute(source, source_folder), "content", by)
                recorder.create(absolute(path, folder), "content", by)
            case "os.symlink", _, path, folder:
                recorder.create(absolute(path, folder), "link", by)
            case "fcntl.flock" | "fcntl.lockf", descriptor, *_:
                recorder.lock(absolute(descriptor), by)
            case "os.truncate", path, _:
                recorder.edit(absolute(path), "content", True, by)
            case _, path, *rest if event in _SET_STATUS:
                folder = rest[-1] if event in ("os.chmod", "os.chown", "os.utime") else None
                recorder.edit(absolute(path, folder), "stat", True, by)

    def _note_other(self, event: str, arguments: tuple[Any, ...], by: int) -> None:
        recorder = self._recorder
        call: tuple[Any, ...] = (event, *arguments)
        match call:
            case "socket.bind", _, (_, 0, *_) if by == Activity.IMPORTING:
                pass  # Libraries bind to any free port to learn whether there is IPv6.
            case "socket.getaddrinfo", host, port, *_:
                recorder.connect(address_text((host, port)), by)
            case "socket.connect" | "socket.bind" | "socket.sendto" | "socket.sendmsg", _, address if address:
                recorder.connect(address_text(address), by)
            case "syslog.syslog", *_:
                recorder.connect("syslog", by)
            case "os.kill" | "os.killpg", pid, number if number and pid not in (0, self.pid):
                recorder.run_program(f"{PROCESS}{abs(pid)}", by)
            case "os.system" | "os.exec" | "os.spawn" | "os.startfile" | "os.forkpty", *_:
                recorder.run_program("sh" if event in ("os.system", "os.forkpty") else event, by)
                recorder.run_unwatched(CHILD_PROCESS, by)
            case "os.fork" | "_winapi.CreateProcess", *_ if (
                caller(self._imports, ("kale_ext",)).package != "subprocess"
            ):
                recorder.run_unwatched(CHILD_PROCESS, by)
            case "ctypes.dlsym", *_ if caller(self._imports, ("kale_ext", "ctypes")).is_user:
                recorder.run_unwatched("the native code of ctypes", by)
            case "import", name, str(), *_:  # Only a compiled module's event has its file.
                # A known library vouches for what it imports.
                package = self._imports.importing or name.partition(".")[0]
                if not (library := known(package)) or library.native_files is None:
                    recorder.run_unwatched(
                        f"the native code of {package}", Activity.RUNNING if self.is_in_code else by
                    )


def _is_ending_the_worker() -> bool:
    return any(frame.f_code is kill_process_tree.__code__ for frame, _ in walk_stack(sys._getframe()))


def absolute(given: Any, folder: int | None = None) -> str:
    """The absolute form of a path or a descriptor, as the functions of `os` take them."""
    if isinstance(given, int):
        return path_of(given)
    path = os.fsdecode(os.curdir if given is None else given)
    if os.name == "nt":
        return os.path.abspath(path)
    if path.startswith(os.sep):
        return path
    return os.path.join(os.getcwd() if folder is None or folder < 0 else path_of(folder), path)
