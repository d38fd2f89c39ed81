"""Runs collectors side by side."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from kale_ext.model.errors import UsageError

Collector = Callable[[], dict[str, Any]]
"""Gives what it found, under the names of the fields that are to hold it."""


def gather(collectors: Mapping[str, Collector]) -> tuple[dict[str, Any], dict[str, str]]:
    """All that they found, and why each failed: empty if it did not. Raises UsageError if all did."""
    with ThreadPoolExecutor(len(collectors), "collector") as pool:
        started = {name: pool.submit(collector) for name, collector in collectors.items()}
    found: dict[str, Any] = {}
    faults = dict.fromkeys(collectors, "")
    for name, future in started.items():
        if error := future.exception():
            faults[name] = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
        else:
            found |= future.result()
    if all(faults.values()):
        reasons = "; ".join(f"{name}: {fault.rstrip('.')}" for name, fault in faults.items())
        raise UsageError(f"No evidence could be collected. {reasons}.")
    return found, faults
