"""Worker processes on this machine: forked from a forkserver where that is safe, else started anew."""

import json
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Protocol

from kale_ext.executors.base import Process, ProcessCallback, executor_failure
from kale_ext.executors.kernel import Kernel
from kale_ext.libraries.known import is_fork_safe
from kale_ext.model.run import Failure
from kale_ext.model.task import Task
from kale_ext.store.attempt import Attempt
from kale_ext.util.json_codec import encode
from kale_ext.util.oom import oom_kill_count
from kale_ext.util.process_tree import kill_process_tree

_LOG = logging.getLogger(__name__)


@dataclass(eq=False)
class LocalProcess(Process):
    """A worker process on this machine. It reads its tasks, as lines of JSON, from the pipe `tasks`."""

    tasks: IO[bytes]
    pid: int | None = None
    pipe_capacity: int = 0
    """The bytes that `tasks` takes without blocking. The pipe is empty whenever a task is sent."""
    is_new: bool = False
    """Whether the process holds nothing yet: it was not forked, and has had no task."""
    forked: threading.Event = field(default_factory=threading.Event)
    """Set once the forkserver has told the process's pid, or never will."""
    finish_task: Callable[[], None] = lambda: None
    after_sending: Callable[[], None] = lambda: None
    mark_if_oom_killed: Callable[[int], None] = lambda status: None
    attempt: Attempt | None = None
    """The folder of the latest task."""

    def send(self, task: Task) -> None:
        line = f"{json.dumps(encode(task))}\n".encode()
        self.attempt = Attempt(Path(task.folder))
        self.mark_if_oom_killed = partial(self.attempt.mark_if_oom_killed, kills_before=oom_kill_count())
        # The pipe may be full until the forkserver has done its imports.
        if task.memory_limit or task.runtime_limit:
            _in_background(self._write_and_watch, line, task, self.is_new)
        elif len(line) <= self.pipe_capacity:
            self._write(line)
        else:
            _in_background(self._write, line)
        self.is_new = False
        if task.place != "main":  # Most runs need no other process than the main line's.
            self.after_sending()

    def release(self) -> None:
        assert self.attempt
        self.is_held = False
        self.attempt.release_file.touch()

    def _write(self, line: bytes) -> None:
        with suppress(OSError, ValueError):  # Its end is reported on its own.
            self.tasks.write(line)
            self.tasks.flush()

    def _write_and_watch(self, line: bytes, task: Task, is_new: bool) -> None:
        try:
            from kale_ext.executors.local.watchdog import Watchdog  # With psutil, which takes time to import

            if self.pid is None:
                self.forked.wait()
            if self.pid is not None:
                watchdog = Watchdog(task, self.pid, is_new, self._stop)
                self.finish_task = watchdog.finish
                self._write(line)
                watchdog.watch(self.ended)
        except Exception as error:  # Else the run would wait for ever, or go on without its limits.
            message = f"The step's limits could not be watched: {error!r}"
            self._stop(executor_failure(error, "watchdog-error", message))
            self.close()

    def _stop(self, failure: Failure) -> None:
        _LOG.debug("Stopping process %s: %s %s", self.pid, failure.code, failure.details)
        self.stopped = failure
        self.kill()

    def close(self) -> None:
        with suppress(OSError):
            self.tasks.close()

    def kill(self) -> None:
        if self.pid and not self.ended.is_set():
            with suppress(ProcessLookupError, PermissionError):
                if hasattr(os, "killpg"):
                    kill_process_tree(self.pid)
                else:
                    os.kill(self.pid, signal.SIGTERM)


class Starter(Protocol):
    """Starts worker processes that all have one environment."""

    def start(self) -> LocalProcess: ...

    def stop(self) -> None:
        """End every process at once."""


def starter_for(
    kernel: Kernel, folder: Path, imports: tuple[str, ...], log: IO[bytes], report: ProcessCallback
) -> Starter:
    """A starter that forks on Linux, and that spawns elsewhere or if KALE_EXT_START is "spawn"."""
    if sys.platform != "linux" or os.environ.get("KALE_EXT_START") == "spawn":
        return _Spawner(kernel, folder, log, report)
    return _Forker(kernel, folder, log, list(filter(is_fork_safe, imports)), report)


