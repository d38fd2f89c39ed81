"""Does Run All in a real kernel, as the reference for `verify`."""

import asyncio
import inspect
import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import NoSuchKernel
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning.local_provisioner import LocalProvisioner
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError

from kale_ext.executors.kernel import Kernel
from kale_ext.model.document import Document
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Plan
from kale_ext.util import process_tree
from kale_ext.verify.models import NotebookOutcome
from kale_ext.verify.watching import KernelWatcher
from kale_ext.worker import metrics as metrics_module

_LOG = logging.getLogger(__name__)

# Runs in the kernel. It prints all the metrics so far as JSON, and leaves no name in the namespace.
_MEASURE_CODE = """\
def _kale_measure(source, variables):
    import json
    tools = {{}}
    exec(source, tools)
    bound = {{name: globals()[v] for name, v in variables.items() if v in globals()}}
    measured = vars(get_ipython()).setdefault("_kale_metrics", {{}})
    measured.update({{name: tools["measure"](value) for name, value in bound.items()}})
    print(json.dumps(measured))
globals().pop("_kale_measure")({source!r}, {variables!r})"""


def _measuring_code(plan: Plan, end_cell: str | None) -> str:
    """Code that measures the metrics of the included notebook that ends at `end_cell`.

    With None, it measures those of the notebook that is run.
    """
    variables = {
        name: variable for name, variable in plan.metrics.items() if plan.metric_ends.get(name) == end_cell
    }
    return _MEASURE_CODE.format(source=inspect.getsource(metrics_module), variables=variables)


@contextmanager
def _orphan_guard(kernel_pid: int) -> Iterator[None]:
    """Keeps a process that ends the kernel's descendants if this process is killed.

    The kernel would end by itself, but would leave what its cells started.
    """
    command = [sys.executable, "-I", "-S", process_tree.__file__, str(kernel_pid)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as guard:
        try:
            yield
        finally:
            guard.kill()


def _manager_class(watcher: KernelWatcher) -> type[AsyncKernelManager]:
    """A kernel manager that starts its kernel under the watcher."""

    class WatchedKernelManager(AsyncKernelManager):
        def format_kernel_cmd(self, extra_arguments: list[str] | None = None) -> list[str]:
            return watcher.command(super().format_kernel_cmd(extra_arguments))

    return WatchedKernelManager


def _execute(client: NotebookClient, watcher: KernelWatcher, **options: Any) -> None:
    """Executes the client's notebook, and stops the kernel at once if the caller is interrupted.

    It runs in a thread: in the main one, nbclient takes over the signals and reports them as a dead kernel.
    """
    interrupted = threading.Event()

    async def execute() -> None:
        task = asyncio.create_task(client.async_execute(**options))
        while not task.done() and not interrupted.is_set():
            await asyncio.wait([task], timeout=0.1)
        if not task.done():
            client.shutdown_kernel = "immediate"
            task.cancel()
        await task

    def watch_kernel(notebook: object) -> None:
        provisioner = client.km and client.km.provisioner
        # The id that another provisioner gives may be that of a process on another machine.
        if os.name == "posix" and isinstance(provisioner, LocalProvisioner) and provisioner.pid:
            guards.enter_context(_orphan_guard(provisioner.pid))
        if (code := watcher.begin(getattr(provisioner, "pid", None))) and client.kc:
            client.kc.execute(code, silent=True)

    client.on_notebook_start = watch_kernel
    with ExitStack() as guards, ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(asyncio.run, execute()).result()
        finally:
            interrupted.set()


def run_in_kernel(
    document: Document, plan: Plan, folder: Path, kernel: Kernel, watcher: KernelWatcher
) -> NotebookOutcome:
    """Runs the cells that are not skipped in a new kernel, in `folder`, and then measures the metrics."""
    v4: Any = nbformat.v4
    cells = [cell for cell in document.cells if cell.role != "skip"]
    sources = [cell.source for cell in cells] + [_measuring_code(plan, None)]
    notebook = v4.new_notebook(cells=[v4.new_code_cell(source) for source in sources])
    for cell, executed in zip(cells, notebook.cells, strict=False):
        executed.metadata.tags = ["raises-exception"] if cell.may_raise else []
    started_indexes: list[int] = []

    def measure_between_cells(cell: object, cell_index: int) -> None:
        # Silently: a cell of its own would shift the execution counts.
        if client.kc and cell_index < len(cells) and cells[cell_index].id in plan.metric_ends.values():
            client.kc.execute(_measuring_code(plan, cells[cell_index].id), silent=True)

    client = NotebookClient(
        notebook,
        kernel_name=kernel.name,
        kernel_manager_class=_manager_class(watcher),
        timeout=None,
        resources={"metadata": {"path": str(folder)}},
        on_cell_start=measure_between_cells,
        on_cell_execute=lambda cell, cell_index: started_indexes.append(cell_index),
    )
    failure = None
    _LOG.debug("Running %d cells in the kernel '%s'", len(cells), kernel.name)
    try:
        with watcher:
            _execute(
                client,
                watcher,
                env=kernel.launch_environment(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
    except CellExecutionError as error:
        failure = f"{error.ename}: {error.evalue}"
    except (DeadKernelError, NoSuchKernel, RuntimeError) as error:
        if not started_indexes:
            remedy = f"It needs ipykernel: {kernel.python} -m pip install ipykernel"
            raise UsageError(f"The kernel '{kernel.name}' did not start ({error}). {remedy}") from None
        _LOG.debug("The kernel died: %s", error)
        failure = "the kernel died"
    outputs = {cell.id: executed.outputs for cell, executed in zip(cells, notebook.cells, strict=False)}
    saved = notebook.metadata.get("widgets", {}).get("application/vnd.jupyter.widget-state+json", {})
    outcome = NotebookOutcome(outputs, widgets=saved.get("state", {}), pid=watcher.pid)
    if failure:
        # A failure while measuring is put down to the notebook's last cell.
        failed_index = min(started_indexes[-1], len(cells) - 1)
        outcome.failure, outcome.failed_cell = failure, cells[failed_index].id
    else:
        outcome.metrics = _printed_metrics(notebook.cells[-1].outputs)
    return outcome


def _printed_metrics(outputs: list[dict[str, Any]]) -> dict[str, str]:
    """The metrics as text, from the outputs of the measuring code."""
    printed = "".join(output["text"] for output in outputs if output.get("name") == "stdout")
    measured = json.loads(printed.splitlines()[-1])
    return {name: flag or repr(value) for name, (value, flag) in measured.items()}
