"""Finds the random name of a temporary file in a result, where it would be the same in the next run."""

import mmap
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from kale_ext.model.traces import Traces
from kale_ext.store.blobs import Blobs, has_file
from kale_ext.util.file_state import ABSENT
from kale_ext.worker.tracing.audit_hook import listen
from kale_ext.worker.tracing.callers import caller
from kale_ext.worker.tracing.imports import Imports

KEEPS_A_NAME = "keeps the random name of a temporary file"

_RANDOM_CHARACTERS = 8
_MAX_NAMES = 100
"""A search for more would take too long, so any result then counts as having one."""


class TemporaryNames:
    """The names of the temporary files and folders that the user's code has made in the present part."""

    def __init__(self, imports: Imports) -> None:
        self._imports = imports
        self._folder = Path.cwd()
        self.names: list[bytes] = []
        listen(["tempfile.mkstemp", "tempfile.mkdtemp"], self._note)

    def _note(self, event: str, arguments: tuple[str | bytes, ...]) -> None:
        if caller(self._imports).is_user:
            stem = os.path.splitext(os.path.basename(os.fsencode(arguments[0])))[0]
            self.names.append(stem[-_RANDOM_CHARACTERS:])

    def are_left_in(self, variables: Mapping[str, object], source: str) -> bool:
        """Whether a variable has one of the names, so that the code may have computed with it.

        The target of a `with` statement, and a path inside a temporary folder, are only there to be opened.
        """
        if not self.names:
            return False
        pattern = re.compile(b"(%b)(?![/\\\\])" % b"|".join(map(re.escape, self.names)))
        targets = re.findall(r"\bas +(\w+)", source)
        texts = (value for name, value in variables.items() if type(value) is str and name not in targets)
        return any(pattern.search(text.encode(errors="replace")) for text in texts)

    def are_in(self, digests: Iterable[str], blobs: Blobs, traces: Traces, since: int = 0) -> bool:
        """Whether saved values or written files have one of the names, from the one numbered `since` on."""
        if not (names := self.names[since:]):
            return False
        files = [self._folder / name for name in traces.output_files]
        texts = [os.fsencode(name) for name, state in traces.output_files.items() if state != ABSENT]
        for digest in digests:
            if has_file(digest):
                files.append(blobs.path(digest))
            else:
                texts.append(blobs.read(digest))
        if len(names) > _MAX_NAMES or any(name in text for name in names for text in texts):
            return True
        return any(_has(file, names) for file in files)


def _has(path: Path, names: list[bytes]) -> bool:
    with suppress(OSError, ValueError):  # An empty file cannot be mapped.
        if path.is_file():
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                return any(content.find(name) >= 0 for name in names)
    return False
