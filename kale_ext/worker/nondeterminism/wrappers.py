"""Wraps the functions through which Python code reads a clock or the system's entropy.

No audit event tells of these, and reading a clock is not even a system call.
"""

import datetime
import functools
import inspect
import os
import random
import sys
import tempfile
import time
import timeit
import uuid
from collections.abc import Callable
from contextlib import suppress
from types import MethodType
from typing import Any, Literal

from kale_ext.libraries.nondeterminism import CLOCK_METHODS, SEEDED_BY_KEYWORD
from kale_ext.worker.builtin_types import set_attribute
from kale_ext.worker.tracing.call_table import UNWATCHED_RANDOM

Kind = Literal["clock", "date", "entropy", "generator", "process", "machine"]
"""What a call reads. "generator" is entropy that a seed could replace, "process" is the process's id, and
"machine" is the free memory, the load and the like."""
Listener = Callable[[Kind], None]
_Condition = Callable[[tuple[Any, ...], dict[str, Any]], bool]

_CLOCKS = "time perf_counter monotonic process_time thread_time clock_gettime"
_MAX_GETRANDOM_BYTES = 256
"""`getrandom` never gives fewer bytes than it is asked for, up to this many."""


class _Wrapper:
    """Stands in for a built-in function. Unlike a Python function, it does not turn into a method."""

    def __init__(self, original: Any, kind: Kind, listener: Listener, condition: _Condition | None) -> None:
        functools.update_wrapper(self, original)
        self._call, self._kind, self._listener, self._condition = original, kind, listener, condition

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if self._condition is None or self._condition(arguments, options):
            self._listener(self._kind)
        return self._call(*arguments, **options)

    def __repr__(self) -> str:
        return repr(vars(self)["__wrapped__"])

    def __reduce__(self) -> Any:
        return vars(self)["__name__"]


class _ClassMethod(_Wrapper):
    """Stands in for a class method of `date` or `datetime`."""

    def __get__(self, instance: object, owner: type | None = None) -> MethodType:
        return MethodType(self, owner or type(instance))

    def __reduce__(self) -> Any:
        owner = datetime.date if self._kind == "date" else datetime.datetime
        return inspect.getattr_static, (owner, vars(self)["__name__"])


class _Method(_Wrapper):
    """Stands in for a method of a Python class."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        return vars(self)["__qualname__"]


class Wrappers:
    """Installs the wrappers, each of which calls `listener` from its own frame."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._clocks: list[tuple[Any, str, object]] = []
        self._methods = set(SEEDED_BY_KEYWORD)
        self._clock_methods = set(CLOCK_METHODS)
        self.sees_clocks = True

    def install(self) -> None:
        for name in (clock + unit for clock in _CLOCKS.split() for unit in ("", "_ns")):
            self._wrap(time, name, "clock")
        for name in ("localtime", "gmtime", "ctime", "asctime"):
            self._wrap(time, name, "clock", _lacks_argument(0))
        self._wrap(time, "strftime", "clock", _lacks_argument(1))
        self._wrap(os, "times", "clock")
        self._wrap(timeit.Timer, "timeit", "clock", wrapper=_Method)
        if event_loops := sys.modules.get("asyncio.base_events"):
            self._wrap(event_loops.BaseEventLoop, "time", "clock", wrapper=_Method)
        vars(timeit)["default_timer"] = time.perf_counter
        set_attribute(
            datetime.datetime, "today", inspect.getattr_static(datetime.datetime, "today")
        )  # It is inherited.
        for name in ("now", "utcnow", "today"):
            self._wrap(datetime.datetime, name, "clock", wrapper=_ClassMethod)
        self._wrap(datetime.date, "today", "date", wrapper=_ClassMethod)

        self._wrap(os, "getpid", "process")
        for name in ("statvfs", "fstatvfs", "getloadavg"):
            self._wrap(os, name, "machine")
        self._wrap(tempfile, "mktemp", "entropy")
        self._wrap(uuid, "uuid1", "entropy")
        self._wrap(random.Random, "seed", "generator", _lacks_argument(1, "a"), _Method)
        urandom = self._wrap(os, "urandom", "entropy")
        if getrandom := self._wrap(os, "getrandom", "entropy"):
            urandom._call = _without_monitor(urandom._call, getrandom._call)
        vars(random)["_urandom"] = os.urandom

    def _wrap(
        self,
        owner: Any,
        name: str,
        kind: Kind,
        condition: _Condition | None = None,
        wrapper: type[_Wrapper] = _Wrapper,
    ) -> Any:
        if (original := vars(owner).get(name)) is None:
            return None
        wrapped = wrapper(original, kind, self._listener, condition)
        if not isinstance(owner, type):
            wrapped.__module__ = owner.__name__
        if kind in ("clock", "date"):
            self._clocks.append((owner, name, original))
        set_attribute(owner, name, wrapped)
        return wrapped

    def watch_new_modules(self) -> None:
        """Wrap the methods of newly imported libraries."""
        for path in list(self._methods):
            module, owner, name = path.rsplit(".", 2)
            found = getattr(sys.modules.get(module), owner, None)
            if inspect.isfunction(getattr(found, name, None)):
                self._methods.remove(path)
                code = inspect.unwrap(getattr(found, name)).__code__
                positional = (*code.co_varnames[: code.co_argcount], "seed")
                self._wrap(
                    found, name, "generator", _lacks_argument(positional.index("seed"), "seed"), _Method
                )
        for path in list(self._clock_methods):
            package, owner, name = path.split(".")
            if found := getattr(sys.modules.get(package), "__dict__", {}).get(owner):
                self._clock_methods.remove(path)
                method = inspect.getattr_static(found, name)
                wrapped: Any = _Method(getattr(method, "__func__", method), "clock", self._listener, None)
                set_attribute(found, name, classmethod(wrapped))
        # time-machine writes into the built-in functions, and would damage anything else in their place.
        if self.sees_clocks and "_time_machine" in sys.modules:
            self.sees_clocks = False
            for owner, name, original in self._clocks:
                set_attribute(owner, name, original)


def _lacks_argument(position: int, keyword: str = "") -> _Condition:
    def lacks(arguments: tuple[Any, ...], options: dict[str, Any]) -> bool:
        return (arguments[position] if position < len(arguments) else options.get(keyword)) is None

    return lacks


def _without_monitor(urandom: Callable[[int], bytes], getrandom: Callable[[int, int], bytes]) -> Any:
    """An `os.urandom` whose small requests do not wait for the monitor."""

    def read(size: int, /) -> bytes:
        if type(size) is int and 0 < size <= _MAX_GETRANDOM_BYTES:
            with suppress(OSError):
                if len(data := getrandom(size, UNWATCHED_RANDOM)) == size:
                    return data
        return urandom(size)

    return read
