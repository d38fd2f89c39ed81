"""Sees what libraries hook into the shell and into Python itself, where no module of theirs shows it."""

import abc
import sys
from collections.abc import Iterable
from types import BuiltinFunctionType
from typing import Any

from kale_ext.worker.library_state.comparing import Change
from kale_ext.worker.library_state.reachable import package_of

_REDIRECTED_MODULES = ("builtins", "time", "posix", "nt")


class Hooks:
    """Notes the hooks that there are, to tell which have been added."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._hooks: dict[tuple[str, object], object] = {}
        self._functions = tuple(
            value
            for name in _REDIRECTED_MODULES
            for value in getattr(sys.modules.get(name), "__dict__", {}).values()
            if type(value) is BuiltinFunctionType
        )

    def added(self, with_abstract_classes: bool) -> list[Change]:
        """The hooks added since the last call. `with_abstract_classes` counts a call of `ABC.register`."""
        before, self._hooks = self._hooks, self._in_shell()
        # Native code can point `time.time` at other code. That changes the function's hash, and nothing else.
        self._hooks["built-in functions", hash(self._functions)] = None
        if with_abstract_classes:
            self._hooks["abstract base classes", abc.get_cache_token()] = None
        return [Change(None, key[0], None, hook) for key, hook in self._hooks.items() if key not in before]

    def _in_shell(self) -> dict[tuple[str, object], object]:
        """What libraries have registered with the shell: formatters, event callbacks and transformers."""
        shell = self._shell
        tables: dict[str, Iterable[Any]] = {
            "transformer": (*shell.ast_transformers, *shell.input_transformers_cleanup),
            "late transformer": shell.input_transformers_post,
            **shell.events.callbacks,
        }
        for mime, formatter in shell.display_formatter.formatters.items():
            printers = (formatter.type_printers, formatter.deferred_printers, formatter.singleton_printers)
            tables[mime] = [printer for table in printers for printer in table.values()]
        hooks: dict[tuple[str, object], object] = {
            (name, id(hook)): hook for name, table in tables.items() for hook in table
        }
        # A plot turns on matplotlib's inline backend, in whichever process it is made.
        own = {key for key, hook in hooks.items() if package_of(hook) in ("IPython", "matplotlib_inline")}
        return {key: hook for key, hook in hooks.items() if key not in own}
