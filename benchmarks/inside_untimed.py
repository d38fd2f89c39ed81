"""A timer that does nothing, to replace `worker/statement_timer.py` in a copy of the package.

The benchmark needs that, as profiling cannot be switched off.
"""

from collections.abc import Callable

Timer = Callable[[int], object]


class StatementTimer:
    """Has the real timer's methods."""

    def __init__(self, files: object) -> None:
        self.begin = self.start_phase = self.end = self.timer = lambda *arguments: None
