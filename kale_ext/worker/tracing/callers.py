"""Tells whose code made a call: the user's, or a library's for its own purposes."""

import os
import sys
from collections.abc import Container
from types import FrameType, FunctionType, ModuleType
from typing import NamedTuple

from kale_ext.worker.tracing.imports import Imports

_WORKER_MAIN = os.path.join("kale_ext", "worker", "main.py")
_STATEMENT_CACHE = "kale_ext.worker.statement_cache.cache"
_INTERMEDIARIES = frozenset(
    {
        "os",
        "genericpath",
        "posixpath",
        "ntpath",
        "pathlib",
        "glob",
        "tempfile",
        "subprocess",
        "collections",
        "kale_ext",
    }
)
_EXISTENCE_CHECKS = frozenset(
    {
        "exists",
        "lexists",
        "isfile",
        "isdir",
        "is_file",
        "is_dir",
        "resolve",
        "makedirs",
        "access",
        "islink",
        "is_symlink",
        "realpath",
        "glob",
        "iglob",
        "_glob0",
        "_lexists",
        "rglob",
    }
)


class Caller(NamedTuple):
    """The code that made a call."""

    package: str
    is_user: bool
    checks_existence: bool
    """Whether the call came through a function that only asks if a path exists."""


def caller(imports: Imports, through: Container[str] = _INTERMEDIARIES) -> Caller:
    """The nearest code on the stack that is outside the packages in `through`."""
    frame: FrameType | None = sys._getframe(1)
    checks_existence = False
    while frame:
        module = str(frame.f_globals.get("__name__", "__main__"))
        if module.startswith(_STATEMENT_CACHE):  # The user's cell is below it on the stack.
            break
        package = module.partition(".")[0]
        if package not in through:
            is_ours = frame.f_code.co_filename.endswith(_WORKER_MAIN)
            is_user = (package == "__main__" and not is_ours) or imports.is_own(package)
            return Caller(package, is_user, checks_existence)
        checks_existence = checks_existence or frame.f_code.co_name in _EXISTENCE_CHECKS
        frame = frame.f_back
    return Caller("", False, checks_existence)


def accepts_existing_folder() -> bool:
    """Whether the current call comes straight from `os.makedirs` or `Path.mkdir`, with `exist_ok`."""
    frame: FrameType | None = sys._getframe(1)
    while frame and (package := str(frame.f_globals.get("__name__")).partition(".")[0]) in _INTERMEDIARIES:
        if package in ("os", "pathlib") and frame.f_code.co_name in ("makedirs", "mkdir"):
            return bool(frame.f_locals.get("exist_ok"))
        frame = frame.f_back
    return False


def module_of(value: object) -> str:
    """The name of a module, or of the module that defines a function, a class or another value's type."""
    kind = type(value)
    if kind is ModuleType:
        return str(vars(value).get("__name__"))
    return str((value if kind in (FunctionType, type(len), type) else kind).__module__)
