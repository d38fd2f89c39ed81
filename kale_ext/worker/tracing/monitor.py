"""The monitor: a worker's parent, which is told of the worker's system calls and keeps the recorder.

It is a process of its own because a call that waits may hold the worker's GIL, and the parent because Linux
may let only an ancestor read a process's memory. To the executor it stands for the worker, and it ends as the
worker does.
"""

import errno
import gc
import os
import pickle
import resource
import select
import signal
import socket
import time
import traceback
from _thread import allocate_lock
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import write  # By name, as a notebook may put a mock in its place.
from typing import Any, NoReturn, cast

from kale_ext.util.process_tree import MONITOR_NAME, descendants_of
from kale_ext.worker.tracing import seccomp
from kale_ext.worker.tracing.call_table import ARCHITECTURES
from kale_ext.worker.tracing.gate import Gate
from kale_ext.worker.tracing.prefetcher_calls import Client, EffectRefusedError, Prefetchers, RefusingGate
from kale_ext.worker.tracing.recorder import Recorder
from kale_ext.worker.tracing.status import Activity, SharedStatus
from kale_ext.worker.tracing.system_calls import SystemCalls

MakeRecorder = Callable[[SharedStatus, Gate], Recorder]

_PR_SET_PDEATHSIG, _PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 1, 15, 36
_MAX_TIDYING_SECONDS = 1.0
_IGNORED_SIGNALS = (
    signal.SIGINT,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
)


class MonitorConnection:
    """The worker's end. Calling a method calls that of the monitor's `Recorder` or `SystemCalls`.

    In a process that the worker has forked, calls do nothing.
    """

    def __init__(self, channel: socket.socket) -> None:
        self._descriptor = channel.detach()
        self._answers = open(self._descriptor, "rb", closefd=False)  # noqa: SIM115
        self._pid = os.getpid()
        self._lock = allocate_lock()
        self._serial = 0

    def reconnect(self, requests: int, answers: int) -> None:
        """In a prefetcher that the monitor has adopted, talk to the prefetcher's own recorder from now on."""
        self._descriptor, self._pid, self._lock = requests, os.getpid(), allocate_lock()
        self._answers = open(answers, "rb", closefd=False)  # noqa: SIM115

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        return partial(self._call, method)

    def _call(self, method: str, *arguments: object) -> Any:
        if os.getpid() != self._pid:
            return None
        with self._lock:
            self._serial += 1
            _send(self._descriptor, (self._serial, method, arguments))
            while True:  # A signal's handler may have raised while an earlier call waited for its answer.
                serial, answer = pickle.load(self._answers)
                if serial == self._serial:
                    return answer


def _send(descriptor: int, message: object) -> None:
    data = memoryview(pickle.dumps(message))
    while data:
        data = data[write(descriptor, data) :]


def fork_monitored(
    replies: int, status: SharedStatus, make_recorder: MakeRecorder, may_drop_privileges: bool
) -> MonitorConnection | None:
    """Fork, and return in the child, whose calls the parent watches from then on.

    Where the system does not allow that, this returns None, in the process that called it.
    """
    version = tuple(
        int(number) for number in os.uname().release.replace("-", ".").split(".")[:2] if number.isdigit()
    )
    if seccomp.MACHINE not in ARCHITECTURES or version < (5, 5) or not os.path.exists("/proc/self/cwd"):
        return None
    memory = seccomp.Memory()
    ours, theirs = socket.socketpair()
    worker = os.fork()
    if not worker:
        ours.close()
        try:
            seccomp.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            seccomp.install_filter(theirs, may_drop_privileges)
            if theirs.recv(1):
                return MonitorConnection(theirs)
        except OSError:
            pass
        os._exit(1)
    theirs.close()
    listeners = socket.recv_fds(ours, 1, 1)[1]
    if listeners and memory.can_read(worker):
        _Monitor(worker, seccomp.Listener(listeners[0]), ours, replies).run(status, make_recorder, memory)
    ours.close()
    os.waitpid(worker, 0)
    for listener in listeners:
        os.close(listener)
    return None


