"""Notes what is in and around the notebook's folder, so that a pod can tell which files it lacks."""

import glob
import os
import re
from collections import deque
from collections.abc import Callable, Collection
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from kale_ext.kubeflow.bundle.file_discovery import PartDependencies
from kale_ext.kubeflow.bundle.generated_files import normalized
from kale_ext.kubeflow.bundle.project_files import GOES_UP, is_ignored
from kale_ext.model.code_references import words_in
from kale_ext.worker.pod.folder_index import FolderIndex, key_of

MAX_ENTRIES = 2000
"""How many paths the index has room for, beside those that are in the package."""
_LISTINGS = frozenset({"listdir", "scandir", "iterdir", "walk"})
_GLOBS = frozenset({"glob", "iglob", "rglob"})
_NEVER_CARRIED = re.compile(r"(^|/)\.[^/]+$|\.ipynb$")
"""Hidden files and notebooks, which a listed folder does not bring into the package."""
_MAX_LEVELS_UP = 3
_PLACES_FOR_DATA = ("/", "/home", "/media", "/mnt", "/opt", "/root", "/srv", "/var", "~")
"""The folders that an image has too, though not with the user's data in them."""
_LOOKS_AT_FILES = re.compile(
    r"(list|scan|iter)dir|walk|[ir]?glob|l?exists|is_?(file|dir)|l?stat|access|system|[Pp]open|subprocess"
)


def may_compute_paths(of_part: PartDependencies) -> bool:
    """Whether the part's code may look for a file that it does not name."""
    return (
        any("*" in pattern for pattern in of_part.part.files)
        or any(each.runs_programs for each in of_part.references)
        or any(map(_LOOKS_AT_FILES.fullmatch, words_in(of_part.references)))
    )


