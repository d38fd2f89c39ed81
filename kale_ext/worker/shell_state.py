"""What the watchers of a process need of its shell, in a worker or in the user's own kernel."""

from dataclasses import dataclass
from typing import Any


@dataclass(eq=False)
class ShellState:
    """An IPython shell, with the setting magics that have run in it."""

    ipython: Any
    settings: tuple[tuple[str, str], ...] = ()
    """Those of replayable statements and startup code are left out."""

    def __post_init__(self) -> None:
        self.user_ns: dict[str, Any] = self.ipython.user_ns
        self.user_ns_hidden: dict[str, Any] = self.ipython.user_ns_hidden
