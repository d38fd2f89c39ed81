"""Defines `kale_ext.log_metric`. A kernel imports this too, so it loads next to nothing."""

import json
import os
import time
from collections.abc import Callable
from typing import Any

from kale_ext.worker.metrics import as_number, measure

POINTER_VARIABLE = "KALE_EXT_POINTS"
"""In a process that a step has started, the file that names the outputs file of the running part."""

PointFields = tuple[str, float | None, float, str]
"""The fields of a `Point`: its name, value, time and flag."""

listeners: list[Callable[[PointFields], None]] = []
"""Each is called with every point. A step's process has one, and a kernel none."""


def log_metric(name: str, value: Any) -> None:
    """Record a metric's value at this moment, as after each epoch. Outside a pipeline it does nothing."""
    number, flag = measure(value)
    # These checks are also made in a kernel, so that a notebook that runs there runs as a pipeline.
    if not isinstance(name, str) or not name:
        raise TypeError(f"log_metric takes the metric's name first, and was given {name!r}.")
    if number is None and as_number(value) is None:
        raise TypeError(f"The value that is logged for '{name}' is {flag}.")
    point = name, None if number is None else float(number), time.time(), flag or ""
    for listener in listeners:
        listener(point)
    if not listeners and (pointer := os.environ.get(POINTER_VARIABLE)):
        append_point(pointer, point)


def append_point(pointer: str, point: PointFields) -> None:
    """Add a point to the outputs of the running part, from a process other than the part's own."""
    try:
        with open(pointer, "rb") as named, open(named.read(), "ab", buffering=0) as outputs:
            outputs.write(f"{json.dumps({'point': point})}\n".encode())
    except (FileNotFoundError, PermissionError):
        pass  # The process has outlived the run, or is on another machine or of another user.


# The public name goes into exported files and the user's own pickles, which must outlive a move of this file.
log_metric.__module__ = "kale_ext"