class _Monitor:
    """Answers system calls and the worker's requests, until the worker ends."""

    def __init__(self, worker: int, listener: seccomp.Listener, channel: socket.socket, replies: int) -> None:
        self._worker = worker
        self._listener = listener
        self._channel = channel.detach()
        self._replies = replies

    def run(self, status: SharedStatus, make_recorder: MakeRecorder, memory: seccomp.Memory) -> NoReturn:
        try:
            gc.disable()  # A collection would copy every page that is shared with the worker.
            status.switch(Activity.OWN_WORK)  # The wrappers that it has inherited then have nothing to do.
            seccomp.prctl(_PR_SET_CHILD_SUBREAPER, 1)
            seccomp.prctl(_PR_SET_NAME, MONITOR_NAME.encode())
            _close_all_but(self._listener.descriptor, self._channel, self._replies)
            self._listen_for_signals()
            os.write(self._channel, b"+")
            self._recorder = make_recorder(status, Gate(self._replies, self._abandon, self._reap_while_held))
            self._status, self._make_recorder, self._memory = status, make_recorder, memory
            requests = open(self._channel, "rb", closefd=False)  # noqa: SIM115
            calls = SystemCalls(self._worker, self._recorder, status, memory)
            self._own = Client(self._recorder, calls, requests, self._channel)
            self._clients = {self._channel: self._own}
            """By the descriptor on which each one's requests arrive."""
            self._prefetchers = Prefetchers(self._worker, self._forget_prefetcher)
            exit_status = self._serve()
            if not self._recorder.must_hold:
                self._let_descendants_tidy_up()
            self._abandon(exit_status)
        except BaseException:
            with suppress(OSError):
                traceback.print_exc()
        self._abandon(1)

    def _listen_for_signals(self) -> None:
        self._wakeup, waker = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: os.kill(self._worker, signal.SIGTERM))
        for number in _IGNORED_SIGNALS:  # One that is sent to the process group reaches the worker anyway.
            signal.signal(number, signal.SIG_IGN)

    def _serve(self) -> int:
        """Returns the worker's exit status."""
        self._ready = ready = select.poll()
        for descriptor in (self._listener.descriptor, self._channel, self._wakeup):
            ready.register(descriptor, select.POLLIN)
        while True:
            for descriptor, events in ready.poll():
                if descriptor == self._wakeup:
                    os.read(self._wakeup, 4096)
                    if (exit_status := self._reap()) is not None:
                        return exit_status
                elif not events & select.POLLIN:
                    with suppress(KeyError):
                        ready.unregister(descriptor)
                elif descriptor == self._listener.descriptor:
                    self._answer_call()
                elif client := self._clients.get(descriptor):
                    try:
                        self._answer_request(client, *pickle.load(client.requests))
                    except (EOFError, ConnectionError, pickle.UnpicklingError):
                        ready.unregister(descriptor)
                    if client is self._own:
                        break  # It may have closed or opened descriptors.

    def _answer_call(self) -> None:
        try:
            notification = self._listener.receive()
        except OSError:
            return
        client = self._prefetchers.client_of(notification[1]) or self._own
        recorder = client.recorder
        recorder.failure = 0
        try:
            try:
                client.calls.note(notification)
            except EffectRefusedError:
                raise
            except Exception as error:  # The notebook must not fail for our mistake.
                recorder.run_unwatched(f"a call that raised {error!r} in the monitor", Activity.RUNNING)
        except EffectRefusedError:
            recorder.mark_uncacheable("has an outside effect")
            recorder.failure = errno.EPERM
        # A step above could make a file just now, which a removal that we took for harmless would then hit.
        failure = recorder.failure if recorder.must_hold else 0
        with suppress(OSError):
            self._listener.resume(notification[0], failure)

    def _answer_request(
        self, client: Client, serial: int, method: str, arguments: tuple[object, ...]
    ) -> None:
        answer = None
        client.calls.settle()
        owner = next(each for each in (client.recorder, client.calls, self) if hasattr(each, method))
        try:
            with suppress(OSError, ValueError):  # The call that was given the bad path raises its own error.
                answer = getattr(owner, method)(*arguments)
        except EffectRefusedError:
            client.recorder.mark_uncacheable("has an outside effect")
        _send(client.answers, (serial, answer))

    def adopt_prefetcher(self, pid: int, requests: int, answers: int, attempt: str) -> bool:
        """Give a prefetcher a recorder of its own. `requests` and `answers` are pipes of the worker's."""
        status = self._status.with_own_numbers()
        recorder = self._make_recorder(status, cast(Gate, RefusingGate()))
        recorder.begin(replace(self._recorder.scope, attempt=attempt, hold=True))
        reading = open(f"/proc/{self._worker}/fd/{requests}", "rb")  # noqa: SIM115
        writing = os.open(f"/proc/{self._worker}/fd/{answers}", os.O_WRONLY)
        client = Client(recorder, SystemCalls(pid, recorder, status, self._memory), reading, writing)
        self._prefetchers.add(pid, client)
        self._clients[reading.fileno()] = client
        self._ready.register(reading, select.POLLIN)
        return True

    def end_prefetcher(self, pid: int) -> None:
        self._prefetchers.end(pid)

    def _forget_prefetcher(self, client: Client) -> None:
        with suppress(KeyError):
            self._ready.unregister(client.requests)
        del self._clients[client.requests.fileno()]
        client.requests.close()
        os.close(client.answers)

    def _reap(self) -> int | None:
        """Collect the children that have ended. Returns the worker's exit status if it is among them."""
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._worker:
                    signal.signal(signal.SIGTERM, signal.SIG_IGN)
                    return os.waitstatus_to_exitcode(ended[1])
        return None

    def _reap_while_held(self) -> None:
        if (exit_status := self._reap()) is not None:
            self._abandon(exit_status)

    def _let_descendants_tidy_up(self) -> None:
        """Ask what is left to end, and answer its calls meanwhile, as they fail once we are gone.

        multiprocessing's resource tracker removes shared memory at this point.
        """
        if not _signal_descendants(signal.SIGTERM):
            return
        deadline = time.monotonic() + _MAX_TIDYING_SECONDS
        ready = select.poll()
        ready.register(self._listener.descriptor, select.POLLIN)
        while _has_children() and time.monotonic() < deadline:
            if any(events & select.POLLIN for _, events in ready.poll(5)):
                self._answer_call()
            self._reap()

    def _abandon(self, exit_status: int) -> NoReturn:
        """Kill all that is below the monitor, and exit with a status, or by the signal that it stands for."""
        _signal_descendants(signal.SIGKILL)
        if exit_status < 0:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            with suppress(OSError):  # SIGKILL has no handler to reset.
                signal.signal(-exit_status, signal.SIG_DFL)
            os.kill(os.getpid(), -exit_status)
        os._exit(exit_status)


def _has_children() -> bool:
    with suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return True
    return False


def _signal_descendants(number: int) -> bool:
    """Returns whether there were any."""
    descendants = descendants_of(os.getpid()) if _has_children() else []
    for pid in descendants:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
    return bool(descendants)


def _close_all_but(*kept: int) -> None:
    """Let go of the worker's pipes and files, except for the standard streams."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor > 2 and descriptor not in kept:
            with suppress(OSError):
                os.close(descriptor)
