"""`verify`: the notebook in a real kernel, and as a pipeline."""

from collections.abc import Callable

from kale_ext.model.document import Document
from kale_ext.runs.run import Run
from kale_ext.store.project import ProjectStore
from kale_ext.store.run_lock import RunLock
from kale_ext.verify.compare import compare
from kale_ext.verify.kernel_run import run_in_kernel
from kale_ext.verify.models import Outcome, Verdict

_MAX_KERNEL_RUNS = 4
"""Two runs of something random can agree by chance, so a difference is not believed at once."""


def verify(document: Document, run: Run, tell: Callable[[str], None]) -> Verdict:
    request = run.request

    def in_kernel() -> Outcome:
        with RunLock(request.notebook).turn(tell, lambda: False):  # It writes the same files as a run.
            return run_in_kernel(document, request.plan, request.notebook.parent, request.kernel)

    if moved := ProjectStore(request.notebook).notice():
        tell(moved)
    tell("Running the notebook in a kernel")
    kernels = [in_kernel()]
    tell("Running it as a pipeline")
    record = run.execute(lambda event: tell(event.text) if event.code == "queued" else None)
    error = next((step.error for step in (*record.setup, *record.steps) if step.error), record.error)
    metrics = {name: record.metric_flags.get(name) or repr(value) for name, value in record.metrics.items()}
    pipeline = Outcome(run.outputs(), metrics)
    if record.status != "succeeded":
        pipeline.failure, pipeline.failed_cell = (
            (error.message, error.cell) if error else (record.status, None)
        )

    real, unsteady = compare(request.plan, kernels, pipeline)
    while any(found.kind != "failure" for found in real) and len(kernels) < _MAX_KERNEL_RUNS:
        tell("Running it in a kernel again, to see what varies anyway")
        kernels.append(in_kernel())
        real, unsteady = compare(request.plan, kernels, pipeline)
    return Verdict(not real, tuple(real), tuple(unsteady), len(kernels), record.id)
