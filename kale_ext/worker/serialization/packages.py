"""Tells which top-level packages the objects of a graph come from."""

import functools
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

# The last two are here as their helpers show up in the pickles of modules and classes.
_NO_PACKAGE = frozenset({"__main__", "builtins", "", "cloudpickle", "kale_ext"})
_NAMED = (FunctionType, BuiltinFunctionType, type(functools.cache(print)))


def top_level(*modules: object) -> frozenset[str]:
    """The packages that these dotted paths start with, but for the notebook itself and the built-ins."""
    return frozenset(name.partition(".")[0] for name in modules if type(name) is str) - _NO_PACKAGE


@functools.cache
def packages_of_class(kind: type) -> frozenset[str]:
    """The packages that define a class and its bases."""
    return top_level(*(base.__module__ for base in kind.__mro__))


def packages_of(value: Any) -> frozenset[str]:
    """The packages that define a module, a class or a function; for any other value, its class."""
    kind: Any = type(value)
    if issubclass(kind, type):
        return packages_of_class(value) | packages_of_class(kind)
    if issubclass(kind, ModuleType):  # Plain attribute access would make a lazy module load itself.
        return top_level(object.__getattribute__(value, "__dict__").get("__name__"))
    return top_level(value.__module__) if kind in _NAMED else packages_of_class(kind)
