"""Finds where a pipeline's lines differ from a kernel's, and whether they vary between kernel runs anyway."""

import re
from dataclasses import dataclass
from itertools import zip_longest

MISSING = "(nothing)"
"""What is shown for a line, a metric or a file that one side does not have."""
_NUMBER = re.compile(r"-?\d[\d.]*(?:e[-+]?\d+)?")


@dataclass(frozen=True, slots=True)
class DifferingLine:
    number: int
    kernel: str
    pipeline: str
    is_steady: bool


def first_differing_line(kernels: list[list[str]], pipeline: list[str]) -> DifferingLine | None:
    """The first line that differs though the kernels agree on it; else the first that differs at all."""
    if pipeline == kernels[0]:
        return None
    same_length = all(len(lines) == len(kernels[0]) for lines in kernels)
    rows = list(zip_longest(pipeline, *kernels, fillvalue=MISSING))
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
            return DifferingLine(number, expected, actual, is_steady=True)
        if not first_unsteady:
            first_unsteady = DifferingLine(number, expected, actual, is_steady=False)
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
