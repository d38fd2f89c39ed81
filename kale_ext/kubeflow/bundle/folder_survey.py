"""Notes what is in the notebook's folder, so that a pod can tell which files it lacks."""

import os
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from kale_ext.kubeflow.bundle.file_discovery import PartDependencies
from kale_ext.kubeflow.bundle.generated_files import normalized
from kale_ext.kubeflow.bundle.project_files import is_ignored
from kale_ext.worker.pod.folder_index import FolderIndex, key_of

MAX_ENTRIES = 2000
"""How many paths the index has room for, beside those that are in the package."""
_LISTINGS = frozenset({"listdir", "scandir", "iterdir", "walk"})
_LOOKS_AT_FILES = re.compile(
    r"(list|scan|iter)dir|walk|[ir]?glob|l?exists|is_?(file|dir)|l?stat|access|system|[Pp]open|subprocess"
)


def may_compute_paths(of_part: PartDependencies) -> bool:
    """Whether the part's code may look for a file that it does not name."""
    return (
        any("*" in pattern for pattern in of_part.part.files)
        or any(each.runs_programs for each in of_part.references)
        or any(map(_LOOKS_AT_FILES.fullmatch, _words(of_part)))
    )


def lists_whole_folders(of_part: PartDependencies) -> bool:
    """Whether the part's code may list a folder other than to match a pattern."""
    return not _LISTINGS.isdisjoint(_words(of_part))


def _words(of_part: PartDependencies) -> Iterable[str]:
    return (word for each in of_part.references for word in (*each.names, *each.attributes))


def index_of(
    folder: Path,
    root: Path | None,
    packed: Collection[str],
    patterns: Iterable[str],
    is_output: Callable[[str], bool],
) -> FolderIndex:
    """The index of the notebook's folder, from the top down, as far as there is room.

    `packed` has the files in the package, and `patterns` what they were looked up by. No folder outside
    `root` is listed.
    """
    index, room = FolderIndex(), MAX_ENTRIES
    free = {*packed, *(str(parent) for name in packed for parent in PurePosixPath(name).parents)}
    filtered = _filtered_folders(patterns)
    pending = deque([os.curdir])
    while pending:
        parent = pending.popleft()
        if any(fnmatchcase(parent, pattern) for pattern in filtered):
            index.filtered.append(key_of(parent))
        names = _inputs_in(folder, parent, root, is_output)
        cost = sum(name not in free for name in names or ())
        if names is None or (cost > room and parent != os.curdir):
            index.unexplored.append(key_of(parent))
            continue
        room = max(room - cost, 0)
        index.entries[key_of(parent)] = [key_of(name) for name in names]
        index.hidden.extend(key_of(name) for name in names if os.path.basename(name).startswith("."))
        pending += (name for name in names if os.path.isdir(folder / name))
    return index


def _inputs_in(
    folder: Path, parent: str, root: Path | None, is_output: Callable[[str], bool]
) -> list[str] | None:
    """The paths in one folder, less notebooks and outputs. None if it may not or cannot be listed."""
    if root and not (folder / parent).resolve().is_relative_to(root.resolve()):
        return None
    try:
        paths = [normalized(os.path.join(parent, name)) for name in sorted(os.listdir(folder / parent))]
    except OSError:
        return None
    kept = (path for path in paths if not is_ignored(path) and not path.endswith(".ipynb"))
    return [path for path in kept if not is_output(path) and not _has_only_outputs(folder, path, is_output)]


def _has_only_outputs(folder: Path, path: str, is_output: Callable[[str], bool]) -> bool:
    """Whether the path is a folder with files in it, all of which the pipeline makes."""
    if (folder / path).is_symlink():
        return False
    files = (os.path.join(parent, name) for parent, _, names in os.walk(folder / path) for name in names)
    made = (is_output(normalized(os.path.relpath(file, folder))) for file in files)
    return next(made, False) and all(made)


def _filtered_folders(patterns: Iterable[str]) -> set[str]:
    """Patterns for the folders that are listed to match `data/*.csv` or the like."""
    folders: set[str] = set()
    for pattern in map(normalized, patterns):
        if "*" in pattern and re.search(r"\w", os.path.basename(pattern)):
            pieces = pattern.split("/")
            folders.update("/".join(pieces[:n]) or os.curdir for n, each in enumerate(pieces) if "*" in each)
    return folders