def _in_background(function: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()


def _relay(replies: IO[bytes], process: LocalProcess, report: ProcessCallback) -> None:
    """Report each task that the process says it has finished, or is held in."""
    with replies:
        for reply in replies:
            process.is_held = reply == b"held\n"
            if not process.is_held:
                process.finish_task()
            if not process.stopped:  # Else its end is reported, when its memory is free.
                report(process)


def _ended(process: LocalProcess, status: int, report: ProcessCallback) -> None:
    _LOG.debug("Process %s ended with status %d", process.pid, status)
    process.mark_if_oom_killed(status)
    if process.attempt:
        process.attempt.remove_temporary_files()
    process.status = status
    process.ended.set()
    process.forked.set()
    report(process)


class _Spawner:
    """Starts a new Python for each process."""

    def __init__(self, kernel: Kernel, folder: Path, log: IO[bytes], report: ProcessCallback) -> None:
        self._kernel, self._folder, self._log, self._report = kernel, folder, log, report
        self._processes: list[LocalProcess] = []

    def start(self) -> LocalProcess:
        their_tasks, tasks = os.pipe()
        replies, their_replies = os.pipe()
        try:
            streams = (their_tasks, their_replies, self._log.fileno())
            child = self._kernel.start_worker(["serve"], self._folder, streams)
        finally:
            os.close(their_tasks)
            os.close(their_replies)
        _LOG.debug("Spawned process %d", child.pid)
        process = LocalProcess(open(tasks, "wb"), child.pid, is_new=True)  # noqa: SIM115
        self._processes.append(process)
        _in_background(_relay, open(replies, "rb"), process, self._report)  # noqa: SIM115
        _in_background(self._await, child, process)
        return process

    def _await(self, child: "subprocess.Popen[bytes]", process: LocalProcess) -> None:
        status = child.wait()
        if hasattr(os, "killpg"):  # What it started and left running
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
        _ended(process, status, self._report)

    def stop(self) -> None:
        for process in self._processes:
            process.kill()
            process.ended.wait()
            process.close()


class _Forker:
    """Has a forkserver, which has done the slow imports once, fork each process."""

    def __init__(
        self, kernel: Kernel, folder: Path, log: IO[bytes], imports: list[str], report: ProcessCallback
    ) -> None:
        self._report: ProcessCallback = lambda process: None if process is self._spare else report(process)
        self._processes: list[LocalProcess] = []
        self._spare: LocalProcess | None = None
        self._lock, self._spare_lock = threading.Lock(), threading.Lock()
        self._socket, theirs = socket.socketpair()
        with theirs:
            streams = (theirs.fileno(), log.fileno(), log.fileno())
            self._forkserver = kernel.start_worker(["forkserver", json.dumps(imports)], folder, streams)
        _LOG.debug(
            "Started forkserver %d in %s, which imports %s", self._forkserver.pid, kernel.python, imports
        )
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def start(self) -> LocalProcess:
        with self._spare_lock:
            process, self._spare = self._spare, None
            if process is None or process.ended.is_set():
                process = self._fork()
        process.after_sending = self._fork_ahead
        return process

    def _fork_ahead(self) -> None:
        """Fork a spare process, so that the next one is warm by the time that it is wanted."""
        with self._spare_lock:
            self._spare = self._spare or self._fork()

    def _fork(self) -> LocalProcess:
        import fcntl  # Windows lacks it.

        their_tasks, tasks = os.pipe()
        replies, their_replies = os.pipe()
        process = LocalProcess(open(tasks, "wb"), pipe_capacity=fcntl.fcntl(tasks, fcntl.F_GETPIPE_SZ))  # noqa: SIM115
        with self._lock:
            self._processes.append(process)
            if (status := self._forkserver.returncode) is not None:
                _ended(process, status, self._report)
        with suppress(OSError):  # If the forkserver is gone, the listener reports it.
            socket.send_fds(self._socket, [b"+"], [their_tasks, their_replies])
        os.close(their_tasks)
        os.close(their_replies)
        _in_background(_relay, open(replies, "rb"), process, self._report)  # noqa: SIM115
        return process

    def _listen(self) -> None:
        """Take in the forkserver's messages: a process's pid, and later its exit status."""
        with suppress(OSError), self._socket.makefile("rb") as lines:
            for message in map(json.loads, lines):
                process = self._processes[message["process"]]
                if "pid" in message:
                    process.pid = message["pid"]
                    _LOG.debug("Forkserver %d forked process %d", self._forkserver.pid, process.pid)
                    process.forked.set()
                else:
                    _ended(process, message["status"], self._report)
        with self._lock:
            status = self._forkserver.wait()
            _LOG.debug("Forkserver %d ended with status %d", self._forkserver.pid, status)
            for process in self._processes:
                if not process.ended.is_set():
                    if status:
                        process.kill()
                    _ended(process, status or -signal.SIGKILL, self._report)

    def stop(self) -> None:
        if not any(process.pid for process in self._processes):
            # It may be seconds away from the end of its imports. Its group has its wrapper too.
            with suppress(ProcessLookupError, PermissionError):
                if self._forkserver.poll() is None:
                    os.killpg(self._forkserver.pid, signal.SIGTERM)
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        self._listener.join()
        self._socket.close()
        for process in self._processes:
            process.close()
