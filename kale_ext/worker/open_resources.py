"""Finds what a part leaves in its process beside values: open files, threads, children and clean-ups."""

import atexit
import gc
import io
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from types import ModuleType
from typing import Any

from kale_ext.store.attempt import WRITE_ERROR_EXIT_CODES
from kale_ext.worker.serialization.pickler import ancestry

_TEMPORARY = (tempfile.TemporaryDirectory, tempfile._TemporaryFileWrapper)


def flush_and_check_resources(variables: Iterable[object]) -> bool:
    """Flush open files, and return whether the process has something that later steps may need."""
    needed = any(map(_is_running, variables))
    # What existed before the first part is frozen, so this goes through the notebook's objects only.
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if issubclass(kind, io.IOBase) or _cleans_up(kind)}
    if not kinds:
        return needed
    resources = [value for value in objects if type(value) in kinds]
    for value in resources:
        if _cleans_up(type(value)):
            needed = needed or not isinstance(value, subprocess.Popen) or value.poll() is None
        else:
            _flush(value)
    return needed


def _flush(file: Any) -> None:
    try:
        file.flush()
    except Exception as error:
        # The next step would read a file that is cut short.
        if isinstance(error, OSError) and error.errno in WRITE_ERROR_EXIT_CODES.values():
            raise OSError(error.errno, error.strerror, getattr(file, "name", None)) from None


def _cleans_up(kind: type) -> bool:
    """Whether objects of this type remove or end something when they are freed, or their process ends."""
    is_notebooks = any(base.__module__ == "__main__" and "__del__" in vars(base) for base in kind.__mro__)
    return is_notebooks or issubclass(kind, (*_TEMPORARY, subprocess.Popen))


def _is_running(value: object) -> bool:
    """Whether a value is a live thread or process, or a means to register work for the process's exit."""
    kind: Any = type(value)
    if not ancestry(kind).isdisjoint({"threading.Thread", "multiprocessing.BaseProcess"}):
        with suppress(ValueError, AssertionError):
            return bool(value.is_alive())  # type: ignore[attr-defined]
    return value is atexit.register or (type(value) is ModuleType and value.__name__ in ("atexit", "weakref"))
