"""Resolves symbolic links, so that two names of one file compare equal."""

import os
from collections.abc import Callable

_MAX_LINKS = 40


class RealPaths:
    """Does what `os.path.realpath` does, but remembers folders, and tells `on_link` of each link."""

    def __init__(self, on_link: Callable[[str], None]) -> None:
        self._on_link = on_link
        self._folders: dict[str, str] = {}

    def forget(self) -> None:
        """Call this when a link may have been made, moved or removed."""
        self._folders.clear()

    def resolve(self, path: str, follow: bool = True, links_left: int = _MAX_LINKS) -> str:
        """The real form of an absolute path. Its last name is resolved only with `follow`."""
        given_folder, name = os.path.split(path)
        if given_folder == path:
            return path
        folder = self._folders.get(given_folder)
        if folder is None:
            folder = self._folders[given_folder] = self.resolve(given_folder, True, links_left)
        if name in ("", os.curdir):
            return folder
        if name == os.pardir:
            return os.path.dirname(folder)
        path = os.path.join(folder, name)
        # Where the links in /proc lead depends on the process that asks.
        if not follow or not links_left or path.startswith("/proc/"):
            return path
        try:
            target = os.readlink(path)
        except OSError:
            return path
        self._on_link(path)
        return self.resolve(os.path.join(folder, target), True, links_left - 1)
