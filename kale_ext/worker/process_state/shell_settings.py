"""The state of the IPython shell itself."""

from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from kale_ext.worker.process_state.settings import StateAccessor
from kale_ext.worker.shell_state import ShellState


class StartupVariables:
    """Hands on the data that the kernel's startup code has bound, once a part has used any of its names.

    Every process makes those values anew, so a part's change to one would otherwise be lost.
    """

    def __init__(self, shell: ShellState) -> None:
        self._shell = shell
        self._ipythons = set(shell.user_ns_hidden)
        self._claimed: set[str] = set()
        self.accessor = StateAccessor("startup variable", "sys", self._capture, self._restore)

    def claim(self, read: Iterable[str], is_data: Callable[[object], bool]) -> None:
        """Count the startup code's data as state if one of these names, which nothing else binds, is its."""
        hidden = self._shell.user_ns_hidden
        names = {name for name in hidden.keys() - self._ipythons if not name.startswith("_")}
        if any(name in names and not isinstance(hidden[name], ModuleType) for name in read):
            self._claimed.update(name for name in names if is_data(hidden[name]))

    def _capture(self, _: object) -> dict[str, Any]:
        return {name: self._shell.user_ns_hidden[name] for name in self._claimed}

    def _restore(self, _: object, name: str, value: Any) -> None:
        variables, hidden = self._shell.user_ns, self._shell.user_ns_hidden
        if variables.get(name) is hidden.get(name):
            variables[name] = value
        hidden[name] = value
        self._claimed.add(name)


def shell_accessors(shell: ShellState) -> list[StateAccessor]:
    """The accessors for the setting magics run, the choice of results, and the notebook's magics."""

    def repeat_settings(_: object, __: str, settings: Any) -> None:
        for name, line in settings[len(shell.settings) :]:
            shell.ipython.run_line_magic(name, line)
        shell.settings = settings

    def own_magics(_: object) -> dict[str, Any]:
        tables = shell.ipython.magics_manager.magics.items()
        magics = {f"{kind} {name}": function for kind, table in tables for name, function in table.items()}
        return {key: f for key, f in magics.items() if getattr(f, "__module__", None) == "__main__"}

    def register(_: object, key: str, function: Any) -> None:
        shell.ipython.register_magic_function(function, *key.split(" ", 1))

    return [
        StateAccessor("IPython settings", "sys", lambda _: {"": shell.settings}, repeat_settings),
        StateAccessor(
            "IPython's choice of results",
            "sys",
            lambda _: {"": shell.ipython.ast_node_interactivity},
            lambda _, __, value: setattr(shell.ipython, "ast_node_interactivity", value),
        ),
        StateAccessor("magic", "sys", own_magics, register),
    ]
