"""Gives the worker cloudpickle and xxhash in a kernel whose Python has neither, or has other versions.

They are loaded from kale-ext's own environment under private names, such as `kale_ext.cloudpickle`. The
kernel's `sys.path` stays as it is, so the notebook's `import cloudpickle` finds its own version, or fails.
"""

import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import IO, Any

_NAMES = ("cloudpickle", "xxhash")
_OPTION = "kale_ext_"

GIVEN_FOLDERS: dict[str, str] = {}
"""The `own_folders` of the process that has started this one. Empty where plain imports will do."""


def own_folders() -> dict[str, str]:
    """By package, the folder from which this process has it."""
    return {name: GIVEN_FOLDERS.get(name) or _folder_of(importlib.util.find_spec(name)) for name in _NAMES}


def python_flags() -> list[str]:
    """The flags by which another Python is told of `own_folders`. A variable would reach the notebook."""
    return [f"-X{_OPTION}{name}={folder}" for name, folder in own_folders().items()]


@cache
def dependency(name: str) -> Any:
    """Our copy of cloudpickle or xxhash."""
    for each in _NAMES:
        if folder := sys._xoptions.pop(f"{_OPTION}{each}", None):
            GIVEN_FOLDERS[each] = str(folder)
    # A kernel also imports from its working directory, which is not on the path yet.
    beside = _folder_of(PathFinder.find_spec(name, [""]))
    if beside and not GIVEN_FOLDERS:
        GIVEN_FOLDERS.update(own_folders())
    ours = PathFinder.find_spec(name, [GIVEN_FOLDERS[name]]) if GIVEN_FOLDERS.get(name) else None
    if not ours or (not beside and _folder_of(ours) == _folder_of(PathFinder.find_spec(name))):
        return import_module(name)
    return (_xxhash if name == "xxhash" else _load)(ours, f"kale_ext.{name}")


def cloudpickle_function(module: str, name: str) -> object:
    """The function of our cloudpickle that a saved value names, if it names one; else None.

    The value may come from a process that has cloudpickle under its other name.
    """
    is_helper = name.startswith("_") or name.endswith("subimport")
    if is_helper and module.removeprefix("kale_ext.") == "cloudpickle.cloudpickle":
        return getattr(dependency("cloudpickle").cloudpickle, name, None)
    return None


@contextmanager
def public_cloudpickle() -> Iterator[Any]:
    """Our cloudpickle under its own name for a while, for a pickle that must load without kale-ext."""
    ours = dependency("cloudpickle")
    if ours.__name__ == "cloudpickle":
        yield ours
        return
    users = {name: sys.modules.pop(name) for name in _modules_of("cloudpickle")}
    try:
        yield _load(ours.__spec__, "cloudpickle")
    finally:
        _unload("cloudpickle")
        sys.modules.update(users)


def dump_for_anyone(value: object, file: IO[bytes]) -> None:
    """Do as `cloudpickle.dump` does, with `public_cloudpickle`."""
    with public_cloudpickle() as cloudpickle:
        cloudpickle.dump(value, file)


def _xxhash(ours: ModuleSpec, private: str) -> ModuleType:
    """xxhash is compiled for one version of Python. Each of these ways gives the same digests."""
    with suppress(ImportError):
        return _load(ours, private)
    with suppress(OSError, AttributeError, TypeError):
        from kale_ext.util.xxhash_library import xxhash_in

        return xxhash_in(os.path.dirname(str(ours.origin)))
    if kernels := PathFinder.find_spec("xxhash"):
        return _load(kernels, private)
    command = f"{sys.executable} -m pip install xxhash"
    raise ImportError(f"kale-ext's xxhash does not load in the kernel's Python. Install with: {command}")


def _load(found: ModuleSpec, name: str) -> ModuleType:
    """Import a package under this name. Both of ours import their own modules by relative names."""
    spec = importlib.util.spec_from_file_location(name, found.origin)
    assert spec and spec.loader
    sys.modules[name] = package = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(package)
    except BaseException:
        _unload(name)
        raise
    return package


def _unload(package: str) -> None:
    for name in _modules_of(package):
        del sys.modules[name]


def _modules_of(package: str) -> list[str]:
    return [name for name in list(sys.modules) if f"{name}.".startswith(f"{package}.")]


def _folder_of(package: ModuleSpec | None) -> str:
    return os.path.dirname(os.path.dirname(package.origin)) if package and package.origin else ""
