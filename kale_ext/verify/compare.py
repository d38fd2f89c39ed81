"""Compares a pipeline's outcome with those of one or more kernel runs.

A difference is "steady" if the kernel runs agree among themselves at that place. Only a steady difference
counts against the pipeline.
"""

from collections.abc import Iterator, Sequence

from kale_ext.model.metric_labels import metric_labels
from kale_ext.model.plan import Plan
from kale_ext.verify.compare_files import file_differences
from kale_ext.verify.lines import MISSING, first_differing_line
from kale_ext.verify.models import Difference, NotebookOutcome
from kale_ext.verify.outputs import output_lines


def compare(
    plan: Plan, kernels: Sequence[NotebookOutcome], pipeline: NotebookOutcome
) -> tuple[list[Difference], list[Difference]]:
    """The steady and the unsteady differences between the pipeline and the first kernel run."""
    steady: list[Difference] = []
    unsteady: list[Difference] = []
    for difference, is_steady in _differences(plan, kernels, pipeline):
        if is_steady:
            steady.append(difference)
        else:
            unsteady.append(difference)
    return steady, unsteady


def _differences(
    plan: Plan, kernels: Sequence[NotebookOutcome], pipeline: NotebookOutcome
) -> Iterator[tuple[Difference, bool]]:
    """Each difference and whether it is steady: in outputs, then a failure or else in metrics and files."""
    step_of: dict[str | None, str] = {cell: step.name for step in plan.steps for cell in step.cells}
    reference = kernels[0]
    comparable = [kernel for kernel in kernels if kernel is reference or not kernel.failure]
    for cell in _cells_before_failure(reference, pipeline):
        kernel_lines = [output_lines(kernel.outputs[cell], kernel.widgets) for kernel in comparable]
        pipeline_lines = output_lines(pipeline.outputs.get(cell, []), pipeline.widgets)
        if line := first_differing_line(kernel_lines, pipeline_lines):
            message = f"Line {line.number} of this cell's output differs."
            difference = Difference("output", cell, step_of.get(cell), message, line.kernel, line.pipeline)
            yield difference, line.is_steady
    if reference.failure or pipeline.failure:
        yield _failure_difference(reference, pipeline, step_of), True
    else:
        yield from _metric_differences(plan, comparable, pipeline)
        yield from file_differences(comparable, pipeline)


def _cells_before_failure(kernel: NotebookOutcome, pipeline: NotebookOutcome) -> Iterator[str]:
    """The cells above the first that failed on either side. There are none if a failure has no cell."""
    failed_cells = {outcome.failed_cell for outcome in (kernel, pipeline) if outcome.failure}
    if None in failed_cells:
        return
    for cell in kernel.outputs:
        if cell in failed_cells:
            return
        yield cell


def _failure_difference(
    kernel: NotebookOutcome, pipeline: NotebookOutcome, step_of: dict[str | None, str]
) -> Difference:
    if kernel.failure:
        cell = kernel.failed_cell
        message = "The notebook itself fails under Run All."
    else:
        cell = pipeline.failed_cell
        message = "The pipeline fails."
    return Difference(
        "failure",
        cell,
        step_of.get(cell),
        message,
        kernel=kernel.failure or "runs to the end",
        pipeline=pipeline.failure or "runs to the end",
    )


def _metric_differences(
    plan: Plan, kernels: Sequence[NotebookOutcome], pipeline: NotebookOutcome
) -> Iterator[tuple[Difference, bool]]:
    for step in plan.steps:
        for name in step.metrics:
            expected = kernels[0].metrics.get(name, MISSING)
            actual = pipeline.metrics.get(name, MISSING)
            if expected != actual:
                is_steady = all(kernel.metrics.get(name, MISSING) == expected for kernel in kernels)
                message = f"The metric '{metric_labels(plan.metrics)[name]}' differs."
                yield Difference("metric", None, step.name, message, expected, actual), is_steady
