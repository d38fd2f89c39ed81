"""Finds the threads and clean-ups that a part leaves in its process, for which the process must live on."""

import atexit
import gc
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any

from kale_ext.libraries.known import known
from kale_ext.model.task import Task
from kale_ext.worker.serialization.pickler import ancestry
from kale_ext.worker.tracing.imports import Imports


class OpenResources:
    """Tells what one part has left from what earlier parts in the process did."""

    def __init__(self, imports: Imports) -> None:
        self._imports = imports
        self._threads: set[threading.Thread] = set()
        self._seen: set[int] = set()
        """The ids of the processes, and of the objects with a `__del__`, that earlier parts have left."""
        self._may_have_finalizers = False

    def begin(self) -> None:
        self._threads = set(threading.enumerate())

    def _new_threads(self) -> list[threading.Thread]:
        return [
            thread
            for thread in threading.enumerate()
            if thread not in self._threads and not isinstance(thread, threading._DummyThread)
        ]

    def has_new_threads(self) -> bool:
        """Whether the part has left a thread that is not a known library's own."""
        return any(
            package in sys.stdlib_module_names or not known(package)
            for package in map(_package_run_by, self._new_threads())
        )

    def is_any_left(self, task: Task, values: Sequence[object]) -> bool:
        """Whether the part has left something running or to be run. `values` are those that it used."""
        used = set(map(id, values))
        has_thread = any(
            id(thread) in used
            or (package := _package_run_by(thread)) == "__main__"
            or self._imports.is_own(package)
            for thread in self._new_threads()
        )
        found = {id(value) for value in values if _is_live_process(value)} | self._with_finalizers(
            task, values
        )
        is_new = not found <= self._seen
        self._seen |= found
        return has_thread or is_new or any(map(_registers_clean_up, values))

    def _with_finalizers(self, task: Task, values: Sequence[object]) -> set[int]:
        """The ids of the objects for which the notebook has defined a `__del__`."""
        spans = (*task.part.code_spans, *(replayable.span for replayable in task.replayables))
        # Going through all objects is slow, and few notebooks have such a class.
        self._may_have_finalizers = (
            self._may_have_finalizers
            or any("__del__" in span.source for span in spans)
            or any(
                _has_finalizer(value if issubclass(type(value), type) else type(value)) for value in values
            )
        )
        if not self._may_have_finalizers:
            return set()
        objects = gc.get_objects()
        kinds = set(filter(_has_finalizer, set(map(type, objects))))
        return {id(value) for value in objects if type(value) in kinds}


def may_clean_up(value: object) -> bool:
    """Whether freeing a value may close or remove something. One that refers to no object cannot."""
    return gc.is_tracked(value) and not issubclass(type(value), (type, ModuleType))


def _package_run_by(thread: threading.Thread) -> str:
    code = getattr(thread, "_target", None) or getattr(thread, "function", None) or type(thread)
    return str(getattr(code, "__module__", None)).partition(".")[0]


def _has_finalizer(kind: Any) -> bool:
    return any(base.__module__ == "__main__" and "__del__" in vars(base) for base in kind.__mro__)


def _is_live_process(value: Any) -> bool:
    kind: Any = type(value)
    if "multiprocessing.BaseProcess" in ancestry(kind):
        with suppress(ValueError, AssertionError):
            return bool(value.is_alive())
    return False


def _registers_clean_up(value: object) -> bool:
    """Whether a value is a means to register work for the process's exit."""
    return value is atexit.register or (type(value) is ModuleType and value.__name__ in ("atexit", "weakref"))
