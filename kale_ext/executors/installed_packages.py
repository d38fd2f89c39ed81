"""Finds what is installed in a Python, without starting it."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from kale_ext.util.file_state import content_digest, state_of
from kale_ext.util.folder_listing import names_in_folder
from kale_ext.util.installed_files import forget_states, modules_in, stamp_of

UNVERSIONED = "no version"
_VERSION = re.compile(rb"^Version: *(\S+)", re.MULTILINE)
_LIBRARIES = ("lib/libpython3*.so.*", "lib/libpython3*.dylib", "Python")
"""Where the interpreter's code is, below its prefix, if its executable only starts it."""
_SITES = ("lib/python*/*-packages", "Lib/site-packages")
_PATH_ADDITION = re.compile(r".*\.pth|__editable__.*\.py|sitecustomize\.py")
_VENV_SETTINGS = re.compile(rb"(?mi)^include-system-site-packages *= *true")
_TOP_LEVEL = re.compile(rb"^(\w+)(?:/|\.py,|\.[\w.-]*(?:so|pyd),)", re.MULTILINE)


def interpreter_of(python: str) -> str:
    """A text that changes when the interpreter does, and stays when it is moved or installed anew."""
    binary = Path(os.path.realpath(python))
    libraries = (each for glob in _LIBRARIES for each in binary.parent.parent.glob(glob))
    libraries_here = binary.parent.glob("python3*.dll")
    files = sorted({binary, *(each.resolve() for each in (*libraries, *libraries_here))})
    settings = _VENV_SETTINGS.findall(_read(Path(environment_of(python), "pyvenv.cfg")))
    return " ".join([*sorted(_digest_of_file(each, stamp_of(str(each))) for each in files), repr(settings)])


@lru_cache(maxsize=16)
def _digest_of_file(path: Path, stamp: str) -> str:
    """`stamp` is only part of the cache's key."""
    return content_digest(state_of(str(path), "content")) or stamp


def environment_of(python: str) -> str:
    """The prefix of a Python: the folder above its `bin` or `Scripts`, or else its own folder."""
    folder = Path(os.path.abspath(python)).parent
    return str(folder.parent if folder.name in ("bin", "Scripts") else folder)


def path_additions_of(python: str, home: str) -> list[bytes]:
    """The content of all that adds to a Python's path as it starts, such as an editable install's files."""
    environment = Path(environment_of(python))
    sites = [site for glob in _SITES for site in environment.glob(glob)]
    has_user_site = not (environment / "pyvenv.cfg").exists()
    user_sites = list(Path(home).glob(".local/lib/python*/site-packages")) if has_user_site else []
    names = ((site, name) for site in {*sites, *user_sites} for name in names_in_folder(site))
    found = (_read(site / name) for site, name in names if _PATH_ADDITION.fullmatch(name))
    return sorted({*found, *(site.parent.name.encode() for site in user_sites)})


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
