"""Tells which of the user's own modules a part can reach, so that an edit to another leaves it cached."""

import sys
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType, ModuleType
from typing import Any

from kale_ext.model.manifest import OWN_MODULE, PROCESS_STATE, Manifest, is_library_state
from kale_ext.util.module_source import WAYS_TO_ANY_NAME, ModuleSource

# These find modules by names that are made at run time, and raise no event that would tell.
_DYNAMIC_PACKAGES = frozenset({"sys", "gc", "inspect", "pydoc", "pkgutil", "runpy", "unittest"})


class OwnModuleUse:
    """The modules that one part may reach from its inputs, or asks for while it runs.

    A module, a function or a class leads to its own module. Any other value is known only by the packages
    that its objects come from, and leads to all their modules.
    """

    def __init__(self) -> None:
        self._reaches_all = True
        self._manifest = Manifest("", 0)
        self.is_in_code = False
        """Whether the part's code runs. Handing values on imports modules too, and uses none."""
        self._modules: set[str] = set()
        self._asked_for: set[str] = set()
        self._packages: set[str] = set()
        self._packages_of_state: dict[str, set[str]] = {}
        """By module, the packages that the values of its variables come from."""

    def forget(self) -> None:
        """Take every module as reached, until `begin`."""
        self._reaches_all = True

    def begin(self, manifest: Manifest, named: set[str], packages_in: Callable[[str], set[str]]) -> None:
        """Note what a part is given. `named` has the packages that its code imports.

        `packages_in` gives the packages that the value of an input comes from.
        """
        self._manifest = manifest
        self._modules, self._packages, self._packages_of_state = set(), set(named), {}
        self._asked_for = set()
        variables = vars(sys.modules["__main__"])
        for name in manifest.read_names:
            if name.startswith(OWN_MODULE):
                module, _, key = name.removeprefix(OWN_MODULE).partition(":")
                if not _module_defining(_variables_of(module).get(key)):
                    self._packages_of_state.setdefault(module, set()).update(packages_in(name))
            elif module := _module_defining(variables.get(name)):
                self._modules.add(module)
            elif name.isidentifier() or name.startswith(PROCESS_STATE):
                self._packages |= packages_in(name)
        called = {*named, *(module.partition(".")[0] for module in self._modules)}
        self._reaches_all = (
            manifest.uses_unknown_libraries
            or any(map(is_library_state, manifest.read_names))
            or not WAYS_TO_ANY_NAME.isdisjoint(manifest.read_names)
            or not _DYNAMIC_PACKAGES.isdisjoint(called)
        )

    def ask_for(self, module: str) -> None:
        """Note a module that is imported by its name, as by `importlib` or by loading a pickle."""
        if self.is_in_code:
            self._asked_for.add(module)

    def of_statement(self, packages: set[str] | None) -> "OwnModuleUse":
        """The use by one of the part's statements, which can reach these packages; None stands for any."""
        narrowed = OwnModuleUse()
        narrowed._reaches_all = packages is None or not _DYNAMIC_PACKAGES.isdisjoint(packages)
        narrowed._packages, narrowed._asked_for = packages or set(), self._asked_for
        return narrowed

    def repeat(self, unused: list[str], imported: list[str]) -> None:
        """Note a reused statement, which may have reached any imported module but the `unused`."""
        self._asked_for.update(set(imported).difference(unused))

    def unused(self, sources: Mapping[str, ModuleSource | None]) -> set[str]:
        """Those of the user's imported modules, by name, that the part has had no way to reach."""
        if self._reaches_all or self._manifest.read_every_variable or not all(sources.values()):
            return set()
        known = {name: source for name, source in sources.items() if source}
        pending = [*self._modules, *self._asked_for, *_modules_of(self._packages, known)]
        for name, source in known.items():
            if not source.only_defines:  # Its import may have called the modules that it imports.
                pending += _imported_by(name, source)
        packages = {name.partition(".")[0] for name in known}
        reached: set[str] = set()
        while pending:
            name = pending.pop()
            if name not in reached and name.partition(".")[0] in packages:
                reached.add(name)
                pending += filter(None, map(_module_defining, list(_variables_of(name).values())))
                pending += _modules_of(self._packages_of_state.get(name, ()), known)
                if name in known:
                    if known[name].is_dynamic:
                        return set()
                    pending += _imported_by(name, known[name])
        return known.keys() - reached


def _variables_of(module: str) -> dict[str, Any]:
    found = sys.modules.get(module)
    return object.__getattribute__(found, "__dict__") if isinstance(found, ModuleType) else {}


def _module_defining(value: Any) -> str:
    """The name of a module, or of the module in which a function or a class is found. Else empty."""
    kind: Any = type(value)
    if kind is ModuleType:
        return str(vars(value).get("__name__", ""))
    if kind is FunctionType or issubclass(kind, type):
        module = value.__module__
        if module != "__main__" and _variables_of(module).get(value.__name__) is value:
            return str(module)
    return ""


def _modules_of(packages: Iterable[str], modules: Iterable[str]) -> list[str]:
    wanted = set(packages)
    return [name for name in modules if name.partition(".")[0] in wanted]


def _imported_by(name: str, source: ModuleSource) -> list[str]:
    """The modules that a module's import statements bind, or take a name from."""
    package = str(_variables_of(name).get("__package__") or "").split(".")
    found = []
    for level, path in source.imports:
        full = ".".join([*package[: len(package) + 1 - level], path]) if level else path
        found.append(full if full in sys.modules else full.rpartition(".")[0])
    return found
