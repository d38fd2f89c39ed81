"""A parent that imports the notebook's libraries once, and forks a process for each step.

It runs none of the notebook's code. The engine sends it a pair of pipes for each process that it
wants; it answers with a line of JSON when one starts or ends. When the engine goes, so does every
process below this one. Above it stands a keeper, which does the same if the launcher is killed.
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
from kale_ext.worker.part_runner import PartRunner
from kale_ext.worker.task_loop import serve

_PR_SET_CHILD_SUBREAPER = 36


def launch(descriptor: int, imports: list[str]) -> NoReturn:
    engine = socket.socket(fileno=descriptor)
    engine.set_inheritable(False)
    _adopt_orphans()
    if pid := os.fork():
        engine.close()
        _keep(pid)
    _adopt_orphans()
    session = PartRunner()
    session.import_libraries(tuple(imports))
    session.warm_up()
    gc.freeze()  # A collection in a child would write to, and so copy, every page.
    launcher = _Launcher(engine, session)
    with suppress(ConnectionError):
        launcher.serve()
    launcher.end_steps()
    _end_descendants()
    os._exit(0)


def _adopt_orphans() -> None:
    """They come to this process instead of init, so that none outlives the run."""
    with suppress(AttributeError, OSError):
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _keep(launcher: int) -> NoReturn:
    """Ends as the launcher did, once nothing is left below."""
    signal.signal(signal.SIGTERM, lambda *_: os.kill(launcher, signal.SIGKILL))
    status = os.waitstatus_to_exitcode(os.waitpid(launcher, 0)[1])
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _end_descendants()
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


class _Launcher:
    def __init__(self, engine: socket.socket, session: PartRunner) -> None:
        self._engine = engine
        self._session = session
        self._children: dict[int, int] = {}
        self._started = 0
        self._wakeup = socket.socketpair()
        self._wakeup[1].setblocking(False)
        signal.set_wakeup_fd(self._wakeup[1].fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def serve(self) -> None:
        while True:
            ready, _, _ = select.select([self._engine, self._wakeup[0]], [], [])
            if self._wakeup[0] in ready:
                self._wakeup[0].recv(4096)
                self._reap()
            if self._engine in ready:
                request, pipes, _, _ = socket.recv_fds(self._engine, 1, 2)
                if not request:
                    return
                self._fork(*pipes)

    def _fork(self, tasks: int, replies: int) -> None:
        if (pid := os.fork()) == 0:
            os.setsid()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (self._engine, *self._wakeup):
                inherited.close()
            for pipe in (tasks, replies):
                os.set_inheritable(pipe, False)
            serve(self._session, tasks, replies, forked=True)
        os.close(tasks)
        os.close(replies)
        self._children[pid] = self._started
        self._tell(process=self._started, pid=pid)
        self._started += 1

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self._children:
                    # Gently, so that multiprocessing's resource tracker can still tidy up.
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(ended[0], signal.SIGTERM)
                    self._tell(
                        process=self._children.pop(ended[0]), status=os.waitstatus_to_exitcode(ended[1])
                    )

    def _tell(self, **news: int) -> None:
        self._engine.sendall(f"{json.dumps(news)}\n".encode())

    def end_steps(self) -> None:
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
                if not (left := descendants_of(os.getpid())):
                    return
                for pid in left:
                    with suppress(ProcessLookupError, PermissionError):
                        os.kill(pid, signal.SIGKILL)
                os.waitpid(-1, 0)
