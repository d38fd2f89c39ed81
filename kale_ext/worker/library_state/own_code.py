"""Tells which packages the user's own modules may call."""

import re
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType

from kale_ext.worker.library_state.reachable import attributes_of, package_of
from kale_ext.worker.serialization.functions import modules_imported_by

_SETTER = re.compile(
    r"(set|register|add|install|enable|disable|use|init|patch)(_\w+|[A-Z]\w*)|register|install"
)
_WAYS_TO_THE_VARIABLES = frozenset({"user_ns", "__main__", "f_globals", "f_locals"})


class OwnCode:
    """What the user's own modules may call, as far as their attributes and their code show."""

    def __init__(self, modules: Iterable[str]) -> None:
        self.packages: set[str] = set()
        self.setting_up: set[str] = set()
        """The packages that a function names, if it also names something like a setter."""
        names: set[str] = set()
        for module in modules:
            attributes = dict(attributes_of(sys.modules.get(module)) or {})
            for value in attributes.values():
                self.packages.add(package_of(value))
                for function in _functions_in(value, module):
                    self.packages.update(
                        name.partition(".")[0] for name in modules_imported_by(function.__code__)
                    )
                    named = set(_names_in(function.__code__))
                    if any(map(_SETTER.fullmatch, named)):
                        self.setting_up.update(
                            package_of(attributes[name]) for name in named & attributes.keys()
                        )
                    names |= named
        self.setting_up.discard("builtins")
        self.reads_variables = not names.isdisjoint(_WAYS_TO_THE_VARIABLES)
        """Whether the code may look at the notebook's variables."""


def _functions_in(value: object, module: str) -> Iterator[FunctionType]:
    """The value if it is a function of that module's, or the methods if it is a class."""
    members = (attributes_of(value) or {}).values() if issubclass(type(value), type) else [value]
    for member in list(members):
        function = (attributes_of(member) or {}).get("__wrapped__", member)
        if type(function) is FunctionType and function.__globals__.get("__name__") == module:
            yield function


def _names_in(code: CodeType) -> Iterator[str]:
    """The attributes, globals and modules that code names."""
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _names_in(constant)
        elif constant == "__main__":
            yield constant
