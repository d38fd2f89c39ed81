"""Notes the environment variables that this process looks up."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from inspect import CO_OPTIMIZED
from types import FrameType
from typing import Any

from kale_ext.libraries.known import known
from kale_ext.model.traces import EVERY_VARIABLE, Traces
from kale_ext.worker.tracing.callers import caller
from kale_ext.worker.tracing.imports import Imports

# These differ from one terminal to the next, and libraries compute nothing from them.
_TERMINAL_VARIABLES = re.compile(
    r"_|(OLD)?PWD|SHLVL|SHELL|PATH|\w*TERM\w*|TMPDIR|TE?MP|COLUMNS|LINES|\w*DISPLAY|VIRTUAL_ENV|CI"
    r"|(JPY|JUPYTER|PYDEVD|XDG|SSH|VSCODE|PYTEST|KALE_EXT)_\w+|\w*COLOR\w*"
)


def unwatched_environment() -> dict[str, str]:
    """A copy of the environment. Through `os.environ`, that would count as a look at every variable."""
    return {os.fsdecode(name): os.fsdecode(text) for name, text in vars(os.environ)["_data"].items()}


class EnvVarReads:
    """The names that were looked up in `os.environ`, whose methods `install` wraps."""

    def __init__(self, imports: Imports) -> None:
        self.looked_up: set[str] = set()
        """These count for all that this process runs from now on, as a library may have kept the value."""
        self.of_default: set[str] | None = None  # Not in pods
        """While a pure default of a parameter runs, the names that it has looked up itself.

        Their values can only reach the parameter, which is an input of the steps that read it.
        """
        self.copies = 0
        """How often an unknown library has listed the environment, and so may have read any variable.

        That counts only for the part and the statements that were running. Else, after `load_dotenv()`, no
        result would be of use in another terminal or in a kernel.
        """
        self.on_lookup: Callable[[str, str, Callable[[], bool]], None] = lambda name, value, is_users: None
        """Is given each variable that is found, its value, and a test of whether the user's code asks."""
        self._imports = imports
        self._listed: dict[str, str] = {}

    def install(self) -> None:
        kind: Any = type(os.environ)
        get, iterate = kind.__getitem__, kind.__iter__

        def __getitem__(environ: object, name: Any) -> Any:
            # A library that copies the environment hands back the very names that it was given.
            if type(name) is not str or self._listed.get(name) is name:
                return get(environ, name)
            if name not in self.looked_up:
                self._note(name)
            value = get(environ, name)
            self.on_lookup(name, value, self._is_users)
            return value

        def __iter__(environ: object) -> Iterator[Any]:
            names = list(iterate(environ))
            self._listed = {name: name for name in names}
            lister = caller(self._imports)
            if lister.is_user:
                self.looked_up.add(EVERY_VARIABLE)
            elif lister.package not in ("", "__main__") and not known(lister.package):
                self.copies += 1
            return iter(names)

        kind.__getitem__, kind.__iter__ = __getitem__, __iter__

    def note_copies(self, traces: Traces, before: int) -> None:
        """Make a record depend on every variable if there are more `copies` than at its start."""
        if self.copies != before:
            traces.variables.append(EVERY_VARIABLE)

    def _is_users(self) -> bool:
        return caller(self._imports).is_user

    def _is_home_for_settings(self, name: str) -> bool:
        """Whether a known library looks for its settings while it is imported. Those files count instead."""
        return name == "HOME" and self._imports.in_library and known(self._imports.importing) is not None

    def _is_cells_own_lookup(self) -> bool:
        """Whether the running cell asks, and not a function that it has called or a replayed statement."""
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_globals.get("__name__") in (__name__, "os", "collections.abc"):
            frame = frame.f_back
        if not frame or frame.f_code.co_flags & CO_OPTIMIZED or self._imports.status.replay:
            return False
        return frame.f_globals.get("__name__") == "__main__"

    def _note(self, name: str) -> None:
        if self._is_home_for_settings(name):  # Not in pods
            return  # Not in pods
        if self.of_default is not None and self._is_cells_own_lookup():  # Not in pods
            self.of_default.add(name)  # Not in pods
            return  # Not in pods
        if not _TERMINAL_VARIABLES.fullmatch(name) or caller(self._imports).is_user:
            self.looked_up.add(name)
