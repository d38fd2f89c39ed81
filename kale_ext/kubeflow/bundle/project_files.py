"""Looks up the files and modules around a notebook. It may be given any string, not only a valid path."""

import os
import re
from collections.abc import Iterable, Iterator
from glob import escape, iglob
from itertools import islice
from pathlib import Path

from kale_ext.kubeflow.bundle.generated_files import normalized
from kale_ext.kubeflow.bundle.job_code import JobCode

MAX_FILES = 2000
GOES_UP = frozenset({"parent", "parents", "dirname", "pardir"})
"""The attributes by which code reaches a folder above."""
_IGNORED = re.compile(
    r"(^|/)(\.kale|\.git\w*|\.ipynb_checkpoints|__pycache__|\.DS_Store|\.keep|\.venv)(/|$)"
    r"|\.pipeline\.(py|yaml)$"
)
_PLACEHOLDER_FILE = re.compile(r"\.\w*keep|\.DS_Store")


class ProjectFiles:
    """Looks up paths, patterns and module names, relative to the notebook's folder."""

    def __init__(self, folder: Path, code: JobCode, sources: list[Path]) -> None:
        """`sources` are the folders of the user's code that are on the kernel's path."""
        self._folder = folder
        self._import_roots = [
            (folder / text, text) for text in ["", *_sys_path_guesses(code)] if os.path.isdir(folder / text)
        ]
        """The folders that modules are imported from, each with the prefix of its files' names in a pod."""
        self._import_roots += [(source, "") for source in sources]

    def module_files(self, name: str, imported: bool) -> dict[str, Path]:
        """The files of the user's top-level module or package of this name, if there is one.

        A name that is not `imported`, but stands in a string, can only be a file beside the notebook.
        """
        roots = self._import_roots if imported and name != "kale_ext" else self._import_roots[:1]
        for root, prefix in roots:
            candidates = [f"{name}.py"]
            if imported:
                candidates += iglob(f"{escape(name)}.*.so", root_dir=root)
            files = [file for file in candidates if os.path.isfile(root / file)]
            if imported and os.path.isdir(root / name) and any((root / name).rglob("*.py")):
                files += islice(self._files_under(name, root), MAX_FILES + 1)
            if files:
                return {normalized(os.path.join(prefix, file)): root / file for file in files}
        return {}

    def matching(self, pattern: str) -> list[str]:
        """The paths that match a pattern in which only `*` and `**` are special.

        A text with no `*` is returned as it is, whether or not that path exists.
        """
        if "*" not in pattern:
            return [pattern]
        escaped = "*".join(map(escape, pattern.replace("**", "\0").split("*"))).replace("\0", "**")
        return sorted(islice(iglob(escaped, root_dir=self._folder, recursive=True), MAX_FILES + 1))

    def files_in(self, matches: Iterable[str]) -> dict[str, Path]:
        """The files that these paths are or contain, by name, up to one more than a package may hold."""
        names = (name for match in matches for name in self._files_under(match, self._folder))
        return {name: self._folder / name for name in map(normalized, islice(names, MAX_FILES + 1))}

    def _files_under(self, name: str, root: Path) -> Iterator[str]:
        """`name` if it is a file. For a folder that does not hold the notebook, all that is in it."""
        path = root / name
        if _IGNORED.search(name):
            return
        if os.path.isfile(path):
            yield name
        elif os.path.isdir(path) and not self._folder.resolve().is_relative_to(path.resolve()):
            yield from _walk(path, name)


def is_ignored(name: str) -> bool:
    """Whether a path belongs to a tool, such as Git or Jupyter, and so never goes into a package."""
    return bool(_IGNORED.search(name))


def _walk(path: Path, name: str) -> Iterator[str]:
    """The files and empty folders below `path`, as paths that start with `name`."""
    for parent, folders, files in os.walk(path, followlinks=True):
        parent_name = os.path.join(name, os.path.relpath(parent, path))
        real = Path(parent).resolve()
        # A link to a folder above would be followed without end.
        folders[:] = sorted(
            folder
            for folder in folders
            if not _IGNORED.search(folder) and not real.is_relative_to((real / folder).resolve())
        )
        is_empty = not folders and all(map(_PLACEHOLDER_FILE.fullmatch, files))
        if is_empty and parent != str(path):
            yield parent_name
            continue
        for file in sorted(files):
            file_name = os.path.join(parent_name, file)
            if os.path.isfile(real / file) and not _IGNORED.search(file_name):
                yield file_name


def _sys_path_guesses(code: JobCode) -> list[str]:
    """The folders that the notebook may add to `sys.path`: every string in the code that mentions it."""
    mentions = [
        snippet.references
        for snippet in code.all_snippets
        if "sys" in snippet.references.names and "path" in snippet.references.attributes
    ]
    texts = {text for references in mentions for text in references.texts}
    # As in `sys.path.append(str(Path.cwd().parent))`
    if any(references.attributes & GOES_UP for references in mentions):
        texts |= {"..", *(f"../{text}" for text in texts)}
    return sorted(texts)
