"""Starts Python through a kernelspec's wrapper, such as a shell script or `conda run`.

A wrapper may print, close descriptors and stay as the parent. So it is only made to reach `wrapper_entry.py`,
which finds all else in a temporary folder. Where the command has `-m ipykernel_launcher`, the script takes
that place. Otherwise a real kernel starts, and runs it as PYTHONSTARTUP, before the user's startup files.
"""

import json
import os
import select
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from kale_ext.executors.python_command import CONNECTION_FILE, kernel_module_at
from kale_ext.util.process_tree import kill_process_tree

_MAX_START_SECONDS = 120.0
_MAX_KERNEL_SECONDS = 20.0
"""How long a real kernel may take from opening its sockets to running PYTHONSTARTUP."""
_POLL_SECONDS = 0.01
_ENTRY = Path(__file__).with_name("wrapper_entry.py")


class WrapperError(Exception):
    """A wrapper did not reach its kernel. The message says what happened instead."""


@dataclass(frozen=True, slots=True)
class WrappedPython:
    """The Python that a wrapper ends up starting."""

    python: str
    arguments: list[str]
    environment: dict[str, str]


def probe(command: Sequence[str], folder: Path, environment: dict[str, str]) -> WrappedPython:
    """Run a wrapper in `folder`, to learn how it starts Python. Raises WrapperError if it does not."""
    with tempfile.TemporaryFile() as log, ExitStack() as stack:
        launch = stack.enter_context(closing(_Launch(command, environment, None, {})))
        try:
            process = launch.start(folder, log)
        except (OSError, ValueError) as error:
            raise WrapperError(str(error)) from None
        stack.callback(_end, process)
        answer = launch.folder / "answer.json"
        try:
            while not launch.has_ended(process) and not answer.exists():
                time.sleep(_POLL_SECONDS)
            if not answer.exists():
                raise WrapperError(f"it ended with status {process.returncode} before a kernel started")
        except WrapperError as error:
            log.seek(0)
            said = log.read().decode(errors="replace").strip().rpartition("\n")[2][:300]
            raise WrapperError(f"{error}; it said: {said}" if said else str(error)) from None
        with suppress(subprocess.TimeoutExpired):
            process.wait(_MAX_KERNEL_SECONDS)  # It may have something to clean up.
        found = WrappedPython(**json.loads(answer.read_bytes()))
    return WrappedPython(found.python, launch.as_for_a_kernel(found.arguments), found.environment)


def start_worker(
    command: Sequence[str],
    arguments: list[str],
    folder: Path,
    environment: dict[str, str],
    streams: tuple[int, int, int],
) -> "subprocess.Popen[bytes]":
    """Run a wrapper, and have its Python run with these arguments and standard streams.

    The process that is returned is the wrapper's, and leads a new session. If it fails, it says why on the
    last stream.
    """
    with ExitStack() as stack:
        variables = {"KALE_EXT_NOTEBOOK_FOLDER": str(folder)}  # The wrapper may go elsewhere.
        launch = stack.enter_context(closing(_Launch(command, environment, arguments, variables)))
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(launch.folder / "streams"))
        listener.listen()
        copies = [os.dup(stream) for stream in streams]
        for copy in copies:
            stack.callback(os.close, copy)
        process = launch.start(folder, streams[2])
        resources = stack.pop_all()

    def hand_over() -> None:
        with resources, suppress(OSError):
            try:
                while not launch.has_ended(process):
                    if select.select([listener], [], [], _POLL_SECONDS)[0]:
                        with listener.accept()[0] as entry:
                            socket.send_fds(entry, [b"+"], copies)
                        return
            except WrapperError as error:
                os.write(copies[2], f"The kernel's wrapper failed: {error}.\n".encode())
                _end(process)

    threading.Thread(target=hand_over, daemon=True).start()
    return process


class _Launch:
    """The folder through which one start of a wrapper is told what to do. `worker` is None for a probe."""

    def __init__(
        self,
        command: Sequence[str],
        environment: dict[str, str],
        worker: list[str] | None,
        variables: dict[str, str],
    ) -> None:
        # A socket's path has room for about a hundred bytes.
        parent = "/tmp" if os.name == "posix" and len(tempfile.gettempdir()) > 60 else None
        self.folder = Path(tempfile.mkdtemp(prefix="kale-", dir=parent))
        self._entry = str(shutil.copyfile(_ENTRY, self.folder / "kale_ext_entry.py"))
        self._connection_file = str(self.folder / "kernel.json")
        self._command = [word.replace(CONNECTION_FILE, self._connection_file) for word in command]
        self._environment = dict(environment)
        replaced = {name: text for name, text in environment.items() if name == "PYTHONSTARTUP"}
        if (at := kernel_module_at(command)) is None:
            self._environment["PYTHONSTARTUP"] = self._entry
        else:
            self._command[at : at + 2] = [self._entry]
        request = {"worker": worker, "variables": variables, "replaced_variables": replaced}
        (self.folder / "request.json").write_text(json.dumps(request))
        address = {"transport": "ipc", "ip": str(self.folder / "ipc")} if os.name == "posix" else {}
        Path(self._connection_file).write_text(json.dumps({**address, "key": os.urandom(16).hex()}))
        self._deadline = time.monotonic() + _MAX_START_SECONDS

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self, folder: Path, log: IO[bytes] | int) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            self._command,
            cwd=folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

    def has_ended(self, process: "subprocess.Popen[bytes]") -> bool:
        """Whether the wrapper has ended. Raises WrapperError once it has taken too long."""
        now = time.monotonic()
        has_kernel = any(self.folder.glob("ipc*"))
        if has_kernel:
            self._deadline = min(self._deadline, now + _MAX_KERNEL_SECONDS)
        if now > self._deadline and has_kernel:
            raise WrapperError(
                "its kernel does not run the PYTHONSTARTUP file by which kale-ext takes it over. Leave that "
                "variable alone, or have `-m ipykernel_launcher` in the kernelspec's own argv"
            )
        if now > self._deadline:
            raise WrapperError(f"it started no kernel on this machine in {_MAX_START_SECONDS:.0f} seconds")
        return process.poll() is not None

    def as_for_a_kernel(self, arguments: list[str]) -> list[str]:
        """Python's arguments without the paths into this folder."""
        words = [word.replace(self._connection_file, CONNECTION_FILE) for word in arguments]
        if self._entry in words:
            at = words.index(self._entry)
            words[at : at + 1] = ["-m", "ipykernel_launcher"]
        return words


def _end(process: "subprocess.Popen[bytes]") -> None:
    if process.poll() is None:
        if hasattr(os, "killpg"):
            kill_process_tree(process.pid)
        process.kill()
    process.wait()
