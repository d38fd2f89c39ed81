"""Empty files that stand in a pod's folders for those that were not carried, so that listings are right."""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress

from kale_ext.model.traces import Traces
from kale_ext.util.file_state import aspects_of
from kale_ext.worker.pod.workdir import Workdir

_TIME_NS = 86_400 * 10**9
"""The modification time of a placeholder, by which it is known when it has been renamed."""


class Placeholders:
    """Makes the placeholders of one task, and finds the use of one."""

    def __init__(self, folder: Workdir) -> None:
        self._folder = folder
        self._files: list[str] = []

    def make(self, names: Iterable[str]) -> None:
        """Make those whose folder is the pod's own, and for which the image has nothing."""
        base = self._folder.base
        for name in names:
            path = self._folder.path / name
            is_ours = base and path.parent.is_dir() and path.parent.resolve().is_relative_to(base)
            if not is_ours or os.path.lexists(path):
                continue
            if name.endswith("/"):
                path.mkdir()
            else:
                path.touch()
                os.utime(path, ns=(_TIME_NS, _TIME_NS))
                self._files.append(name)

    def first_used(self, traces: Traces, changed: Collection[str]) -> str | None:
        """A placeholder of which a part took more than the name. `changed` is what parts above wrote."""
        aspects = {path: aspects_of(state) for path, state in traces.input_files.items()}
        trees = [os.path.join(path, "") for path, found in aspects.items() if "tree" in found]
        for name in self._files:
            traced = self._folder.name_of(os.path.normpath(self._folder.path / name))
            if traced in changed:
                continue
            is_read = not {"content", "stat", "tree"}.isdisjoint(aspects.get(traced, ()))
            is_in_tree = any(traced.startswith(tree.removeprefix("./")) for tree in trees)
            # Every folder has a notebook in it, and code that cannot be watched is no more likely to want it.
            may_be_read = traces.unwatched and not name.endswith(".ipynb")
            if is_read or is_in_tree or may_be_read or traced in traces.edited_files:
                return name
        return next(filter(self._is_moved, traces.output_files), None) if self._files else None

    def _is_moved(self, output: str) -> bool:
        with suppress(OSError):
            status = os.lstat(self._folder.path / output)
            return (status.st_size, status.st_mtime_ns) == (0, _TIME_NS)
        return False
