"""Notes: small records by which the processes of one run tell each other something, across machines.

A note is written once and never changes, so it lies among the blobs, reaches other machines as they do, and
is removed by `gc` as a blob that nothing refers to.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kale_ext.store.blobs import SUPPLIER, Blobs, MissingBlobError, ask_supplier, digest_of, has_file
from kale_ext.util.atomic_write import temporary_name


class Notes:
    """The notes on one topic. Each is a single word."""

    def __init__(self, folder: Path, topic: str) -> None:
        """`folder` is that of the blobs."""
        self._folder = folder
        self._topic = topic

    def read(self, name: str) -> str | None:
        """None if there is no such note yet, or the store cannot be reached."""
        with suppress(MissingBlobError, OSError, ValueError):
            return Blobs([self._folder]).path(self._file_name(name)).read_text(encoding="ascii")
        return None

    def add(self, name: str, word: str, blobs: Iterable[str] = ()) -> str | None:
        """Write a note unless there is one of that name, and return what `read` then gives.

        Whoever can read the note can also read these blobs.
        """
        with suppress(OSError):
            if (self._folder / SUPPLIER).is_symlink():
                ask_supplier(self._folder, self._file_name(name), word, *filter(has_file, blobs))
            else:
                self._write_once(self._folder / self._file_name(name), word)
        return self.read(name)

    def _file_name(self, name: str) -> str:
        return digest_of(f"{self._topic} {name}".encode())

    def _write_once(self, path: Path, word: str) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        draft = self._folder / temporary_name()
        try:
            draft.write_text(word, encoding="ascii")
            os.link(draft, path)
        except PermissionError:  # A disk without hard links
            if not path.exists():
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
