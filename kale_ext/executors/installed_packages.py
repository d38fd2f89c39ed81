"""Finds what is installed in a Python, without starting it."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from kale_ext.util.installed_files import forget_states, modules_in

UNVERSIONED = "no version"
_VERSION = re.compile(rb"^Version: *(\S+)", re.MULTILINE)
_TOP_LEVEL = re.compile(rb"^(\w+)(?:/|\.py,|\.[\w.-]*(?:so|pyd),)", re.MULTILINE)


def interpreter_of(python: str) -> str:
    """A text that changes when the interpreter's file does."""
    found = os.stat(python)
    return f"{python} {found.st_size} {found.st_mtime_ns}"


def packages_on(search_path: tuple[str, ...]) -> dict[str, str]:
    """For each top-level module, the releases that supply it. The result must not be changed."""
    changed = []
    for folder in search_path:
        with suppress(OSError):
            changed.append((folder, os.stat(folder).st_mtime_ns))
    return _packages(tuple(changed))


def forget_packages() -> None:
    """Clear what is remembered, so that a long-lived process looks afresh for each run."""
    _packages.cache_clear()
    _supplied_by.cache_clear()
    forget_states()


@lru_cache(maxsize=8)
def _packages(folders: tuple[tuple[str, int], ...]) -> dict[str, str]:
    found: dict[str, list[str]] = {}
    for folder, changed in folders:
        for module, releases in _supplied_by(Path(folder), changed).items():
            found.setdefault(module, []).extend(releases or [UNVERSIONED])
    return {module: ", ".join(releases) for module, releases in found.items()}


@lru_cache(maxsize=64)
def _supplied_by(folder: Path, changed: int) -> dict[str, list[str]]:
    """The releases in one folder, by module. `changed` is only part of the cache's key."""
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return {}
    modules: dict[str, list[str]] = {module: [] for module in sorted(modules_in(str(folder)))}
    for name in names:
        if name.endswith((".dist-info", ".egg-info")):
            version = _VERSION.search(
                _read(folder / name / "METADATA", 2000) or _read(folder / name / "PKG-INFO")
            )
            release = (
                f"{name.rpartition('.')[0].partition('-')[0]} {version[1].decode() if version else name}"
            )
            for module in _modules_of(folder / name):
                modules.setdefault(module, []).append(release)
    return modules


def _modules_of(metadata: Path) -> set[str]:
    listed = _read(metadata / "top_level.txt").split() or _TOP_LEVEL.findall(_read(metadata / "RECORD"))
    return {name.decode(errors="replace") for name in set(listed)} or {metadata.name.partition("-")[0]}


def _read(path: Path, limit: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(limit)
    except OSError:
        return b""
