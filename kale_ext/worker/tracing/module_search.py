"""Tells a helper process's search for modules from its other listings, as it cannot tell us its activity."""

import os
import sysconfig
from itertools import pairwise

from kale_ext.util.file_state import state_of
from kale_ext.worker.tracing.recorder import Recorder
from kale_ext.worker.tracing.status import Activity

_STANDARD_LIBRARY = os.path.normpath(sysconfig.get_path("stdlib"))


class ModuleSearch:
    """Follows the calls of the helper processes, and tells the recorder of the listings that count.

    An import lists a folder right after a `stat` of it, and once for each time that it has changed.
    `importlib.metadata` lists the folders of `sys.path` one after the other. Its first listing looks like any
    other, so that one is in doubt until the search reaches the standard library.
    """

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._last_stat: dict[int, str] = {}
        self._last_listed: dict[int, str] = {}
        self._searched: set[tuple[int, str, int]] = set()
        self._in_doubt: dict[int, tuple[str, str]] = {}
        """By thread, the folder that it has listed and the state of that listing."""

    def note_stat(self, thread: int, path: str) -> None:
        self._last_stat[thread] = path

    def note_listing(self, thread: int, given: str, by: int) -> None:
        """Record that a folder is listed, unless that is to find a module or a package's metadata."""
        if not os.path.isdir(given):
            return self._recorder.read(given, "content", by)
        folder = os.path.normpath(given)
        folders = list(filter(os.path.isdir, self._recorder.scope.search_path))
        before, self._last_listed[thread] = self._last_listed.get(thread, ""), folder
        search = thread, folder, os.stat(folder).st_mtime_ns
        if before != folder and (before, folder) in pairwise(folders):
            self._searched.add(search)
            if folder == _STANDARD_LIBRARY:
                self._in_doubt.pop(thread, None)
            return None
        self._record_doubtful(thread)
        follows_stat = self._last_stat.pop(thread, None) == given
        is_source = folder in folders or os.path.exists(os.path.join(folder, "__init__.py"))
        if follows_stat and is_source and search not in self._searched:
            self._searched.add(search)
        # `sys.path` begins at the second folder. The record of a part that runs ahead must never lag.
        elif follows_stat and folder in folders[1:2] and not self._recorder.must_hold:
            self._in_doubt[thread] = given, state_of(given, "listing")
        else:
            self._recorder.read(given, "content", by)
        return None

    def settle(self) -> None:
        """Record the listings that are still in doubt."""
        for thread in list(self._in_doubt):
            self._record_doubtful(thread)

    def _record_doubtful(self, thread: int) -> None:
        if thread in self._in_doubt:
            folder, listing = self._in_doubt.pop(thread)
            self._recorder.read(folder, "content", Activity.RUNNING)
            if state_of(folder, "listing") != listing:
                self._recorder.mark_uncacheable("lists a folder that changes meanwhile")
