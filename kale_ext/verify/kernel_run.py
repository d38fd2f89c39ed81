"""Run All in a real kernel, as the reference for `verify`."""

import asyncio
import inspect
import json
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
from jupyter_client.provisioning.local_provisioner import LocalProvisioner
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError

from kale_ext.executors.local.kernel import Kernel
from kale_ext.model.document import Document
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Plan
from kale_ext.util import process_tree
from kale_ext.verify.models import Outcome
from kale_ext.worker import metrics as metrics_module

_MEASURE = """\
def _kale_measure(source, variables):
    import json
    tools = {{}}
    exec(source, tools)
    bound = {{name: globals()[v] for name, v in variables.items() if v in globals()}}
    measured = vars(get_ipython()).setdefault("_kale_metrics", {{}})
    measured.update({{name: tools["measure"](value) for name, value in bound.items()}})
    print(json.dumps(measured))
globals().pop("_kale_measure")({source!r}, {variables!r})"""


def _measuring(plan: Plan, end: str | None) -> str:
    """For the metrics of the notebook that ends at a reference's cell, or of the one that is run."""
    variables = {
        name: variable for name, variable in plan.metrics.items() if plan.metric_ends.get(name) == end
    }
    return _MEASURE.format(source=inspect.getsource(metrics_module), variables=variables)


@contextmanager
def _guarded(kernel: int) -> Iterator[None]:
    """If this process is killed, a kernel ends by itself, but leaves what its cells started."""
    command = [sys.executable, "-I", "-S", process_tree.__file__, str(kernel)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as guard:
        try:
            yield
        finally:
            guard.kill()


def _execute(client: NotebookClient, **options: Any) -> None:
    """In a thread: in the main one, nbclient takes over the signals and reports them as a dead kernel."""
    interrupted = threading.Event()

    async def execute() -> None:
        task = asyncio.create_task(client.async_execute(**options))
        while not task.done() and not interrupted.is_set():
            await asyncio.wait([task], timeout=0.1)
        if not task.done():
            client.shutdown_kernel = "immediate"
            task.cancel()
        await task

    def guard(notebook: object) -> None:
        launched = client.km and client.km.provisioner
        # The id that another provisioner gives may be that of a process on another machine.
        if os.name == "posix" and isinstance(launched, LocalProvisioner) and launched.pid:
            guards.enter_context(_guarded(launched.pid))

    client.on_notebook_start = guard
    with ExitStack() as guards, ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(asyncio.run, execute()).result()
        finally:
            interrupted.set()


def run_in_kernel(document: Document, plan: Plan, folder: Path, kernel: Kernel) -> Outcome:
    v4: Any = nbformat.v4
    running = [cell for cell in document.cells if cell.role != "skip"]
    notebook = v4.new_notebook(
        cells=[v4.new_code_cell(text) for text in (*(c.source for c in running), _measuring(plan, None))]
    )
    begun: list[int] = []

    def measure_between_cells(cell: object, cell_index: int) -> None:
        # Silently: a cell of its own would shift the execution counts.
        if client.kc and cell_index < len(running) and running[cell_index].id in plan.metric_ends.values():
            client.kc.execute(_measuring(plan, running[cell_index].id), silent=True)

    client = NotebookClient(
        notebook,
        kernel_name=kernel.name,
        timeout=None,
        resources={"metadata": {"path": str(folder)}},
        on_cell_start=measure_between_cells,
        on_cell_execute=lambda cell, cell_index: begun.append(cell_index),
    )
    failure = None
    try:
        _execute(client, env=kernel.environment(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    except CellExecutionError as error:
        failure = f"{error.ename}: {error.evalue}"
    except (DeadKernelError, NoSuchKernel, RuntimeError) as error:
        if not begun:
            remedy = f"It needs ipykernel: {kernel.python} -m pip install ipykernel"
            raise UsageError(f"The kernel '{kernel.name}' did not start ({error}). {remedy}") from None
        failure = "the kernel died"
    outcome = Outcome({cell.id: done.outputs for cell, done in zip(running, notebook.cells, strict=False)})
    if failure:
        outcome.failure, outcome.failed_cell = failure, running[min(begun[-1], len(running) - 1)].id
    else:
        printed = "".join(
            output.text for output in notebook.cells[-1].outputs if output.get("name") == "stdout"
        )
        measured = json.loads(printed.splitlines()[-1])
        outcome.metrics = {name: flag or repr(value) for name, (value, flag) in measured.items()}
    return outcome
