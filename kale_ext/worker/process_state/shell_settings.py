"""The state of the IPython shell itself."""

from typing import TYPE_CHECKING, Any

from kale_ext.worker.process_state.settings import StateAccessor

if TYPE_CHECKING:
    from kale_ext.worker.shell import Shell


def shell_accessors(shell: "Shell") -> list[StateAccessor]:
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
