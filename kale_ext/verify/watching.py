"""Watches the reference kernel with the worker's own tracing, and tells a journal of each change in time."""

import json
import logging
import os
import select
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Listener
from pathlib import Path
from typing import Self

import psutil

from kale_ext.model.traces import WATCH_VARIABLE, Traces
from kale_ext.verify.journal import Journal
from kale_ext.verify.journaling_recorder import JournalingRecorder
from kale_ext.verify.models import Caveat
from kale_ext.verify.saved_file import Stamp, stamp_of
from kale_ext.worker.tracing.recorder import Scope
from kale_ext.worker.tracing.status import SharedStatus

_LOG = logging.getLogger(__name__)
_POLL_SECONDS = 0.05
_MIN_LINUX = (5, 5)
_PACKAGE_FILE = str(Path(__file__).parents[1] / "__init__.py")

# Loads this package by its path, as the kernel's Python need not have it.
_LOAD_CODE = f"""\
import importlib.util, runpy, sys
if "kale_ext" not in sys.modules:
    spec = importlib.util.spec_from_file_location("kale_ext", {_PACKAGE_FILE!r})
    sys.modules["kale_ext"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["kale_ext"])
"""


class KernelWatcher:
    """Watches one kernel while the context lasts: by its system calls, or else by its audit events."""

    def __init__(self, journal: Journal, notebook_folder: Path) -> None:
        self._journal = journal
        self._folder = os.path.realpath(notebook_folder)
        self._status = SharedStatus()
        self._recorder = JournalingRecorder(self._folder, self._status, journal)
        self._mode = os.environ.get(WATCH_VARIABLE, "")
        self._opened = ExitStack()
        self._stopping = threading.Event()
        self._is_filtered = threading.Event()
        self._threads: list[threading.Thread] = []
        self._stamps_before: dict[Path, Stamp] | None = None
        self._events_address = ""
        self.pid: int | None = None
        self.traces = Traces()
        self.caveats: list[Caveat] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        with self._opened:
            if self._events_address:  # The thread may still wait for a kernel that has died.
                with suppress(OSError):
                    Client(self._events_address).close()
            for thread in self._threads:
                thread.join()
        self.traces = self._recorder.finish()[0]
        if self._stamps_before is not None:
            self._check_unannounced_changes(self._stamps_before)
        elif self.traces.unwatched:
            message = f"The kernel ran {self.traces.unwatched}, whose changes to files could not be seen."
            self.caveats.append(Caveat("unwatched-change", None, message))

    def _start(self, work: Callable[[], None]) -> None:
        self._threads.append(threading.Thread(target=work, daemon=True))
        self._threads[-1].start()

    def command(self, kernel_command: list[str]) -> list[str]:
        """The command that starts the kernel with its system calls watched, if this system has a way."""
        if self._mode == "audit" or not _has_seccomp():
            return kernel_command
        address = os.path.join(self._opened.enter_context(tempfile.TemporaryDirectory()), "socket")
        server = self._opened.enter_context(socket.socket(socket.AF_UNIX))
        try:
            server.bind(address)
        except OSError:  # The temporary folder's path is too long for a socket.
            return kernel_command
        server.listen()
        self._start(lambda: self._serve_system_calls(server))
        code = f"{_LOAD_CODE}runpy.run_module('kale_ext.verify.kernel_side', run_name='__main__')"
        return [sys.executable, "-I", "-c", code, address, self._mode, *kernel_command]

    def begin(self, pid: int | None) -> str | None:
        """Start to record, once the kernel is up. Returns the code that it must run first, if any."""
        self.pid = pid
        self._recorder.begin(Scope("", (), hold=False, hashed=False, search_path=()))
        self._start(self._settle_again_and_again)
        if self._is_filtered.is_set():
            return None
        self._stamps_before = self._stamps()
        key = os.urandom(32)
        listener = self._opened.enter_context(Listener(authkey=key))
        self._start(lambda: self._serve_audit_events(listener))
        self._events_address = listener.address
        call = f"send_audit_events({listener.address!r}, {key!r})"
        code = f"{_LOAD_CODE}from kale_ext.verify.kernel_side import send_audit_events\n{call}"
        return f"exec({code!r}, {{}})"

    def _wait_for(self, descriptor: int) -> bool:
        """Wait until there is something to read. False if there never will be, or the context has ended."""
        ready = select.poll()
        ready.register(descriptor, select.POLLIN)
        while not self._stopping.is_set():
            for _, events in ready.poll(_POLL_SECONDS * 1000):
                return bool(events & select.POLLIN)
        return False

    def _serve_system_calls(self, server: socket.socket) -> None:
        from kale_ext.worker.tracing import seccomp
        from kale_ext.worker.tracing.system_calls import SystemCalls

        if not self._wait_for(server.fileno()):
            return
        memory, descriptors = seccomp.Memory(), list[int]()
        with server.accept()[0] as channel, suppress(OSError, ValueError):
            pid, address = json.loads(channel.recv(4096))
            memory.read(pid, address, 1)
            channel.sendall(b"+")
            descriptors = socket.recv_fds(channel, 1, 1)[1]
        if not descriptors:
            return
        os.set_inheritable(descriptors[0], False)
        self._opened.callback(os.close, descriptors[0])
        self._is_filtered.set()
        listener, calls = (
            seccomp.Listener(descriptors[0]),
            SystemCalls(pid, self._recorder, self._status, memory),
        )
        while self._wait_for(listener.descriptor):
            with suppress(OSError):  # A signal has interrupted the call.
                notification = listener.receive()
                self._note(calls.note, notification)
                listener.resume(notification[0])

    def _serve_audit_events(self, listener: Listener) -> None:
        with suppress(OSError, EOFError, AuthenticationError), listener.accept() as connection:
            while not self._stopping.is_set():
                if connection.poll(_POLL_SECONDS):
                    method, *arguments = json.loads(connection.recv_bytes())
                    self._note(getattr(self._recorder, method), *arguments)
                    connection.send_bytes(b"")

    def _note(self, note: Callable[..., None], *arguments: object) -> None:
        """Tell the recorder of a call. The call must go on whatever happens here."""
        try:
            note(*arguments)
        except (OSError, ValueError):
            pass  # The call was given a bad path, and raises its own error.
        except Exception as error:
            _LOG.debug("A call of the kernel was not noted", exc_info=True)
            self.caveats.append(Caveat("unwatched-change", None, f"A call could not be watched: {error!r}."))

    def _settle_again_and_again(self) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            with suppress(psutil.Error):
                self._journal.settle(self._open_files)

    def _open_files(self) -> set[str]:
        """The files that the kernel and its descendants have open or mapped."""
        kernel, paths = psutil.Process(self.pid), set[str]()
        for process in (kernel, *kernel.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                paths.update(file.path for file in process.open_files())
                with suppress(OSError), open(f"/proc/{process.pid}/maps", errors="surrogateescape") as lines:
                    paths.update(
                        line.split(maxsplit=5)[-1].rstrip("\n") for line in lines if " rw-s " in line
                    )
        return paths

    def _stamps(self) -> dict[Path, Stamp]:
        """The stamp of all in the notebook's folder, less the notebooks, which Jupyter saves at any time."""
        stamps = {}
        for folder, folders, files in os.walk(self._folder):
            folders[:] = [
                name
                for name in folders
                if name not in (".git", ".ipynb_checkpoints") and self._recorder.counts(f"{folder}/{name}")
            ]
            for path in (Path(folder, name) for name in (*folders, *files) if not name.endswith(".ipynb")):
                with suppress(OSError):
                    stamps[path] = stamp_of(path.lstat())
        return stamps

    def _check_unannounced_changes(self, before: dict[Path, Stamp]) -> None:
        for path in sorted({path for path, _ in before.items() ^ self._stamps().items()}):
            if not self._journal.has_whole_history(path, before.get(path, ())):
                message = f"'{path}' was changed by code that cannot be watched here, or by something else."
                self.caveats.append(Caveat("unwatched-change", str(path), message))


def _has_seccomp() -> bool:
    if sys.platform != "linux":
        return False
    from kale_ext.worker.tracing.call_table import ARCHITECTURES

    system = os.uname()
    version = tuple(int(part) for part in system.release.replace("-", ".").split(".")[:2] if part.isdigit())
    return system.machine in ARCHITECTURES and version >= _MIN_LINUX
