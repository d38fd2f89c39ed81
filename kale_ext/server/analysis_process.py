"""Runs the methods that analyse a notebook in a separate process.

In a thread, analysis and the garbage collector's passes over its objects hold the interpreter lock, and
with it all of Jupyter. A notebook that takes too long or too much memory also costs only that process.
"""

import asyncio
import logging
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from kale_ext.model.errors import UnreadableNotebookError, UsageError
from kale_ext.server.path_guard import ServerRoot

_LOG = logging.getLogger(__name__)

# With -P, no module in the server's folder can pass for one of Python's.
_PROGRAM = (
    "import sys; sys.path.append(sys.argv[1]); import kale_ext.server.analysis_process_main as a; a.serve()"
)

Reply = tuple[str | Exception, list[logging.LogRecord]]
"""A call's result as JSON text, or its error; and what was logged during the call."""


class AnalysisError(Exception):
    """A bug of ours in the analysis process. The message is that process's traceback."""


class AnalysisProcess:
    """The server's handle on the analysis process, which takes one call at a time, in their order.

    A process that has died is replaced at the next call. If the server is killed, the process ends itself.
    """

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.process: subprocess.Popen[bytes] | None = None
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="kale-analysis")
        self._closed = False
        self._start_lock = threading.Lock()  # So that no process starts just after `close` has killed one

    def warm_up(self) -> None:
        """Start the process, so that the first call need not wait for its imports."""
        self._thread.submit(self._live_process)

    async def call(
        self, function: Callable[[Any, Any], Any], root: ServerRoot, params: object, may_execute: bool = False
    ) -> str:
        """Call a method's function with a workspace for `root`, and return the result as JSON text."""
        call = (function, root, params, may_execute)
        return await asyncio.wrap_future(self._thread.submit(self._exchange, call))

    async def close(self) -> None:
        """Kill the process, also in the middle of a call, and refuse all later calls."""
        with self._start_lock:
            self._closed = True
            if process := self.process:
                process.kill()
        await asyncio.wrap_future(self._thread.submit(self._discard))

    def _live_process(self) -> "subprocess.Popen[bytes]":
        with self._start_lock:
            if self._closed:
                raise UsageError("The server is stopping, and analyses no more notebooks.")
            if not self.process or self.process.poll() is not None:
                self._discard()
                command = [sys.executable, "-P", "-c", _PROGRAM, str(Path(__file__).parents[2])]
                pipe = subprocess.PIPE
                # In a session of its own, as Ctrl-C only asks the server whether to stop.
                self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
                _LOG.debug("Started the analysis process %d", self.process.pid)
            return self.process

    def _exchange(self, call: object) -> str:
        try:
            request = pickle.dumps(call)
        except RecursionError:
            raise UnreadableNotebookError("The notebook's JSON is nested too deeply.") from None
        outcome, records = self._send(request)
        for record in records:
            logger = logging.getLogger(record.name)
            if logger.isEnabledFor(record.levelno):
                logger.handle(record)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _send(self, request: bytes) -> Reply:
        """Write a request and read its reply. The process is killed if the reply does not come in time."""
        process = self._live_process()
        assert process.stdin and process.stdout
        alarm = threading.Timer(self.timeout, process.kill)
        alarm.daemon = True
        alarm.start()
        try:
            process.stdin.write(request)
            process.stdin.flush()
            reply: Reply = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._discard()
            _LOG.debug("The analysis process %d ended with status %s", process.pid, process.returncode)
            raise UnreadableNotebookError(
                f"The analysis was stopped: it took over {self.timeout:g} s, or its process was killed."
            ) from None
        finally:
            alarm.cancel()
        return reply

    def _discard(self) -> None:
        if process := self.process:
            self.process = None
            process.kill()
            with suppress(OSError), process:  # Leaving the block closes the pipes, and waits for the process.
                pass
