"""Runs papermill's notebook, and ends as papermill's own engine would: with the same errors and metadata."""

import platform
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from typing import Any

from nbclient.exceptions import CellTimeoutError, DeadKernelError
from papermill.engines import NBClientEngine
from papermill.log import logger

from kale_ext.engines.local import LocalEngine
from kale_ext.model.errors import KaleError
from kale_ext.model.run import Event, Failure, RunRecord
from kale_ext.notebook.executed import with_widgets
from kale_ext.papermill_engine.location import path_for
from kale_ext.papermill_engine.notebook import UnsupportedError, plan_notebook
from kale_ext.papermill_engine.progress import Progress, as_node
from kale_ext.papermill_engine.timing import cell_times, has_started, running_cell
from kale_ext.runs.outputs.reader import OutputReader
from kale_ext.runs.run import Run
from kale_ext.store.run_lock import RunLock

_KNOWN_ARGUMENTS = {
    *("input_path", "log_output", "stdout_file", "stderr_file"),
    *("start_timeout", "execution_timeout", "timeout"),
    # These are about nbclient's connection to its kernel, and a run has no such connection.
    *("startup_timeout", "iopub_timeout", "raise_on_iopub_timeout", "shutdown_kernel"),
}
_DEAD_KERNEL = ("killed-by-signal", "exited-early")
_MIN_PAUSE_SECONDS = 0.05
_PAUSE_PER_SECOND_OF_WORK = 4
"""Reading large outputs holds the interpreter lock, which the scheduler needs too."""


def execute(manager: Any, kernel_name: str, arguments: dict[str, Any]) -> None:
    """Run the notebook of a `NotebookExecutionManager`. What kale-ext cannot run goes to papermill's engine.

    That happens only before any of the notebook's code has run, so nothing is done twice.
    """
    try:
        _Execution(manager, kernel_name, arguments).carry_out()
        return
    except UnsupportedError as reason:
        logger.warning(f"kale-ext: papermill's own engine runs this notebook, with no reuse. {reason}")
    manager.notebook_start()
    NBClientEngine.execute_managed_notebook(manager, kernel_name, **arguments)


