"""Keeps out of the cache a loop that may free an object which cleans up, such as a file that is open.

The cache holds on to the old value of each variable until the unit has ended, to see what was bound anew. In
a kernel, `out = open(...)` closes the file that `out` had, and the loop may go on to read that.
"""

import gc
import io
import sys
import weakref
from collections.abc import Iterable, Mapping
from types import FunctionType, ModuleType
from typing import Any

from kale_ext.worker.serialization.library_objects import ATOMS
from kale_ext.worker.serialization.pickling_hooks import is_vouched, package_of
from kale_ext.worker.statement_cache.refusal import RefusedError

_MAX_SEARCHED_OBJECTS = 20_000


def refuse_clean_ups(names: Iterable[str], variables: Mapping[str, object]) -> None:
    """Raise RefusedError if freeing the value of one of these variables may run a clean-up."""
    for name in names:
        found, seen = [variables.get(name)], set()
        for value in found:
            kind: Any = type(value)
            is_closed = issubclass(kind, io.IOBase) and getattr(value, "closed", False)
            if id(value) in seen or is_closed or issubclass(kind, type | ModuleType | FunctionType):
                continue
            seen.add(id(value))
            if _cleans_up(value, kind) or len(found) > _MAX_SEARCHED_OBJECTS:
                raise RefusedError("clean-up", f"it binds '{name}', whose old value may clean up when freed")
            found += (each for each in gc.get_referents(value) if type(each) not in ATOMS)


def _cleans_up(value: object, kind: type) -> bool:
    """The `__del__` of a type that a library's row vouches for only frees memory."""
    only_frees = is_vouched(kind) and package_of(kind) not in sys.stdlib_module_names
    references = (each for each in weakref.getweakrefs(value) if type(each) is weakref.ref)
    has_finalizer = any(type(each.__callback__) is weakref.finalize for each in references)
    return has_finalizer or (hasattr(kind, "__del__") and not only_frees)
