"""Tells Jupyter that the server is at work, so that it is not shut down as idle."""

import asyncio
from collections.abc import Callable

SECONDS_BETWEEN_REPORTS = 5.0


class Activity:
    """Counts the runs, sweeps and long calls that are under way. It belongs to the event loop.

    Jupyter's own idle shutdown asks whether there are any. JupyterHub's culler sees only the time of the last
    activity, so `report` is called every few seconds while there are, and when one ends.
    """

    def __init__(self) -> None:
        self.count = 0
        self.report: Callable[[], None] = lambda: None
        self._timer: asyncio.TimerHandle | None = None

    def begin(self) -> None:
        self.count += 1
        if self._timer is None:
            self._report_repeatedly()

    def end(self) -> None:
        self.count -= 1
        self.report()
        if not self.count and self._timer:
            self._timer.cancel()
            self._timer = None

    def _report_repeatedly(self) -> None:
        self.report()
        self._timer = asyncio.get_running_loop().call_later(SECONDS_BETWEEN_REPORTS, self._report_repeatedly)
