"""Tells a helper process's search for modules from its other listings, as it cannot tell us its activity."""

import os
from itertools import pairwise


class ModuleSearch:
    """Follows the calls of the helper processes."""

    def __init__(self) -> None:
        self._last_stat: dict[int, str] = {}
        self._last_listed: dict[int, str] = {}
        self._searched: set[tuple[int, str, int]] = set()

    def note_stat(self, thread: int, path: str) -> None:
        self._last_stat[thread] = path

    def is_search(self, thread: int, given: str, search_path: tuple[str, ...]) -> bool:
        """Note that a folder is listed, and tell whether that is to find a module or a package's metadata.

        An import lists a folder right after a `stat` of it, and once for each time that it has changed.
        `importlib.metadata` lists the folders of `sys.path` one after the other.
        """
        folder = os.path.normpath(given)
        before, self._last_listed[thread] = self._last_listed.get(thread, ""), folder
        if folder in search_path and (before, folder) in pairwise(filter(os.path.isdir, search_path)):
            self._searched.add((thread, folder, os.stat(folder).st_mtime_ns))
            return True
        is_source = folder in search_path or os.path.exists(os.path.join(folder, "__init__.py"))
        if self._last_stat.pop(thread, None) != given or not is_source:
            return False
        search = thread, folder, os.stat(folder).st_mtime_ns
        is_first = search not in self._searched
        self._searched.add(search)
        return is_first
