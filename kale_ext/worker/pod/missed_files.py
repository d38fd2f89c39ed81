"""The check that a part in a pod missed nothing that it would have found under Run All."""

import glob
import os
import re
import sys
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from kale_ext.model.traces import Traces
from kale_ext.worker.pod.folder_index import FolderIndex, key_of
from kale_ext.worker.pod.workdir import Workdir

# What libraries look for on their own: hidden settings, the marks of a project's root, and system files
_PROBED = re.compile(
    r"(^|/)\.[^./]|/(pyproject\.toml|setup\.cfg|tox\.ini)$"
    r"|^/(usr|s?bin|lib\w*|etc|proc|sys|dev|run|var/(run|lib|cache))(/|$)"
)


class MissedFiles:
    """Holds the traces of a part, which has just run, against the index."""

    def __init__(self, index: FolderIndex, folder: Workdir, traces: Traces, changed: Collection[str]) -> None:
        """`changed` has the paths that the parts above wrote or removed."""
        self._index, self._folder, self._traces = index, folder, traces
        self._changed = set(map(self._name_of, changed))
        self._outputs = set(map(self._name_of, traces.output_files))
        self._known = {*(key for keys in index.entries.values() for key in keys), *index.dotenv_files}
        self._unexplored = set(index.unexplored)

    def first(self) -> str | None:
        """A path that the part found absent, or a folder that it found incomplete, unlike under Run All."""
        if not self._index.entries:
            return None
        # A folder that the part made and then listed is no input, as it was not here.
        made = dict.fromkeys(self._traces.read_back_files, "listing ")
        if self._traces.unwatched:  # It may have looked anywhere.
            made[os.curdir] = "tree "
        for traced, state in sorted([*self._traces.input_files.items(), *made.items()]):
            path = self._name_of(traced)
            if os.path.isabs(path):
                if self._is_missed_elsewhere(path, state):
                    return path
                continue
            if "absent" in state and self._was_there(path):
                return path
            for listed in self._listed(path, state):
                if self._is_incomplete(listed):
                    return os.path.join(listed, "")
        return next(filter(self._is_missed_module, (f"{name}.py" for name in self._traces.modules)), None)

    def _name_of(self, traced: str) -> str:
        """A path as the index has it, which is relative if it leads to the pod's own folders above."""
        base, path = self._folder.base, Path(traced)
        is_near = base and path.is_relative_to(base) and not path.is_relative_to(self._folder.temporary)
        return os.path.relpath(path, self._folder.path) if is_near else traced

    def _was_there(self, path: str) -> bool:
        is_made = path in self._outputs
        if path in self._changed or self._is_replaced(path) or (is_made and self._is_folder(path)):
            return False
        if key_of(path) in self._known:
            return True
        is_probe = path.startswith(os.pardir) and self._is_probe(path)
        return not is_made and not is_probe and self._is_unexplored(path)

    def _is_probe(self, path: str) -> bool:
        """Whether it is Python or a library that looks for this path, wherever it runs."""
        name = os.path.basename(path)
        return bool(_PROBED.search(path)) or name.endswith(".py") or name in self._traces.modules

    def _is_missed_module(self, file: str) -> bool:
        """Whether a module of the user's was imported by a computed name. Traces have no absent module."""
        is_absent = not os.path.lexists(self._folder.path / file) and file not in self._changed
        return is_absent and key_of(file) in self._known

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
        if self._is_replaced(folder) or not self._is_folder(folder):
            return False
        if self._is_unexplored(folder):
            return True
        present = (os.path.join(folder, name) for name in os.listdir(self._folder.path / folder))
        explained = map(key_of, (*present, *self._changed, *self._outputs))
        return bool(
            set(self._index.entries.get(key_of(folder), ())).difference(explained, self._index.passed_over)
        )

    def _is_folder(self, path: str) -> bool:
        return os.path.isdir(self._folder.path / path)

    def _is_unexplored(self, path: str) -> bool:
        """Whether the index cannot tell what was at a path, going by the nearest folder that it has."""
        for key in map(key_of, _with_parents(path)):
            if key in self._index.entries or key in self._unexplored:
                return key in self._unexplored and not self._was_absent(path)
        return False

    def _was_absent(self, path: str) -> bool:
        """Whether the code names the path, or a folder above it, and compiling found nothing there."""
        return any(
            any(fnmatchcase(each, pattern) for each in _with_parents(path))
            or ("*" in pattern and pattern.startswith(os.path.join(path, "")))
            for pattern in self._index.absent
        )

    def _is_replaced(self, path: str) -> bool:
        """Whether the path is in a folder that the image or a volume supplies, or that a part removed."""
        real = (self._folder.path / path).resolve()
        removed = (each for each in _with_parents(path) if each in self._changed)
        return not real.is_relative_to(self._folder.base or real.anchor) or not all(
            map(self._is_folder, removed)
        )

    def _is_missed_elsewhere(self, path: str, state: str) -> bool:
        """Whether an absolute path was, or may have been, on the user's machine and is not in the pod.

        What is absent from a volume, or from a folder of the image's own, is taken to be absent.
        """
        programs = os.environ.get("PATH", "").split(os.pathsep)
        own = (str(self._folder.temporary), sys.prefix, sys.base_prefix, *filter(None, programs))
        if self._is_probe(path) or self._folder.is_on_volume(Path(path)):
            return False
        if any(map(Path(path).is_relative_to, own)) or path in self._changed or path in self._outputs:
            return False
        if "listing " in state and os.path.isdir(path):
            return any(self._lacks_entries(path, name) for name in _spellings(path))
        absent = [each for each in _with_parents(path) if not os.path.lexists(each)]
        if "absent" not in state or not absent or not self._changed.isdisjoint(absent):
            return False
        if any(map(self._was_absent, _spellings(path))):
            return False
        for name in _spellings(absent[-1]):
            parent = os.path.dirname(name)
            if key_of(name) in self._known or key_of(parent) in self._unexplored:
                return True
        # No image brings data in the temporary folder, but an earlier step may have made a folder there.
        made = {*self._changed, *self._outputs}
        return path.startswith("/tmp/") and made.isdisjoint(_with_parents(path))

    def _lacks_entries(self, path: str, name: str) -> bool:
        present = {key_of(os.path.join(name, entry)) for entry in os.listdir(path)}
        return not present.issuperset(self._index.entries.get(key_of(name), ()))


def _spellings(path: str) -> list[str]:
    """An absolute path, and the same from `~` if it is in the home folder, which differs in a pod."""
    home = os.path.expanduser("~")
    return [path, f"~{path.removeprefix(home)}"] if Path(path).is_relative_to(home) else [path]


def _with_parents(path: str) -> list[str]:
    return [path, *map(str, PurePosixPath(path).parents)]
