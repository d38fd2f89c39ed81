"""`kale_ext.log_metric`. A kernel imports this too, so it loads next to nothing."""

import time
from collections.abc import Callable
from typing import Any

from kale_ext.worker.metrics import measure

listeners: list[Callable[[str, float | None, float], None]] = []
"""There is one in a step's process, and none in a kernel."""


def log_metric(name: str, value: Any) -> None:
    """Record a metric's value at this moment, as after each epoch. Outside a pipeline it does nothing."""
    number, flag = measure(value)
    # Also in a kernel, so that a notebook that runs there runs as a pipeline.
    if not isinstance(name, str) or not name:
        raise TypeError(f"log_metric takes the metric's name first, and was given {name!r}.")
    if flag and flag.startswith("not a number"):
        raise TypeError(f"The value that is logged for '{name}' is {flag}.")
    for listener in listeners:
        listener(name, None if number is None else float(number), time.time())


# The public name goes into exported files and the user's own pickles, which must outlive a move of this file.
log_metric.__module__ = "kale_ext"
