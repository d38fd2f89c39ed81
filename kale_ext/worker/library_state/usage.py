"""Tells which packages code may call, and whether a library looks at the notebook's variables."""

import re
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any

from kale_ext.libraries.known import known
from kale_ext.model.plan import Part
from kale_ext.worker.library_state.reachable import attributes_of, package_of
from kale_ext.worker.serialization.functions import modules_imported_by
from kale_ext.worker.tracing.imports import Imports

_IMPORT = re.compile(r"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import|import[ \t]+([\w., \t]+))")
_MAGIC = re.compile(r"(?:%|run_(?:line|cell)_magic\(['\"])(\w+)")
_NO_LIBRARY = re.compile(r"|__main__|__mp_main__|_cython_\w+|_cyutility|cython_runtime|pybind11_\w+")
"""Matches the notebook, and the names that compiled modules give to the types which they all share."""
_SETTER = re.compile(
    r"(set|register|add|install|enable|disable|use|init|patch)(_\w+|[A-Z]\w*)|register|install"
)
_WAYS_TO_THE_VARIABLES = frozenset({"user_ns", "__main__", "f_globals", "f_locals"})


def is_unknown(package: str, imports: Imports) -> bool:
    """Whether a package is a library without a row in the table."""
    return known(package) is None and not imports.is_own(package) and not _NO_LIBRARY.fullmatch(package)


def packages_named_by(part: Part, magics: dict[str, dict[str, Any]]) -> set[str]:
    """The packages that a part's code imports, and those whose magics it uses."""
    packages = set()
    for span in part.code_spans:
        for single, several in _IMPORT.findall(span.source):
            names = [single] if single else re.findall(r"(?:^|,)\s*(\w+)", several)
            packages.update(names)
        for name in _MAGIC.findall(span.source):
            for magic in (table[name] for table in magics.values() if name in table):
                packages.add(package_of(getattr(magic, "__self__", magic)))
    return packages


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
    members = (attributes_of(value) or {}).values() if isinstance(value, type) else [value]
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


def reader_of_variables(frame: FrameType, imports: Imports) -> str | None:
    """The library that asks for its callers' frames in order to look at their variables, if one does.

    `frame` has called `sys._getframe`. Most callers only want a file's or a module's name, for a warning.
    """
    asker: FrameType | None = frame
    while asker and asker.f_globals.get("__name__") == "inspect":
        asker = asker.f_back
    if asker is None:
        return None
    package = str(asker.f_globals.get("__name__")).partition(".")[0]
    code = asker.f_code
    if package == "__main__":
        # Native code has no frame, so its call seems to be the notebook's.
        return None if {"currentframe", "_getframe", "stack"}.intersection(code.co_names) else "a library"
    wants_name = "__name__" in code.co_consts or "__package__" in code.co_consts
    wants_variables = "f_locals" in code.co_names or ("f_globals" in code.co_names and not wants_name)
    return package if wants_variables and is_unknown(package, imports) else None
