"""Writes a notebook where the user asks for it, and tells an earlier output from someone's work.

Both are notebooks. So a copy that we write notes a digest of its cells, which any later edit makes wrong.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from xxhash import xxh3_64_hexdigest

from kale_ext.model.errors import UnreadableNotebookError, UsageError
from kale_ext.notebook.file_formats import is_script, notebook_text, read_notebook
from kale_ext.notebook.normalize import Json
from kale_ext.notebook.settings import METADATA_KEY
from kale_ext.notebook.tags import tags_of
from kale_ext.output_file import FileKind, OutputFile

COPY_KEY = "kale_ext_copy"
"""The key, in a notebook's metadata, of the note that it is a copy."""
_OTHER_DOCUMENTS = (".pdf", ".md", ".tex", ".rst", ".docx")
"""Those that a user may expect of nbconvert. A notebook's JSON under such a name would open nowhere."""


@dataclass(frozen=True, slots=True)
class NotebookOutput:
    """Where a version of the notebook at `source` is to be written, in the format that the name says."""

    path: Path
    source: Path
    kind: Literal["executed", "tagged"]
    force: bool
    is_from_file: bool
    """Whether the content was read from `source`. If so, what differs there now is a later edit."""

    @property
    def is_in_place(self) -> bool:
        return os.path.realpath(self.path) == os.path.realpath(self.source)

    def check(self, content: Json) -> None:
        """Raise UsageError if a notebook with these cells cannot, or must not, be written here."""
        self._file(content).check()
        if self.kind == "executed" and is_script(self.path):
            raise UsageError(f"{self.path.name} is a script, which holds no outputs. Name an .ipynb file.")
        if self.kind == "executed" and self.path.suffix.lower() in _OTHER_DOCUMENTS:
            raise UsageError(
                f"{self.path.name} cannot be written. Name an .ipynb file, or an .html file for a report."
            )

    def write(self, content: Json) -> None:
        """Check again, and write. Raises UsageError."""
        self.check(content)
        if not self.is_in_place:
            note = {"kind": self.kind, "cells": _digest_of(content)}
            content = {**content, "metadata": {**content["metadata"], COPY_KEY: note}}
        # Half a surrogate pair has no UTF-8 form, and its escape is valid JSON.
        self._file(content).write(notebook_text(content, self.path).encode(errors="backslashreplace"))

    def _file(self, content: Json) -> OutputFile:
        name = "as it was read" if self.is_in_place else "this notebook, nor an unedited output of kale-ext"
        return OutputFile(self.path, FileKind(name, lambda path: self._may_replace(content)), self.force)

    def _may_replace(self, new: Json) -> bool:
        try:
            old = read_notebook(self.path)
        except UnreadableNotebookError:
            return False
        if self.is_in_place:
            return not self.is_from_file or _is_contained(old, new)
        return _is_unedited_copy(old, new) or _is_contained(old, new)


def _is_unedited_copy(old: Json, new: Json) -> bool:
    """Whether we wrote `old`, and nobody has worked on it since.

    A tagged copy often takes its original's place, so it counts only as a copy of much the same cells.
    """
    note = old["metadata"].get(COPY_KEY)
    if not isinstance(note, dict) or note.get("cells") != _digest_of(old):
        return False
    before, after = ({source for source, _ in _cells_of(each)} for each in (old, new))
    return note.get("kind") == "executed" or 2 * len(before & after) >= len(before)


def _is_contained(old: Json, new: Json) -> bool:
    """Whether `new` has all the cells, tags and settings of `old`, but for the metrics that `split` sets."""
    tags: dict[str, set[str]] = {}
    for source, its_tags in _cells_of(new):
        tags.setdefault(source, set()).update(its_tags)
    has_cells = all(source in tags and tags[source].issuperset(wanted) for source, wanted in _cells_of(old))
    settings = _settings_of(new)
    kept = (
        key in settings and settings[key] == value
        for key, value in _settings_of(old).items()
        if key != "metrics"
    )
    return has_cells and all(kept)


def _cells_of(content: Json) -> list[tuple[str, list[str]]]:
    """The text and tags of each cell that has any, without the spaces that a percent script loses."""
    cells = (
        ("\n".join(map(str.rstrip, cell["source"].strip().splitlines())), tags_of(cell))
        for cell in content["cells"]
    )
    return [(source, tags) for source, tags in cells if source or tags]


def _settings_of(content: Json) -> Json:
    settings = content["metadata"].get(METADATA_KEY)
    return settings if isinstance(settings, dict) else {}


def _digest_of(content: Json) -> str:
    return xxh3_64_hexdigest(json.dumps([_cells_of(content), _settings_of(content)], sort_keys=True).encode())
