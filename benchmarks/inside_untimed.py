"""Stands in for `worker/statement_timer.py` in a copy of the package: the profile has no switch."""

from collections.abc import Callable

Timer = Callable[[int], object]


class StatementTimer:
    def __init__(self, files: object) -> None:
        self.begin = self.turn_to = self.end = self.timer = lambda *arguments: None
