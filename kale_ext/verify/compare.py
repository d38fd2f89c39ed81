"""Compares a pipeline's outcome with those of one or more kernel runs.

A difference is "steady" if the kernel runs agree among themselves at that place. Only a steady difference
counts against the pipeline.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from kale_ext.model.plan import Plan
from kale_ext.store.blobs import digest_of
from kale_ext.verify.models import Difference, NotebookOutcome

_ADDRESS = re.compile(r"\b0x[0-9a-fA-F]{6,}")
# What `%time` and `%timeit` print is masked, as two kernel runs can show the same time by chance.
_TIMING = re.compile(r"^(CPU times:|Wall time:|The slowest run took).*|^.* per loop \(mean.*")
_NUMBER = re.compile(r"-?\d[\d.]*(?:e[-+]?\d+)?")
_MISSING = "(nothing)"
"""What is shown for a line or a metric that one side does not have."""


@dataclass(frozen=True, slots=True)
class _DifferingLine:
    number: int
    kernel: str
    pipeline: str
    is_steady: bool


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
    """Each difference and whether it is steady: those of the outputs, then a failure or else the metrics."""
    step_of: dict[str | None, str] = {cell: step.name for step in plan.steps for cell in step.cells}
    reference = kernels[0]
    comparable = [kernel for kernel in kernels if kernel is reference or not kernel.failure]
    for cell in _cells_before_failure(reference, pipeline):
        kernel_lines = [_output_lines(kernel.outputs[cell]) for kernel in comparable]
        pipeline_lines = _output_lines(pipeline.outputs.get(cell, []))
        if line := _first_differing_line(kernel_lines, pipeline_lines):
            message = f"Line {line.number} of this cell's output differs."
            difference = Difference("output", cell, step_of.get(cell), message, line.kernel, line.pipeline)
            yield difference, line.is_steady
    if reference.failure or pipeline.failure:
        yield _failure_difference(reference, pipeline, step_of), True
    else:
        yield from _metric_differences(plan, comparable, pipeline)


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
            expected = kernels[0].metrics.get(name, _MISSING)
            actual = pipeline.metrics.get(name, _MISSING)
            if expected != actual:
                is_steady = all(kernel.metrics.get(name, _MISSING) == expected for kernel in kernels)
                message = f"The metric '{name}' differs."
                yield Difference("metric", None, step.name, message, expected, actual), is_steady


def _first_differing_line(kernels: list[list[str]], pipeline: list[str]) -> _DifferingLine | None:
    """The first line that differs though the kernels agree on it; else the first that differs at all."""
    same_length = all(len(lines) == len(kernels[0]) for lines in kernels)
    rows = list(zip_longest(pipeline, *kernels, fillvalue=_MISSING))
    varying_columns = _varying_columns([kernel_lines for _, *kernel_lines in rows])
    first_unsteady = None
    for number, (actual, *kernel_lines) in enumerate(rows, 1):
        expected = kernel_lines[0]
        if actual == expected:
            continue
        varying = varying_columns[_pattern(expected)]
        kernel_keys = {_comparison_key(line, varying) for line in kernel_lines}
        kernels_agree = same_length and len(kernel_keys) == 1
        if kernels_agree and _comparison_key(actual, varying) not in kernel_keys:
            return _DifferingLine(number, expected, actual, is_steady=True)
        if not first_unsteady:
            first_unsteady = _DifferingLine(number, expected, actual, is_steady=False)
    return first_unsteady


def _varying_columns(rows: list[list[str]]) -> dict[str, set[int]]:
    """For each pattern of line, the positions of the numbers that vary between kernel runs.

    A row holds one line as each kernel run printed it. In a table of random numbers some agree by chance,
    so a column that varies in one row counts as varying in all.
    """
    varying: dict[str, set[int]] = {}
    for lines in rows:
        positions = varying.setdefault(_pattern(lines[0]), set())
        columns = zip(*map(_NUMBER.findall, lines), strict=False)
        positions.update(position for position, values in enumerate(columns) if len(set(values)) > 1)
    return varying


def _comparison_key(line: str, ignored_columns: set[int]) -> tuple[str, ...]:
    """What of a line is compared: all of it, or its pattern and the numbers that are not ignored."""
    if not ignored_columns:
        return (line,)
    numbers = (value for column, value in enumerate(_NUMBER.findall(line)) if column not in ignored_columns)
    return (_pattern(line), *numbers)


def _pattern(line: str) -> str:
    """The line with "#" for each number, and without whitespace."""
    return "".join(_NUMBER.sub("#", line).split())


def _output_lines(outputs: list[dict[str, Any]]) -> list[str]:
    """A cell's printed text, results and pictures as lines, with addresses and times masked.

    stderr is left out, as a warning shows once per process.
    """
    text = ""
    for output in outputs:
        if output.get("name") == "stdout":
            text += output["text"]
        for mime_type, content in sorted(output.get("data", {}).items(), reverse=True):
            if mime_type == "text/plain":
                text += f"{content}\n"
            elif mime_type in ("image/png", "image/jpeg"):
                digest = digest_of("".join(content.split()).encode())
                text += f"[a picture, digest {digest[-8:]}]\n"
    return [_TIMING.sub("(a time)", _ADDRESS.sub("0x...", line)) for line in text.splitlines()]
