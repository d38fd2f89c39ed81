"""Looks at the files and modules around a notebook. Any text may be asked about."""

import os
import re
from collections.abc import Iterable, Iterator
from glob import escape, iglob
from itertools import islice
from pathlib import Path

from kale_ext.kubeflow.bundle.generated_files import normal
from kale_ext.kubeflow.bundle.job_code import JobCode

MAX_FILES = 2000
_NEVER = re.compile(
    r"(^|/)(\.kale|\.git\w*|\.ipynb_checkpoints|__pycache__|\.DS_Store|\.keep|\.venv)(/|$)"
    r"|\.pipeline\.(py|yaml)$"
)


class ProjectFiles:
    def __init__(self, folder: Path, code: JobCode, sources: list[Path]) -> None:
        """`sources` are the folders of the user's code that are on the kernel's path."""
        self._folder = folder
        adding = [
            s.references
            for s in code.everything
            if "sys" in s.references.names and "path" in s.references.attributes
        ]
        texts = {text for each in adding for text in each.texts}
        # As in `sys.path.append(str(Path.cwd().parent))`
        if any(each.attributes & {"parent", "parents", "dirname", "pardir"} for each in adding):
            texts |= {"..", *(f"../{text}" for text in texts)}
        self._homes = [(folder / text, text) for text in ["", *sorted(texts)] if os.path.isdir(folder / text)]
        self._homes += [(source, "") for source in sources]

    def module(self, name: str, imported: bool) -> dict[str, Path]:
        """A name that is not `imported`, but stands in a string, can only be a file beside the notebook."""
        for home, prefix in self._homes if imported and name != "kale_ext" else self._homes[:1]:
            names = [f"{name}.py", *(iglob(f"{escape(name)}.*.so", root_dir=home) if imported else ())]
            names = [inner for inner in names if os.path.isfile(home / inner)]
            if imported and os.path.isdir(home / name) and any(islice((home / name).rglob("*.py"), 1)):
                names += islice(self._under(name, home), MAX_FILES + 1)
            if names:
                return {normal(os.path.join(prefix, inner)): home / inner for inner in names}
        return {}

    def matching(self, pattern: str) -> list[str]:
        if "*" not in pattern:
            return [pattern]
        wild = "*".join(map(escape, pattern.replace("**", "\0").split("*"))).replace("\0", "**")
        return sorted(islice(iglob(wild, root_dir=self._folder, recursive=True), MAX_FILES + 1))

    def files_in(self, matches: Iterable[str]) -> dict[str, Path]:
        """It stops at one more than a package may hold."""
        names = (name for match in matches for name in self._under(match, self._folder))
        return {name: self._folder / name for name in map(normal, islice(names, MAX_FILES + 1))}

    def _under(self, name: str, home: Path) -> Iterator[str]:
        path = home / name
        if _NEVER.search(name):
            return
        if os.path.isfile(path):
            yield name
        elif os.path.isdir(path) and not self._folder.resolve().is_relative_to(path.resolve()):
            for parent, folders, files in os.walk(path, followlinks=True):
                inside, real = os.path.join(name, os.path.relpath(parent, path)), Path(parent).resolve()
                kept = (inner for inner in folders if not _NEVER.search(inner))
                folders[:] = sorted(
                    inner for inner in kept if not real.is_relative_to((real / inner).resolve())
                )
                names = [os.path.join(inside, file) for file in sorted(files) if os.path.isfile(real / file)]
                is_empty = not folders and all(re.fullmatch(r"\.\w*keep|\.DS_Store", file) for file in files)
                yield from (
                    [inside]
                    if is_empty and parent != str(path)
                    else (n for n in names if not _NEVER.search(n))
                )
