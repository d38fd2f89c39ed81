"""Reducers for standard-library objects that pickle refuses, or that would come back as something else."""

import decimal
import gc
import io
import os
import subprocess
import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from types import CoroutineType, GeneratorType, MappingProxyType, TracebackType
from typing import Any

from kale_ext.worker.serialization.functions import Reduced


class UnpicklableError(Exception):
    """A value cannot be saved. The message names the thing, as in "an open file"."""


def name_of(kind: type) -> str:
    """A type as an UnpicklableError names it: "a sqlite3.Connection". A private name is left out."""
    if kind.__module__ in ("builtins", "__main__"):
        return f"a {kind.__qualname__}"
    path = [name.lstrip("_") for name in str(kind.__module__).split(".")]
    if not kind.__name__.startswith("_"):
        for module in (".".join(path[:end]) for end in range(1, len(path) + 1)):
            if getattr(sys.modules.get(module), "__dict__", {}).get(kind.__name__) is kind:
                return f"a {module}.{kind.__name__}"
    is_public = not any(name.startswith("_") for name in (*str(kind.__module__).split("."), kind.__name__))
    return f"a {kind.__module__}.{kind.__qualname__}" if is_public else f"an object from the module {path[0]}"


def _refuse(what: str) -> Callable[[Any], Reduced]:
    """A reducer that always raises UnpicklableError."""

    def reduce(value: object) -> Reduced:
        raise UnpicklableError(what)

    return reduce


def _reduce_view(view: Any) -> Reduced:
    """Reduce a dict's view to the dict and the method that gives the view, as it must follow the dict."""
    (mapping,) = gc.get_referents(view)
    return _make_view, (mapping, type(view).__name__.partition("_")[2])


def _make_view(mapping: dict[object, object], method: str) -> object:
    return getattr(mapping, method)()


def _reduce_proxy(proxy: object) -> Reduced:
    return _make_proxy, tuple(gc.get_referents(proxy))


def _make_proxy(mapping: dict[object, object]) -> object:
    return MappingProxyType(mapping)


def reduce_closed_file(file: Any) -> Reduced:
    """Reduce a closed file. `open_files.py` has the reducers for those that are open for reading."""
    if not file.closed or not hasattr(file, "mode"):
        raise UnpicklableError("an open file")
    return _make_closed_file, (file.name, file.mode, getattr(file, "encoding", None))


def _make_closed_file(name: str, mode: str, encoding: str | None) -> object:
    with open(os.devnull, mode.replace("x", "w"), encoding=encoding) as file:
        buffer: Any = getattr(file, "buffer", file)
        buffer.raw.name = name
    return file


def _reduce_lock(lock: Any) -> Reduced:
    if threading.active_count() > 1 or not repr(lock).startswith("<unlocked"):
        raise UnpicklableError("a lock that may be in use")
    return _make_lock, (type(lock) is type(threading.RLock()),)


def _make_lock(reentrant: bool) -> object:
    return threading.RLock() if reentrant else threading.Lock()


def _reduce_weak_reference(reference: "weakref.ref[object]") -> Reduced:
    if reference() is None or reference.__callback__ is not None:
        raise UnpicklableError("a weak reference")
    return weakref.ref, (reference(),)


def _reduce_program(program: "subprocess.Popen[Any]") -> Reduced:
    if program.returncode is None:  # Only its parent can wait for it.
        raise UnpicklableError("a running program")
    return tuple(program.__reduce_ex__(5))


def _reduce_context(context: decimal.Context) -> Reduced:
    """Reduce a decimal context. The current one is process state, and must load as the current one."""
    return (decimal.getcontext, ()) if context is decimal.getcontext() else tuple(context.__reduce__())


_VIEWS = [getattr(kind(), view)() for kind in (dict, OrderedDict) for view in ("keys", "values", "items")]

REDUCERS: dict[type, Callable[[Any], Reduced]] = {
    **dict.fromkeys(map(type, _VIEWS), _reduce_view),
    **dict.fromkeys((type(iter(view)) for view in _VIEWS), _refuse("an iterator over a dict")),
    **dict.fromkeys((io.BufferedWriter, io.BufferedRandom), reduce_closed_file),
    type(iter(set())): _refuse("an iterator over a set"),
    GeneratorType: _refuse("a generator"),
    CoroutineType: _refuse("a coroutine"),
    TracebackType: _refuse("an exception's traceback"),
    subprocess.Popen: _reduce_program,
    memoryview: _refuse("a memoryview"),
    decimal.Context: _reduce_context,
    MappingProxyType: _reduce_proxy,
    type(threading.Lock()): _reduce_lock,
    type(threading.RLock()): _reduce_lock,
    weakref.ref: _reduce_weak_reference,
}
