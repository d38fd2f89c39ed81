"""The statement cache on disk: a folder for each slow statement's code, and a file for each execution."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kale_ext.model.statement_cache import STATEMENT_FORMAT, StatementEntry
from kale_ext.store.trust.signing import is_signed_json, signed_json
from kale_ext.util.atomic_write import write_atomically
from kale_ext.util.folder_listing import names_in_folder
from kale_ext.util.json_codec import decode, encode

STATEMENTS_FOLDER = "statements"
"""The name of the folder, in a notebook's cache."""

_SUBJECT = "statement entry"
_LATEST = "latest"


class StatementEntries:
    """The entries of one notebook's statements that this user signed. `code` is a statement's digest."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def slow_code(self) -> set[str]:
        """The statements that have been slow."""
        return set(names_in_folder(self._folder))

    def of(self, code: str, key: str) -> Iterator[tuple[str, StatementEntry]]:
        """The entries with this key, each with its name."""
        for file in names_in_folder(self._folder / code):
            if file.startswith(key) and (entry := self._read(code, name := file.removesuffix(".json"))):
                yield name, entry

    def changed_since(self, moment: float) -> Iterator[StatementEntry]:
        """The entries that have been saved since about this time."""
        for code in self.slow_code():
            with suppress(OSError):
                if (self._folder / code).stat().st_mtime >= moment - 2:
                    files = [name for name in names_in_folder(self._folder / code) if name.endswith(".json")]
                    names = (name.removesuffix(".json") for name in files)
                    new = (name for name in names if self._path(code, name).stat().st_mtime >= moment - 2)
                    yield from filter(None, (self._read(code, name) for name in new))

    def latest(self, code: str) -> StatementEntry | None:
        """What the statement read when it last ran, and how long it took."""
        return self._read(code, _LATEST)

    def set_latest(self, code: str, entry: StatementEntry) -> None:
        self.add(code, _LATEST, entry)

    def add(self, code: str, name: str, entry: StatementEntry) -> None:
        """Store an entry. Its name starts with its key."""
        write_atomically(self._path(code, name), signed_json(_SUBJECT, encode(entry)))

    def mark_used(self, code: str, name: str) -> None:
        with suppress(OSError):
            os.utime(self._path(code, name))

    def remove(self, code: str, name: str) -> None:
        self._path(code, name).unlink(missing_ok=True)

    def _path(self, code: str, name: str) -> Path:
        return self._folder / code / f"{name}.json"

    def _read(self, code: str, name: str) -> StatementEntry | None:
        with suppress(OSError, ValueError, LookupError, TypeError):
            text = self._path(code, name).read_bytes()
            if is_signed_json(_SUBJECT, text) and (data := json.loads(text))["format"] == STATEMENT_FORMAT:
                return decode(StatementEntry, data)
        return None
