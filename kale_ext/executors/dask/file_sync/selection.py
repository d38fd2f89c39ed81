"""Chooses which files of the notebook's folder a part is sent."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from kale_ext.model.task import Task
from kale_ext.model.traces import is_in_packages

_WORD = re.compile(r"[\w./-]+")


class FileSelection:
    """The files for one task: modules, paths that analysis saw or the code names, and those found missing."""

    def __init__(self, task: Task, learned: set[str]) -> None:
        code_spans = (*task.part.code_spans, *(replayable.span for replayable in task.replayables))
        texts = (*(span.source for span in code_spans), *task.parameters.values())
        self._words = {os.path.normpath(word) for text in texts for word in _WORD.findall(text)}
        # A pattern that could be any file says nothing.
        self._patterns = [os.path.normpath(each) for each in task.part.files if re.search(r"\w", each)]
        self._learned = learned

    def _is_named(self, path: str) -> bool:
        """Whether the path was learned, or fits a pattern that analysis saw.

        A pattern may name a folder, as for a Parquet data set. Only its own name gets a hidden file.
        """
        is_hidden = "/." in f"/{path}"
        return path in self._learned or any(
            path == pattern
            or (not is_hidden and (fnmatchcase(path, pattern) or path.startswith(f"{pattern}/")))
            for pattern in self._patterns
        )

    def _is_below_learned(self, path: str) -> bool:
        return not self._learned.isdisjoint(map(str, PurePosixPath(path).parents))

    def includes(self, path: str) -> bool:
        return (
            path.endswith((".py", ".so"))
            or is_in_packages(path)
            or path in self._words
            or self._is_named(path)
            or self._is_below_learned(path)
        )

    def leads_into(self, folder: str) -> bool:
        """Whether a selected path may lie inside the folder."""
        named = (*self._patterns, *self._learned)
        return any(f"{path}/".startswith(f"{folder}/") for path in named) or self._is_below_learned(folder)
