"""The forkserver: a parent that imports the notebook's libraries once, and forks a process for each step.

It runs none of the notebook's code. The executor sends it a pair of pipes for each process that it wants, and
it answers with a line of JSON when one starts or ends. When the executor goes, so does every process below
this one. Its own parent is a supervisor, which does the same if the forkserver is killed.
"""

import ctypes
import gc
import json
import os
import select
import signal
import socket
from contextlib import suppress
from typing import NoReturn

from kale_ext.util.process_tree import descendants_of
from kale_ext.worker.kernel.app import has_startup_code
from kale_ext.worker.part_runner import PartRunner
from kale_ext.worker.task_loop import new_part_runner, serve

_PR_SET_CHILD_SUBREAPER = 36


def run_forkserver(descriptor: int, imports: list[str]) -> NoReturn:
    """Import `imports`, and then fork on request until the socket with this descriptor closes."""
    executor = socket.socket(fileno=descriptor)
    executor.set_inheritable(False)
    _adopt_orphans()
    if pid := os.fork():
        executor.close()
        _supervise(pid)
    _adopt_orphans()
    part_runner = new_part_runner()
    warms_up = not has_startup_code()  # That code must come first, and each process runs it.
    if warms_up:
        part_runner.import_libraries(tuple(imports))
        part_runner.warm_up()
    part_runner.note_imported_files()
    gc.freeze()  # A collection in a child would write to, and so copy, every page.
    server = _Forkserver(executor, part_runner, warms_up)
    with suppress(ConnectionError):
        server.serve()
    server.end_steps()
    _end_descendants()
    os._exit(0)


def _adopt_orphans() -> None:
    """Have orphaned descendants come to this process instead of init, so that none outlives the run."""
    with suppress(AttributeError, OSError):
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _supervise(server: int) -> NoReturn:
    """Wait for the forkserver, end all that is left below it, and exit as it did."""
    signal.signal(signal.SIGTERM, lambda *_: os.kill(server, signal.SIGKILL))
    status = os.waitstatus_to_exitcode(os.waitpid(server, 0)[1])
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _end_descendants()
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


class _Forkserver:
    """Forks a process for each request, and reports each start and end."""

    def __init__(self, executor: socket.socket, part_runner: PartRunner, warms_up: bool) -> None:
        self._executor = executor
        self._part_runner = part_runner
        self._warms_up = warms_up
        self._children: dict[int, int] = {}
        """By pid, the number of the request that each was forked for."""
        self._started = 0
        self._wakeup = socket.socketpair()
        self._wakeup[1].setblocking(False)
        signal.set_wakeup_fd(self._wakeup[1].fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def serve(self) -> None:
        """Handle requests and children's exits until the executor closes the socket."""
        while True:
            ready, _, _ = select.select([self._executor, self._wakeup[0]], [], [])
            if self._wakeup[0] in ready:
                self._wakeup[0].recv(4096)
                self._reap()
            if self._executor in ready:
                request, pipes, _, _ = socket.recv_fds(self._executor, 1, 2)
                if not request:
                    return
                self._fork(*pipes)

    def _fork(self, tasks: int, replies: int) -> None:
        pid = os.fork()
        if pid == 0:
            os.setsid()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (self._executor, *self._wakeup):
                inherited.close()
            for pipe in (tasks, replies):
                os.set_inheritable(pipe, False)
            serve(self._part_runner, tasks, replies, warms_up=self._warms_up)
        os.close(tasks)
        os.close(replies)
        self._children[pid] = self._started
        self._report(process=self._started, pid=pid)
        self._started += 1

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    return
                if pid in self._children:
                    # Gently, so that multiprocessing's resource tracker can still tidy up.
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(pid, signal.SIGTERM)
                    self._report(process=self._children.pop(pid), status=os.waitstatus_to_exitcode(status))

    def _report(self, **fields: int) -> None:
        self._executor.sendall(f"{json.dumps(fields)}\n".encode())

    def end_steps(self) -> None:
        """Kill each forked process with its group, and wait for it."""
        for pid in self._children:
            for kill in (os.killpg, os.kill):
                with suppress(ProcessLookupError, PermissionError):
                    kill(pid, signal.SIGKILL)
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)


def _end_descendants() -> None:
    with suppress(ChildProcessError):  # None is left.
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                left = descendants_of(os.getpid())
                if not left:
                    return
                for pid in left:
                    with suppress(ProcessLookupError, PermissionError):
                        os.kill(pid, signal.SIGKILL)
                os.waitpid(-1, 0)
