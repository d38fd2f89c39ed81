"""Runs the collectors of evidence in parallel, so that one may fail and the others go on."""

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from kale_ext.model.errors import UsageError

_LOG = logging.getLogger(__name__)

Collector = Callable[[], dict[str, Any]]
"""A function that returns what it found, under the names of the fields that are to hold it."""


def gather(collectors: Mapping[str, Collector]) -> tuple[dict[str, Any], dict[str, str]]:
    """Run the collectors.

    Returns all that they found, and why each failed: empty if it did not. Raises UsageError if all failed.
    """
    with ThreadPoolExecutor(len(collectors), "collector") as pool:
        started = {name: pool.submit(collector) for name, collector in collectors.items()}
    found: dict[str, Any] = {}
    faults = dict.fromkeys(collectors, "")
    for name, future in started.items():
        if error := future.exception():
            _LOG.debug("The collector '%s' failed with %s", name, type(error).__name__)
            faults[name] = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
        else:
            found |= future.result()
    if all(faults.values()):
        reasons = "; ".join(f"{name}: {fault.rstrip('.')}" for name, fault in faults.items())
        raise UsageError(f"No evidence could be collected. {reasons}.")
    return found, faults
