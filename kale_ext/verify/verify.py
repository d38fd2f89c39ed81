"""Runs a notebook in a real kernel and as a pipeline, and says whether the two agree."""

import logging
from collections.abc import Callable

from kale_ext.model.document import Document
from kale_ext.model.run import Event, RunRecord
from kale_ext.runs.run import Run
from kale_ext.store.project import ProjectStore
from kale_ext.store.run_lock import RunLock
from kale_ext.verify.compare import compare
from kale_ext.verify.kernel_run import run_in_kernel
from kale_ext.verify.models import NotebookOutcome, Verdict

_LOG = logging.getLogger(__name__)

_MAX_KERNEL_RUNS = 4
"""The most kernel runs that a difference gets to show that it varies anyway.

Two runs of something random can agree by chance, so a difference is not believed at once.
"""


def verify(document: Document, run: Run, tell: Callable[[str], None]) -> Verdict:
    """Executes `run`, and compares it with Run All of `document`. `tell` is given progress messages."""
    request = run.request

    def in_kernel() -> NotebookOutcome:
        with RunLock(request.notebook).hold(tell, lambda: False):  # It writes the same files as a run.
            return run_in_kernel(document, request.plan, request.notebook.parent, request.kernel)

    def tell_if_queued(event: Event) -> None:
        if event.code == "queued":
            tell(event.text)

    if store_notice := ProjectStore(request.notebook).read_only_notice():
        tell(store_notice)
    tell("Running the notebook in a kernel")
    kernels = [in_kernel()]
    tell("Running it as a pipeline")
    record = run.execute(tell_if_queued)
    pipeline = _pipeline_outcome(run, record)

    steady, unsteady = compare(request.plan, kernels, pipeline)
    while any(difference.kind != "failure" for difference in steady) and len(kernels) < _MAX_KERNEL_RUNS:
        _LOG.debug("%d differences are steady after %d kernel runs", len(steady), len(kernels))
        tell("Running it in a kernel again, to see what varies anyway")
        kernels.append(in_kernel())
        steady, unsteady = compare(request.plan, kernels, pipeline)
    return Verdict(
        same=not steady,
        differences=tuple(steady),
        unsteady=tuple(unsteady),
        kernel_runs=len(kernels),
        run=record.id,
    )


def _pipeline_outcome(run: Run, record: RunRecord) -> NotebookOutcome:
    metrics = {name: record.metric_flags.get(name) or repr(value) for name, value in record.metrics.items()}
    if record.status == "succeeded":
        return NotebookOutcome(run.outputs(), metrics)
    error = next((step.error for step in (*record.setup, *record.steps) if step.error), record.error)
    if error:
        return NotebookOutcome(run.outputs(), metrics, failure=error.message, failed_cell=error.cell)
    return NotebookOutcome(run.outputs(), metrics, failure=record.status)
