"""Finds where a part may set something up in a known library, so that the worker watches that library.

The worker always watches unknown libraries. A guess too many here costs it milliseconds.
"""

import re
from functools import lru_cache

from kale_ext.analysis.dataflow.usage import PartUsage
from kale_ext.analysis.ir.ops import CallUse
from kale_ext.libraries.calls import PLOTTING, is_described, is_described_method
from kale_ext.libraries.known import Library, known

_SETS = r"(un|re)?(set|register|install)|enable|disable|configure"
_SETTER = re.compile(rf"({_SETS})(_\w+|[A-Z]\w*)?|signal|nice")
"""Matches a name that means a setting, whatever is done with the result: `old = signal.signal(...)`."""
_POSSIBLE_SETTER = re.compile(rf"({_SETS}|use|init|add|start|stop|freeze)\w*|signal|nice|config")
"""Matches `setrlimit` and `add_type`, but also `setdiff1d` and `add_constant`."""
_CHANGES_A_CONTAINER = re.compile("add|append|extend|insert|update|pop|remove|discard|clear")


def note_function_call(part: PartUsage, path: str, use: CallUse) -> None:
    """Record what a call of the library function at a dotted path may set up."""
    sets_up, natively = _judge(path, use)
    if sets_up:
        part.sets_up.add(path.partition(".")[0])
    if natively:
        part.sets_natively.add(path)


def note_method_call(part: PartUsage, name: str, package: str) -> None:
    """Record what a method may set up, of an object that `package` has made and may have kept."""
    library = known(package)
    if library and name in library.setters.split():
        part.sets_up.add(package)
        if library.native_settings:
            part.sets_natively.add(f"{package}.{name}")
    elif _method_may_set_up(name, package):
        part.sets_up.add(package)


def note_assignment(part: PartUsage, path: str) -> None:
    """Record an assignment into the library object at a dotted path."""
    package = path.partition(".")[0]
    if known(package):
        part.sets_up.add(package)


@lru_cache(maxsize=4096)
def _method_may_set_up(name: str, package: str) -> bool:
    library = known(package)
    if library is None or package in (*PLOTTING, "builtins") or is_described_method(name):
        return False
    return _is_named_like_a_setter(name, library)


def _is_named_like_a_setter(name: str, library: Library) -> bool:
    if name in library.not_setters.split() or (library.names_its_setters and name.startswith("add")):
        return False
    return _POSSIBLE_SETTER.fullmatch(name) is not None


@lru_cache(maxsize=4096)
def _judge(path: str, use: CallUse) -> tuple[bool, bool]:
    """Whether a call may set something up, and whether it seems to do so in native code."""
    package, name = path.partition(".")[0], path.rpartition(".")[2]
    library = known(package)
    if library is None or package == "builtins" or is_described(path):
        return False, False
    if name in library.setters.split():
        return True, library.native_settings and use != "context"
    if not _is_named_like_a_setter(name, library):
        if library.names_its_setters:  # It may still be a method of a registry, as `templates.update` is.
            return use == "statement" and bool(_CHANGES_A_CONTAINER.fullmatch(name)), False
        draws = path.rpartition(".")[0] in ("matplotlib.pyplot", "seaborn")
        return use == "statement" and not draws, False
    # `np.add(a, b, out=a)` is arithmetic, and what a `with` sets is undone at its end.
    seems_to_set = name != "add" if use == "statement" else use == "value" and bool(_SETTER.fullmatch(name))
    return True, seems_to_set and library.native_settings
