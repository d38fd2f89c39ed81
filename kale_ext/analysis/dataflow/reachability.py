"""Whether the code being followed is sure to run."""

from enum import IntEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kale_ext.analysis.dataflow.interpreter import Interpreter


class Reach(IntEnum):
    """How sure it is that the code being followed runs, with its errors uncaught."""

    UNKNOWN = 0
    POSSIBLE = 1
    CERTAIN = 2


class Branching:
    """While it is entered, code may not run. A class, as `contextmanager` takes three times as long."""

    def __init__(self, interpreter: "Interpreter", reach: Reach) -> None:
        self._interpreter, self._reach = interpreter, reach
        self._before, self._frame = interpreter.reach, interpreter.frame

    def __enter__(self) -> None:
        self._interpreter.reach = min(self._before, self._reach)
        if self._frame:
            self._frame.branches += 1

    def __exit__(self, *_: object) -> None:
        self._interpreter.reach = self._before
        if self._frame:
            self._frame.branches -= 1
