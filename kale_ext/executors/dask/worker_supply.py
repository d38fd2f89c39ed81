"""What is known of how a cluster's workers come and go."""

import math
import os
from collections.abc import Callable
from typing import Protocol

from kale_ext.model.errors import UsageError
from kale_ext.model.run import Failure
from kale_ext.resources.names import RUNTIME
from kale_ext.resources.quantities import format_amount

MAX_WAIT_SECONDS = 600
"""How long a cluster that we did not start may take to bring a worker, unless the user says otherwise."""
_WAIT_VARIABLE = "KALE_EXT_DASK_WAIT"
_QUIET_SECONDS = 2
"""A shorter wait is not worth a notice."""


class WorkerSupply(Protocol):
    """Where workers come from. `Cluster` describes the methods."""

    def while_waiting(self, seconds: float, notice: Callable[[str], None]) -> None: ...

    def loss_cause(self, worker_name: str) -> Failure | None: ...


class UnknownSupply:
    """The workers of somebody else's cluster. It may be adaptive, but Dask has no way to ask."""

    def __init__(self) -> None:
        self._limit = _wait_limit()
        self._has_told = False

    def while_waiting(self, seconds: float, notice: Callable[[str], None]) -> None:
        limit = format_amount(RUNTIME, self._limit)
        if seconds > self._limit:
            raise UsageError(
                f"For {limit}, the Dask cluster has had no worker for this run. Start a worker, or see the "
                f"cluster's log for why it does not grow. To wait longer, set {_WAIT_VARIABLE} in seconds."
            )
        if seconds >= _QUIET_SECONDS and not self._has_told:
            self._has_told = True
            notice(
                "The Dask cluster has no worker for this run yet. An adaptive cluster will start one, "
                f"so the run waits for up to {limit}."
            )

    def loss_cause(self, worker_name: str) -> Failure | None:
        return None


def _wait_limit() -> float:
    text = os.environ.get(_WAIT_VARIABLE) or str(MAX_WAIT_SECONDS)
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise UsageError(f"{_WAIT_VARIABLE} must be a number of seconds above 0, not '{text}'.")
