"""What is known of how a cluster's workers come and go."""

from collections.abc import Callable
from typing import Protocol

from kale_ext.executors.dask.config import seconds_from_environment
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
    """Where workers come from."""

    def while_waiting(self, seconds: float, notice: Callable[[str], None]) -> None:
        """Tell the user once what is waited for. Raises UsageError if no worker will come.

        The executor calls this about twice a second while a task has waited `seconds` for a worker that fits.
        """

    def loss_cause(self, worker_name: str) -> Failure | None:
        """Why a queue has ended a worker's job, or None. It may take some seconds to find out.

        The code is "dask-worker-lost" unless a second try would end the same way, by wall time or memory.
        """

    def discard(self, worker_name: str) -> None:
        """Give up a worker that does not answer, so that another may take its place."""


class UnknownSupply:
    """The workers of somebody else's cluster. It may be adaptive, but Dask has no way to ask."""

    def __init__(self) -> None:
        self._limit = seconds_from_environment(_WAIT_VARIABLE, MAX_WAIT_SECONDS)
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

    def discard(self, worker_name: str) -> None:
        """The worker is not ours to stop."""
