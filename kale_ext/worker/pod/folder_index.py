"""What was in the notebook's folder when it was compiled, and the check that a part missed none of it.

Compiling cannot carry a file whose name only a run can tell. A pod would find it absent, or list its folder
as empty, and carry on.
"""

import glob
import hashlib
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from kale_ext.model.traces import Traces
from kale_ext.worker.pod.workdir import Workdir

INDEX_FILE = "folder.json"
"""The name of the index in the worker's artifact. A pipeline that names all its files has none."""


def key_of(path: str) -> str:
    """What stands in the index for a relative path, so that the package shows no names."""
    return hashlib.sha256(os.fsencode(os.path.normpath(path))).hexdigest()[:10]


@dataclass(frozen=True, slots=True)
class FolderIndex:
    """The keys of the paths below the notebook's folder, less the pipeline's own outputs."""

    entries: dict[str, list[str]] = field(default_factory=dict)
    """What each folder had in it."""
    hidden: list[str] = field(default_factory=list)
    """The entries that a listing may lack."""
    unexplored: list[str] = field(default_factory=list)
    """The folders that were too large to look through, and so may have had anything in them."""
    filtered: list[str] = field(default_factory=list)
    """The folders that the code lists to match a pattern, whose matches compiling has dealt with."""


class MissedFiles:
    """Holds the traces of a part, which has just run, against the index."""

    def __init__(self, index: FolderIndex, folder: Workdir, traces: Traces, changed: Collection[str]) -> None:
        """`changed` has the paths that the parts above wrote or removed."""
        self._index, self._folder, self._traces, self._changed = index, folder, traces, changed
        self._known = {key for keys in index.entries.values() for key in keys}

    def first(self) -> str | None:
        """A path that the part found absent, or a folder that it found incomplete, unlike under Run All."""
        # A folder that the part made and then listed is no input, as it was not here.
        made = dict.fromkeys(self._traces.read_back_files, "listing ")
        if self._traces.unwatched:  # It may have looked anywhere.
            made[os.curdir] = "tree "
        for path, state in sorted([*self._traces.input_files.items(), *made.items()]):
            if os.path.isabs(path):
                continue
            if "absent" in state and self._was_there(path):
                return path
            for listed in self._listed(path, state):
                if self._is_incomplete(listed):
                    return os.path.join(listed, "")
        return None

    def _was_there(self, path: str) -> bool:
        is_made = path in self._traces.output_files
        if path in self._changed or self._is_replaced(path) or (is_made and self._is_folder(path)):
            return False
        return key_of(path) in self._known or (not is_made and self._is_unexplored(path))

    def _listed(self, path: str, state: str) -> Iterator[str]:
        """The folders whose entries went into a path's state."""
        if "tree " in state:
            while glob.has_magic(path) and not self._is_folder(path):
                path = os.path.dirname(path) or os.curdir
            for parent, _, _ in os.walk(self._folder.path / path):
                yield os.path.relpath(parent, self._folder.path)
        elif "listing " in state:
            yield path

    def _is_incomplete(self, folder: str) -> bool:
        key = key_of(folder)
        if key in self._index.filtered or self._is_replaced(folder) or not self._is_folder(folder):
            return False
        if self._is_unexplored(folder):
            return True
        present = (os.path.join(folder, name) for name in os.listdir(self._folder.path / folder))
        explained = map(key_of, (*present, *self._changed, *self._traces.output_files))
        return bool(set(self._index.entries.get(key, ())).difference(explained, self._index.hidden))

    def _is_folder(self, path: str) -> bool:
        return os.path.isdir(self._folder.path / path)

    def _is_unexplored(self, path: str) -> bool:
        return any(key_of(each) in self._index.unexplored for each in _with_parents(path))

    def _is_replaced(self, path: str) -> bool:
        """Whether the path is in a folder that the image or a volume supplies, or that a part removed."""
        real = (self._folder.path / path).resolve()
        removed = (each for each in _with_parents(path) if each in self._changed)
        return not real.is_relative_to(self._folder.base or real.anchor) or not all(
            map(self._is_folder, removed)
        )


def _with_parents(path: str) -> list[str]:
    return [path, *map(str, PurePosixPath(path).parents)]