class _Execution:
    """One run. It goes on in a thread, so that papermill is called, and interrupted, in the caller's own."""

    def __init__(self, manager: Any, kernel_name: str, arguments: Mapping[str, Any]) -> None:
        for name in sorted(arguments.keys() - _KNOWN_ARGUMENTS):
            if arguments[name] is not None:
                raise UnsupportedError(f"The argument '{name}' is nbclient's.")
        try:
            path = path_for(arguments.get("input_path"), manager.nb.cells)
            if RunLock(path).is_held_above():
                raise UnsupportedError("The notebook was started by a run of itself.")
            pipeline, values = plan_notebook(manager.nb, path)
            # Not `Pipeline.prepare`: a project's defaults, such as a cluster, are not for papermill's calls.
            engine = LocalEngine()
            request = pipeline.request(values, engine, {"kernel": kernel_name})
            self._run = Run(pipeline, request, engine.runner)
        except (KaleError, OSError) as error:
            raise UnsupportedError(str(error)) from error
        self._notebook = manager.nb
        self._kernel_name = kernel_name
        self._progress = Progress(manager, [cell["id"] for cell in pipeline.content["cells"]], arguments)
        self._reader = OutputReader(self._run.folder, self._run.request.secrets, for_editor=False)
        self._start_timeout = arguments.get("start_timeout") or 0
        self._cell_timeout = arguments.get("execution_timeout") or arguments.get("timeout") or 0
        self._awaited: tuple[str | None, float] = (None, 0.0)
        """What a timeout applies to now, and since when: a cell's id, or "" for the kernel's start."""

    def carry_out(self) -> None:
        """Run to the end. Raises UnsupportedError if the kernel does not start."""
        run = self._run
        logger.info(f"Executing notebook with kernel: {self._kernel_name}")
        try:
            with ThreadPoolExecutor(1, "kale-ext") as thread:
                running = thread.submit(run.execute, _log_notice)
                try:
                    self._follow(running)
                finally:
                    if not running.done():
                        run.cancel()
            self._conclude(running.result())
        except UnsupportedError as error:
            if has_started(run):  # It did so just as it was given up.
                raise RuntimeError(str(error)) from None
            raise
        finally:
            self._progress.end(cell_times(run))

    def _follow(self, running: Future[RunRecord]) -> None:
        pause = _MIN_PAUSE_SECONDS
        while not wait([running], pause).done:
            began = time.monotonic()
            self._show_progress()
            self._check_timeouts(self._run.record)
            pause = max(_MIN_PAUSE_SECONDS, (time.monotonic() - began) * _PAUSE_PER_SECOND_OF_WORK)

    def _show_progress(self) -> None:
        """Show how far the run has come, but not how it has ended."""
        by_cell = self._reader.by_cell(replace(self._run.record, status="running"))
        # The reader counts a cell of imports as soon as the part below it starts, and they may yet fail.
        in_parts = {span.cell for part in self._run.request.plan.parts for span in part.code_spans}
        self._progress.update({cell: by_cell[cell] for cell in by_cell.keys() & in_parts})

    def _check_timeouts(self, record: RunRecord) -> None:
        awaited, timeout = None, 0
        if not has_started(self._run):
            if any(step.status == "running" for step in record.all_steps):
                awaited, timeout = "", self._start_timeout
        elif self._cell_timeout > 0:
            awaited, timeout = running_cell(self._run), self._cell_timeout
        if awaited != self._awaited[0]:
            self._awaited = (awaited, time.monotonic())
        if awaited is None or timeout <= 0 or time.monotonic() - self._awaited[1] < timeout:
            return
        if not awaited:  # A worker's start includes imports, to which papermill's timeout does not apply.
            raise UnsupportedError(f"The kernel did not start in {timeout} seconds.")
        self._show_progress()
        self._progress.go_to(awaited)
        logger.error(f"Timeout waiting for execute reply ({timeout}s).")
        raise CellTimeoutError.error_from_timeout_and_cell(
            "Cell execution timed out", timeout, self._progress.cell
        )

    def _conclude(self, record: RunRecord) -> None:
        """Show the last outputs, and how the run has ended."""
        failure = record.first_failure
        if record.status != "succeeded" and not failure:
            failure = Failure("engine", f"Run {record.id} ended before the notebook's end.")
        if failure and not has_started(self._run):
            raise UnsupportedError(failure.message)
        if failure and failure.code in _DEAD_KERNEL:
            self._show_progress()
            self._progress.go_to(failure.cell)
            logger.error(f"Kernel died while waiting for execute reply. {failure.message}")
            raise DeadKernelError("Kernel died")
        self._progress.update(self._reader.by_cell(record))
        if failure:
            name, message = failure.exception or "StepFailed", failure.message
            self._progress.fail(
                {"output_type": "error", "ename": name, "evalue": message, "traceback": [message]}
            )
        else:
            self._progress.go_to_end()
        metadata = self._notebook.metadata
        metadata.update(as_node(with_widgets({"metadata": {}}, self._run.widgets())["metadata"]))
        metadata.language_info = as_node(_language_info(self._run.request.kernel.python))
        logger.info(_summary(record))


def _log_notice(event: Event) -> None:
    if event.kind == "notice":
        log = logger.warning if event.code == "queued" else logger.info
        log(f"kale-ext: {event.text}")


def _summary(record: RunRecord) -> str:
    statuses = Counter(step.status for step in record.steps)
    statements = sum(step.reused for step in record.all_steps)
    return f"kale-ext: run {record.id} reused {statuses['cached']} of {len(record.steps)} steps" + (
        f", and {statements} slow statement{'s' * (statements > 1)}." if statements else "."
    )


def _language_info(python: str) -> dict[str, Any]:
    """What ipykernel tells of itself in this Python. A run that is all cached has no kernel to ask."""
    info: dict[str, Any] = {
        "name": "python",
        "mimetype": "text/x-python",
        "codemirror_mode": {"name": "ipython", "version": 3},
        "pygments_lexer": "ipython3",
        "nbconvert_exporter": "python",
        "file_extension": ".py",
    }
    if python == sys.executable:
        return info | {"version": platform.python_version()}
    with suppress(OSError, subprocess.SubprocessError):  # A Python behind a wrapper may not run without it.
        info["version"] = subprocess.check_output([python, "-V"], text=True, timeout=10).split()[-1]
    return info
