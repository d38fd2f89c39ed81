"""Runs a `DebugTask` in the kernel's Python, with this process's terminal."""

import json
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kale_ext.masking.holes import with_notices
from kale_ext.masking.secrets import Secrets
from kale_ext.model.debugging import OUTCOME_FILE, TASK_FILE, DebugOutcome, DebugTask
from kale_ext.model.run import Failure
from kale_ext.runs.request import RunRequest
from kale_ext.store.attempt import signal_name
from kale_ext.util.json_codec import decode, encode
from kale_ext.util.process_tree import kill_process_tree

_POLL_SECONDS = 0.05
_EXIT_SECONDS = 5.0
"""How long the process may take to exit after its outcome. A thread of the notebook's may never end."""


def run_debug_task(task: DebugTask, request: RunRequest, stdout: int) -> DebugOutcome:
    """Run the task to its end. The step and the debugger print to the descriptor `stdout`."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kale-ext-")))
        (folder / TASK_FILE).write_text(json.dumps(encode(task)))
        stderr = stack.enter_context(_masking_relay(request.secrets)) if task.is_relayed else 2
        stack.enter_context(_terminal_restored())
        process = request.kernel.start_worker(
            ["debug", str(folder)], request.notebook.parent, (0, stdout, stderr)
        )
        stack.callback(_end, process)
        received = stack.enter_context(_passing_signals(process))
        while process.poll() is None and not (folder / OUTCOME_FILE).exists():
            time.sleep(_POLL_SECONDS)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_EXIT_SECONDS)
        with suppress(FileNotFoundError):
            return decode(DebugOutcome, json.loads((folder / OUTCOME_FILE).read_bytes()))
    if -process.returncode in received:
        return DebugOutcome(task.step, "interrupted")
    return DebugOutcome(task.step, "failed", _crash(process.returncode))


def _crash(status: int) -> Failure:
    if status >= 0:
        return Failure("exit", f"The step's process exited early, with status {status}.", code="exited-early")
    return Failure(
        "signal", f"The step's process was killed by {signal_name(-status)}.", code="killed-by-signal"
    )


def _end(process: "subprocess.Popen[bytes]") -> None:
    """End the process, and what the notebook has started in it."""
    if hasattr(os, "killpg"):
        kill_process_tree(process.pid)
    process.kill()
    process.wait()


@contextmanager
def _passing_signals(process: "subprocess.Popen[bytes]") -> Iterator[set[int]]:
    """Pass on the terminal's signals, as a worker has a session of its own. Gives those that have come."""
    received: set[int] = set()

    def pass_on(number: int, _: object = None) -> None:
        received.add(number)
        with suppress(OSError, AttributeError):  # On Windows, Ctrl-C reaches the process by itself.
            os.killpg(process.pid, number)

    def suspend(*_: object) -> None:
        pass_on(signal.SIGSTOP)
        with _terminal_restored():
            os.kill(os.getpid(), signal.SIGSTOP)
        pass_on(signal.SIGCONT)

    handlers = dict.fromkeys(("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGWINCH"), pass_on) | {
        "SIGTSTP": suspend
    }
    with ExitStack() as undo:
        for name, handler in (
            handlers.items() if threading.current_thread() is threading.main_thread() else ()
        ):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) != signal.SIG_IGN:
                undo.callback(signal.signal, number, signal.signal(number, handler))
        yield received


@contextmanager
def _terminal_restored() -> Iterator[None]:
    """Put the terminal's settings back afterwards. A process that is killed at a prompt leaves echo off."""
    with ExitStack() as undo:
        if os.name == "posix" and os.isatty(0):
            import termios

            settings = termios.tcgetattr(0)
            undo.enter_context(suppress(termios.error))  # The terminal has gone.
            undo.callback(termios.tcsetattr, 0, termios.TCSANOW, settings)
        yield


@contextmanager
def _masking_relay(secrets: Secrets) -> Iterator[int]:
    """A descriptor whose text goes on to standard error, with the secrets masked."""
    source, sink = os.pipe()

    def relay() -> None:
        held = b""  # The last word, which may be the start of a secret
        with open(source, "rb", buffering=0) as pipe, open(2, "wb", closefd=False) as errors:
            while (data := pipe.read(1 << 16)) or held:
                text = held + data
                held = text.rsplit(None, 1)[-1] if data[-1:].strip() else b""
                text = text[: len(text) - len(held)]
                with suppress(OSError):
                    errors.write(with_notices(text, found[1]) if (found := secrets.mask(text)) else text)
                    errors.flush()

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield sink
    finally:
        os.close(sink)
        thread.join(_EXIT_SECONDS)
