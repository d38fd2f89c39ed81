"""Compares a pipeline's outcome with those of several kernel runs."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

from kale_ext.model.plan import Plan
from kale_ext.store.blobs import digest_of
from kale_ext.verify.models import Difference, Outcome

_ADDRESS = re.compile(r"\b0x[0-9a-fA-F]{6,}")
# Two kernel runs can show the same time by chance.
_TIMING = re.compile(r"^(CPU times:|Wall time:|The slowest run took).*|^.* per loop \(mean.*")
_NUMBER = re.compile(r"-?\d[\d.]*(?:e[-+]?\d+)?")
_NO_LINE = "(nothing)"


def compare(
    plan: Plan, kernels: Sequence[Outcome], pipeline: Outcome
) -> tuple[list[Difference], list[Difference]]:
    """The real differences, and those that the kernels show among themselves."""
    real: list[Difference] = []
    unsteady: list[Difference] = []
    for difference, is_steady in _differences(plan, kernels, pipeline):
        (real if is_steady else unsteady).append(difference)
    return real, unsteady


def _differences(
    plan: Plan, kernels: Sequence[Outcome], pipeline: Outcome
) -> Iterator[tuple[Difference, bool]]:
    step_of: dict[str | None, str] = {cell: step.name for step in plan.steps for cell in step.cells}
    first = kernels[0]
    stops = {outcome.failed_cell for outcome in (first, pipeline) if outcome.failure}
    finished = [kernel for kernel in kernels if kernel is first or not kernel.failure]
    for cell in first.outputs if None not in stops else ():
        if cell in stops:
            break
        seen = [_lines(kernel.outputs[cell]) for kernel in finished]
        if found := _compare_lines(seen, _lines(pipeline.outputs.get(cell, []))):
            number, expected, got, is_steady = found
            message = f"Line {number} of this cell's output differs."
            yield Difference("output", cell, step_of.get(cell), message, expected, got), is_steady
    if stops:
        failed = first if first.failure else pipeline
        message = "The notebook itself fails under Run All." if first.failure else "The pipeline fails."
        told = (first.failure or "runs to the end", pipeline.failure or "runs to the end")
        yield Difference("failure", failed.failed_cell, step_of.get(failed.failed_cell), message, *told), True
        return
    for step in plan.steps:
        for name in step.metrics:
            expected, got = first.metrics.get(name, _NO_LINE), pipeline.metrics.get(name, _NO_LINE)
            if expected != got:
                is_steady = all(kernel.metrics.get(name, _NO_LINE) == expected for kernel in finished)
                yield (
                    Difference("metric", None, step.name, f"The metric '{name}' differs.", expected, got),
                    is_steady,
                )


def _compare_lines(kernels: list[list[str]], pipeline: list[str]) -> tuple[int, str, str, bool] | None:
    """The first line that differs though the kernels agree on it; else the first that differs at all."""
    in_step = all(len(lines) == len(kernels[0]) for lines in kernels)
    rows = list(zip_longest(pipeline, *kernels, fillvalue=_NO_LINE))
    # In a table of random numbers some agree by chance, so a column that varies in one row varies in all.
    varying: dict[str, set[int]] = {}
    for _, *seen in rows:
        columns = enumerate(zip(*map(_NUMBER.findall, seen), strict=False))
        varying.setdefault(_shape(seen[0]), set()).update(n for n, values in columns if len(set(values)) > 1)
    found = []
    for number, (got, *seen) in enumerate(rows, 1):
        if got != seen[0]:
            loose = varying[_shape(seen[0])]
            ours, *theirs = (_without(line, loose) for line in (got, *seen))
            found.append((number, seen[0], got, in_step and len(set(theirs)) == 1 and ours != theirs[0]))
    return min(found, key=lambda row: not row[3], default=None)


def _without(line: str, columns: set[int]) -> object:
    """The line, less the numbers in these places."""
    steady = (value for column, value in enumerate(_NUMBER.findall(line)) if column not in columns)
    return (_shape(line), *steady) if columns else line


def _shape(line: str) -> str:
    return "".join(_NUMBER.sub("#", line).split())


def _lines(outputs: list[dict[str, Any]]) -> list[str]:
    """Printed text, results and pictures. stderr is left out: a warning shows once per process."""
    text = ""
    for output in outputs:
        if output.get("name") == "stdout":
            text += output["text"]
        for kind, content in sorted(output.get("data", {}).items(), reverse=True):
            if kind == "text/plain":
                text += f"{content}\n"
            elif kind in ("image/png", "image/jpeg"):
                text += f"[a picture, digest {digest_of(''.join(content.split()).encode())[-8:]}]\n"
    return [_TIMING.sub("(a time)", _ADDRESS.sub("0x...", line)) for line in text.splitlines()]
