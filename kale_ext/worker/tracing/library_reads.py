"""The files that libraries have read: installed ones, and others that they used while being imported.

A library keeps what it has read, so these count for all the code that the process runs from then on.
"""

import os
import re
from dataclasses import dataclass, field

from kale_ext.model.traces import is_in_packages
from kale_ext.util.file_state import ABSENT, NOT_A_FILE, Aspect, state_of
from kale_ext.util.installed_files import stamp_of

_INSTALLED = re.compile(r"(.*?(?:site|dist)-packages)[/\\](?:([^/\\.]+)[/\\](?=.))?(.+)", re.DOTALL)
_BYTECODE = re.compile(r"__pycache__[/\\]([^./\\]+)\.[^/\\]+\.pyc$")
# Every package's entry points are read in a search for plugins, and most have nothing to do with it.
_NOT_COUNTED = re.compile(r"__pycache__|\.(dist|egg)-info(?![/\\](METADATA|PKG-INFO)$)")


@dataclass(slots=True)
class Reads:
    """The state of some paths, each from when it was first used."""

    installed: dict[str, dict[str, str]] = field(default_factory=dict)
    """By a package's folder, the stamp of each of its files, by the file's path from there."""
    at_import: dict[tuple[str, Aspect], str] = field(default_factory=dict)


class LibraryReads:
    """Takes the state of each path once. Paths are absolute, and noted before they are used."""

    def __init__(self) -> None:
        self._seen: set[object] = set()
        self._new = Reads()

    def take(self) -> Reads:
        """What has been noted since the last call."""
        new, self._new = self._new, Reads()
        return new

    def skip(self, noted: Reads) -> None:
        """Pass over the installed files whose stamps were taken elsewhere."""
        self._seen.update(f"{top}{os.sep}{name}" for top, names in noted.installed.items() for name in names)

    def add_installed(self, given: str, may_list: bool = False) -> None:
        """Note a file, if it is in an installed package. A folder counts only if the call `may_list` it."""
        if given in self._seen or not is_in_packages(given):
            return
        path = _BYTECODE.sub(r"\1.py", os.path.normpath(given))
        found = _INSTALLED.fullmatch(path)
        if not found or _NOT_COUNTED.search(path):
            return
        site, package, name = found.groups()
        if name.endswith(".py") or not os.path.isdir(path):
            self._seen.update((given, path))
        elif may_list:
            name, path = name + os.sep, path + os.sep
        else:
            return
        folder = os.path.join(site, package) if package else site
        self._new.installed.setdefault(folder, {}).setdefault(name, stamp_of(path))

    def add_at_import(self, path: str, aspect: Aspect, is_new: bool = False) -> None:
        """Note a path that an import uses. One that `is_new` was made by the import, and so was absent."""
        if (path, aspect) not in self._seen:
            self._seen.add((path, aspect))
            state = ABSENT if is_new else state_of(path, aspect)
            # Resolving a path looks at every folder above it.
            if state not in (NOT_A_FILE, "kind folder"):
                self._new.at_import[path, aspect] = state
