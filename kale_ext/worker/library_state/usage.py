"""Tells which packages code may call, and whether a library looks at the notebook's variables."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping
from types import FrameType, ModuleType
from typing import Any

from kale_ext.libraries.known import known
from kale_ext.model.plan import Part
from kale_ext.worker.library_state.own_code import OwnCode
from kale_ext.worker.library_state.reachable import package_of
from kale_ext.worker.serialization.library_objects import ATOMS, LibraryObjects, is_importable
from kale_ext.worker.serialization.packages import packages_of, top_level
from kale_ext.worker.tracing.imports import Imports

_IMPORT = re.compile(r"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import|import[ \t]+([\w., \t]+))")
_MAGIC = re.compile(r"(?:%|run_(?:line|cell)_magic\(['\"])(\w+)")
_NO_LIBRARY = re.compile(r"|__main__|__mp_main__|_cython_\w+|_cyutility|cython_runtime|pybind11_\w+")
"""Matches the notebook, and the names that compiled modules give to the types which they all share."""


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


def names_read_by(statement: ast.stmt) -> set[str]:
    """The names that a statement may read."""
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}


class Usage:
    """The packages that one part may call."""

    def __init__(
        self,
        packages: set[str],
        sets_up: Iterable[str],
        patchers: set[str],
        imports: Imports,
        library: LibraryObjects,
    ) -> None:
        self.packages = packages
        self.setting_up = set(sets_up)
        """The known packages in which the part may set something up."""
        self.patchers = patchers
        """The unknown packages that have changed a known one in this process, and so may run in any part."""
        self.reads_variables = False
        """Whether the user's own modules, which the part uses, may look at the notebook's variables."""
        self._imports = imports
        self._library = library
        self._own_modules = imports.own_modules()
        self._add_own_code()

    def unknown(self, packages: Iterable[str]) -> set[str]:
        """Those of these packages that are unknown libraries."""
        return {package for package in packages if is_unknown(package, self._imports)}

    def called_by(self, statement: ast.stmt, variables: Mapping[str, Any]) -> set[str]:
        """The packages that one of the part's statements may call."""
        called = set(self.patchers)
        for name in names_read_by(statement):
            value = variables.get(name)
            if type(value) in ATOMS and name != "get_ipython":
                continue
            packages = packages_of(value)
            if type(address := self._library.addresses.get(id(value))) is tuple:
                packages |= top_level(address[0])
            is_named = (
                type(value) is ModuleType or is_importable(value) or id(value) in self._library.addresses
            )
            if name == "get_ipython" or not is_named or any(map(self._imports.is_own, packages)):
                return called | self.packages | packages
            called |= packages
        return called

    def add_new_own_code(self) -> str | None:
        """Add what the own modules imported since the last call may call. Returns the last one's package."""
        before, self._own_modules = self._own_modules, self._imports.own_modules()
        if len(self._own_modules) <= len(before):
            return None
        self._add_own_code()
        return self._own_modules[-1].partition(".")[0]

    def _add_own_code(self) -> None:
        if any(map(self._imports.is_own, self.packages)):
            own = OwnCode(self._own_modules)
            self.packages |= own.packages
            self.reads_variables = own.reads_variables
            self.setting_up.update(package for package in own.setting_up if known(package))


def reader_of_variables(frame: FrameType, counts: Callable[[str], bool]) -> str | None:
    """The library that asks for its callers' frames in order to look at their variables, if it `counts`.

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
    return package if wants_variables and counts(package) else None
