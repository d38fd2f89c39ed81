"""Asks a question in a forked child, so that the code which answers it leaves nothing behind."""

import gc
import io
import os
import select
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_EFFECTS = (
    *("socket.connect", "socket.bind", "socket.send", "socket.getaddrinfo", "socket.gethostby"),
    *("subprocess.", "shutil.", "sqlite3.connect", "syslog.", "webbrowser.", "signal.pthread_kill"),
    *("os.system", "os.exec", "os.fork", "os.spawn", "os.posix_spawn", "os.kill"),
    *("os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.link", "os.symlink", "os.truncate"),
    *("os.chmod", "os.chown", "os.utime", "os.setxattr"),
)
"""The starts of the names of the audit events that announce an outside effect."""
_END = b"\n"
_MAX_ANSWER_BYTES = 512
"""A pipe delivers this much in one piece."""


def ask_in_child(question: Callable[[], str], seconds: int) -> str | None:
    """What `question` returns in a copy of this process.

    None if there is no fork, or if it raises, crashes, is about to have an outside effect or takes too long.
    It may well hang, as a lock that another thread held stays locked in the child.
    """
    if not hasattr(os, "fork"):
        return None
    reading, writing = os.pipe()
    with open(reading, "rb", buffering=0) as answers:
        try:
            pid = os.fork()
            if not pid:
                _answer(question, writing, seconds)
        except OSError:
            return None
        finally:
            os.close(writing)
        try:
            waiting = select.poll()
            waiting.register(answers, select.POLLIN)
            answer = answers.read(_MAX_ANSWER_BYTES) if waiting.poll(seconds * 1000) else b""
        finally:
            with suppress(ProcessLookupError, ChildProcessError):  # The notebook may reap children itself.
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
    return answer.removesuffix(_END).decode(errors="replace") if answer else None


def _answer(question: Callable[[], str], pipe: int, seconds: int) -> NoReturn:
    try:
        gc.disable()  # The parent's garbage has clean-ups that are the parent's to run.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(seconds)  # In case the parent is killed meanwhile
        _disconnect_descriptors(keep=pipe)
        sys.stdout = sys.stderr = io.StringIO()
        sys.dont_write_bytecode = True
        sys.addaudithook(_exit_before_effect)
        os.write(pipe, question().encode()[: _MAX_ANSWER_BYTES - 1] + _END)
    finally:
        os._exit(0)


def _disconnect_descriptors(keep: int) -> None:
    """Point the inherited descriptors at nothing, as they share positions and peers with the parent's."""
    nothing = os.open(os.devnull, os.O_RDONLY)
    for descriptor in {*map(int, os.listdir("/dev/fd"))} - {keep, nothing}:
        os.dup2(nothing, descriptor)


def _exit_before_effect(event: str, arguments: tuple[Any, ...]) -> None:
    """An audit hook. It exits, as the code that is on trial could catch an exception."""
    if event.startswith(_EFFECTS) or (event == "open" and arguments[2] & _WRITING):
        os._exit(0)
