"""Gives the worker's own code the standard functions as they were before the notebook ran.

A notebook may replace `json.dumps` or `os.stat`, as `mock.patch` does. Its own calls and its libraries' must
get the replacement, and the worker's must not. So in each of our modules, a name such as `os` is bound to a
stand-in that has the original functions.
"""

import builtins
import os
import pathlib
import sys
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

_MODULES = frozenset(
    {"os", "posixpath", "ntpath", "genericpath", "stat", "io", "glob", "shutil", "tokenize"}
    | {"time", "json", "pickle", "marshal", "zlib", "base64", "hashlib", "hmac", "copy", "re", "gc"}
)
_OPEN = builtins.open
_protected: set[str] = set()


def protect_own_modules() -> None:
    """Do that for our modules that have been imported since the last call. The first call must come early."""
    if not _protected:
        for name in _MODULES & sys.modules.keys():
            _stand_in(sys.modules[name])
    for name in [name for name in list(sys.modules) if name.startswith("kale_ext.")]:
        if name not in _protected and name != __name__:
            _protected.add(name)
            variables = vars(sys.modules[name])
            _rebind(variables)
            if variables.get("Path") is pathlib.Path:
                variables["Path"] = _path_class()


def _rebind(variables: dict[str, Any]) -> None:
    """Put the stand-ins in place of the modules among some globals."""
    variables.setdefault("open", _OPEN)
    for name, value in list(variables.items()):
        if type(value) is ModuleType and value.__name__ in _MODULES:
            variables[name] = _stand_in(value)


class _StandIn:
    """Has a module's functions as class attributes. All else, and every assignment, goes to the module."""

    __slots__ = ()
    _module: ModuleType

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._module, name, value)
        setattr(type(self), name, staticmethod(value))  # type: ignore[arg-type]

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        return vars(self._module)


_stand_ins: dict[str, _StandIn] = {}
_globals: dict[str, dict[str, Any]] = {}


def _stand_in(module: ModuleType) -> _StandIn:
    if module.__name__ not in _stand_ins:
        kind = type(module.__name__, (_StandIn,), {"__slots__": (), "_module": module})
        _stand_ins[module.__name__] = kind()
        for name, value in list(_globals_like(vars(module)).items()):
            if not name.startswith("_") and (callable(value) or isinstance(value, _StandIn)):
                setattr(kind, name, staticmethod(value))
    return _stand_ins[module.__name__]


def _globals_like(original: dict[str, Any]) -> dict[str, Any]:
    """A copy of a module's globals, whose functions call each other and the stand-ins."""
    if original["__name__"] not in _globals:
        copy = _globals[original["__name__"]] = dict(original)
        for name, value in original.items():
            if type(value) is FunctionType and value.__globals__["__name__"] in _MODULES:
                copy[name] = _copy_of(value)
        _rebind(copy)
        if original["__name__"] == "json":
            for name, default in (("JSONEncoder", "_default_encoder"), ("JSONDecoder", "_default_decoder")):
                copy[name] = type(name, (original[name],), _members_of(original[name]))
                copy[default] = copy[name]()
    return _globals[original["__name__"]]


def _copy_of(function: FunctionType) -> FunctionType:
    scope = _globals_like(function.__globals__)
    copy = FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    vars(copy).update(vars(function))
    return copy


@cache
def _path_class() -> type:
    """A subclass of `Path` that has its original methods. To `isinstance`, every path is of this class."""
    base = type(pathlib.Path())

    class AnyPath(type(base)):  # type: ignore[misc]
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, base)

    reduce = {"__reduce__": lambda path: (base, (os.fspath(path),)), "__slots__": ()}
    return AnyPath(base.__name__, (base,), _members_of(base) | reduce)


def _members_of(kind: type) -> dict[str, Any]:
    """A class's public methods and texts, for a subclass that is to keep them."""
    members: dict[str, Any] = {}
    for each in reversed(kind.__mro__):
        members |= vars(each)
    return {
        name: _copy_of(member) if type(member) is FunctionType else member
        for name, member in members.items()
        if type(member) in (FunctionType, str) and not name.startswith("_")
    }