class FolderSurvey:
    """Makes the index. No folder outside `root` is listed, apart from the top of the file system."""

    def __init__(
        self,
        folder: Path,
        root: Path | None,
        parts: Collection[PartDependencies],
        is_output: Callable[[str], bool],
    ) -> None:
        self._folder, self._root, self._is_output = folder, root, is_output
        self._index = FolderIndex()
        self._words = words_in(each for of_part in parts for each in of_part.references)
        runs_programs = any(each.runs_programs for of_part in parts for each in of_part.references)
        self._lists_by_itself = runs_programs or not _GLOBS.isdisjoint(self._words)
        self._patterns = {normalized(pattern) for of_part in parts for pattern in of_part.part.files}
        self._patterns.update(normalized(found.subject) for of_part in parts for found in of_part.found)
        texts = (text for of_part in parts for each in of_part.references for text in each.texts)
        self._paths = self._patterns | set(map(normalized, texts))
        self._wanted = {name for of_part in parts for found in of_part.found for name in found.files}

    def index(self, packed: Collection[str]) -> FolderIndex:
        """The index, for a package with these files in it."""
        in_pod = {*packed, *(str(parent) for name in packed for parent in PurePosixPath(name).parents)}
        near = sorted(name for name in in_pod if re.fullmatch(r"(\.\./)+(?!\.\.$)[^/]+", name))
        self._add_trees([os.curdir, *filter(self._is_folder, near)], {os.curdir, *in_pod})
        self._add_surroundings()
        return self._index

    def _add_trees(self, tops: list[str], in_pod: set[str]) -> None:
        """Add these folders from the top down, as far as there is room."""
        index, room = self._index, MAX_ENTRIES
        pending = deque(tops)
        while pending:
            parent = pending.popleft()
            names = self._inputs_in(parent)
            cost = sum(name not in in_pod for name in names or ())
            if names is None or (cost > room and parent != os.curdir):
                index.unexplored.append(key_of(parent))
                continue
            room = max(room - cost, 0)
            self._add_entries(parent, names, in_pod)
            pending += filter(self._is_folder, names)

    def _add_entries(self, parent: str, names: list[str], in_pod: set[str]) -> None:
        """Add one folder's entries, and add to `in_pod` those that get a placeholder."""
        index = self._index
        index.entries[key_of(parent)] = [key_of(name) for name in names]
        is_searched = self._is_searched(parent)
        for name in (name for name in names if parent in in_pod and name not in in_pod):
            # A step that lists a folder for a file that was left behind is stopped.
            is_passed_over = is_searched and name not in self._wanted
            if is_passed_over and not self._lists_by_itself:
                # Only a library lists the folder. A native one would seem to read each placeholder.
                index.passed_over.append(key_of(name))
            elif is_passed_over or _NEVER_CARRIED.search(name):
                index.placeholders.append(f"{name}/" if self._is_folder(name) else name)
                in_pod.add(name)

    def _is_searched(self, folder: str) -> bool:
        """Whether the folder is listed to match `data/*.csv` or the like, whose matches have been found."""
        if not _LISTINGS.isdisjoint(self._words):
            return False
        for pattern in self._patterns:
            pieces = pattern.split("/")
            if re.search(r"\w", pieces[-1]):
                listed = ("/".join(pieces[:n]) or os.curdir for n, each in enumerate(pieces) if "*" in each)
                if any(fnmatchcase(folder, each) for each in listed) or "**" in pieces[:1]:
                    return True
        return False

    def _add_surroundings(self) -> None:
        """Add what tells whether a path outside the notebook's folder may have led to anything."""
        index = self._index
        goes_up = not GOES_UP.isdisjoint(self._words) or any(p.startswith(os.pardir) for p in self._paths)
        above = ["/".join([os.pardir] * count) for count in range(1, _MAX_LEVELS_UP + 1)]
        # Each entry is in every task's input, so folders that often change are looked at only if need be.
        for parent in (*_PLACES_FOR_DATA, *above):
            names = self._inputs_in(parent) if parent not in above[goes_up:] else None
            if names is None or len(names) > MAX_ENTRIES:
                index.unexplored.append(key_of(parent))
                continue
            if parent in ("~", "/root"):
                names = [name for name in names if not os.path.basename(name).startswith(".")]
            index.entries[key_of(parent)] = [key_of(name) for name in names]
            if parent in above:
                folders = map(key_of, filter(self._is_folder, names))
                index.unexplored.extend(key for key in folders if key not in index.entries)
        files = (f"{parent}/.env" for parent in above)
        index.dotenv_files.extend(key_of(name) for name in files if os.path.isfile(self._folder / name))
        outside = (path for path in sorted(self._paths) if re.match(r"(/|~/|(\.\./)+)[^/]*\w", path))
        index.absent.extend(filter(self._has_no_input, outside))

    def _has_no_input(self, pattern: str) -> bool:
        escaped = "*".join(map(glob.escape, os.path.expanduser(pattern).split("*")))
        try:
            return all(map(self._is_output, glob.iglob(escaped, root_dir=self._folder)))
        except ValueError:
            return False

    def _is_folder(self, name: str) -> bool:
        return os.path.isdir(self._folder / name)

    def _inputs_in(self, parent: str) -> list[str] | None:
        """The paths in one folder, less outputs. None if it may not or cannot be listed."""
        path = Path(os.path.expanduser(parent)) if parent == "~" else self._folder / parent
        if self._root and parent != "/" and not path.resolve().is_relative_to(self._root.resolve()):
            return None
        try:
            paths = [normalized(os.path.join(parent, name)) for name in sorted(os.listdir(path))]
        except FileNotFoundError:
            return []
        except OSError:
            return None
        kept = [path for path in paths if not is_ignored(path) and not self._is_output(path)]
        if parent in _PLACES_FOR_DATA:
            return kept
        return [path for path in kept if not _has_only_outputs(self._folder, path, self._is_output)]


def _has_only_outputs(folder: Path, path: str, is_output: Callable[[str], bool]) -> bool:
    """Whether the path is a folder with files in it, all of which the pipeline makes."""
    if (folder / path).is_symlink():
        return False
    files = (os.path.join(parent, name) for parent, _, names in os.walk(folder / path) for name in names)
    made = (is_output(normalized(os.path.relpath(file, folder))) for file in files)
    return next(made, False) and all(made)
