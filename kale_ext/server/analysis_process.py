"""A process of its own for analysis.

In a thread, analysis and the collector's passes over its objects hold the interpreter lock, and with it
all of Jupyter. Out here, a notebook that takes too long or too much memory also costs only this process.
"""

import asyncio
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from kale_ext.model.errors import UnreadableNotebookError

MAX_SECONDS = 120.0
# With -P, no module in the server's folder can pass for one of Python's.
_PROGRAM = (
    "import sys; sys.path.append(sys.argv[1]); import kale_ext.server.analysis_process_main as a; a.serve()"
)


class AnalysisError(Exception):
    """A fault of ours, with the other process's traceback."""


class AnalysisProcess:
    """Takes one call at a time, in their order. The process ends when this one does, as its pipe closes."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="kale-analyst")
        self.process: subprocess.Popen[bytes] | None = None

    def warm_up(self) -> None:
        self._thread.submit(self._running)

    async def call(self, function: Callable[[Any, Any], Any], root: Path, params: object) -> str:
        """The result as JSON text."""
        return await asyncio.wrap_future(self._thread.submit(self._exchange, (function, root, params)))

    def _running(self) -> "subprocess.Popen[bytes]":
        if not self.process or self.process.poll() is not None:
            self._discard()
            command = [sys.executable, "-P", "-c", _PROGRAM, str(Path(__file__).parents[2])]
            pipe = subprocess.PIPE
            # In a session of its own, as Ctrl-C only asks the server whether to stop.
            self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
        return self.process

    def _exchange(self, call: object) -> str:
        try:
            request = pickle.dumps(call)
        except RecursionError:
            raise UnreadableNotebookError("The notebook's JSON is nested too deeply.") from None
        process = self._running()
        assert process.stdin and process.stdout
        alarm = threading.Timer(MAX_SECONDS, process.kill)
        alarm.daemon = True
        alarm.start()
        try:
            process.stdin.write(request)
            process.stdin.flush()
            outcome: str | Exception = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._discard()
            raise UnreadableNotebookError(
                f"The analysis was stopped: it took over {MAX_SECONDS:g} s, or its process was killed."
            ) from None
        finally:
            alarm.cancel()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _discard(self) -> None:
        if process := self.process:
            self.process = None
            process.kill()
            with suppress(OSError), process:  # Leaving closes its pipes, and waits for it.
                pass


ANALYSIS_PROCESS = AnalysisProcess()
