"""Finds the packages that a part's inputs come from. A worker learns that from saving the values."""

import gc
import sys
from collections.abc import Iterable
from types import FrameType, FunctionType, ModuleType
from typing import Any

from kale_ext.worker.serialization.functions import globals_read_by, modules_imported_by
from kale_ext.worker.serialization.library_objects import ATOMS, LibraryObjects
from kale_ext.worker.serialization.packages import packages_of, top_level

_MAX_OBJECTS = 200_000
"""Values that lead to more objects than this, numbers and strings not counted, may hold any package's."""


def packages_reached(names: Iterable[str], variables: dict[str, Any], library: LibraryObjects) -> set[str]:
    """The packages of all the objects that these variables lead to, also through the notebook's functions."""
    packages: set[str] = set()
    seen: dict[int, object] = {id(variables): variables}
    pending = [variables[name] for name in names if name in variables]
    while pending:
        value = pending.pop()
        if type(value) in ATOMS or id(value) in seen:
            continue
        seen[id(value)] = value
        if len(seen) > _MAX_OBJECTS:
            return set(top_level(*sys.modules))
        packages |= packages_of(value)
        if type(address := library.addresses.get(id(value))) is tuple:
            packages |= top_level(address[0])
        elif type(value) is FunctionType and value.__globals__ is variables:
            code = value.__code__
            packages |= top_level(*modules_imported_by(code))
            pending += (variables[name] for name in globals_read_by(code) if name in variables)
            pending += (value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value))
        else:
            pending += (each for each in _inside(value) if type(each) not in ATOMS)
    return packages


def _inside(value: Any) -> Iterable[object]:
    """The objects that a value holds. A library's code is not looked into."""
    kind = type(value)
    if issubclass(kind, type):
        return (*vars(value).values(), *value.__bases__) if value.__module__ == "__main__" else ()
    if issubclass(kind, ModuleType | FunctionType | FrameType):
        return ()
    if kind.__name__ == "ndarray" and kind.__module__ == "numpy" and value.dtype == object:
        return () if ATOMS.issuperset(map(type, value.flat)) else value.ravel().tolist()
    return gc.get_referents(value)
