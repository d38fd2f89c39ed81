"""Writes a file where the user asks for it, and never over other work unless `force` is given.

Every command, API call and RPC method that writes outside `.kale/` does so through `OutputFile`.
"""

import os
import re
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kale_ext.model.errors import UsageError
from kale_ext.util.atomic_write import write_atomically

MAX_BYTES_SEARCHED = 2_000_000
_REMEDY = "Name another place, or replace it with --force (`force` in Python and RPC)."


@dataclass(frozen=True, slots=True)
class FileKind:
    """What a writer writes, and how it knows an earlier output of its own."""

    name: str
    """Completes "The file is not ...", as in "a report of kale-ext"."""
    recognizes: Callable[[Path], bool]
    """Is given a regular file that is not empty."""


def starts_with(pattern: bytes) -> Callable[[Path], bool]:
    """A test of whether a file's start matches a regular expression, in which a dot matches any byte."""

    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(MAX_BYTES_SEARCHED), re.DOTALL))

    return matches


@dataclass(frozen=True, slots=True)
class OutputFile:
    """A file that is to be written. Call `check` before the work, and `write` after it."""

    path: Path
    kind: FileKind
    force: bool = False
    follows_link: bool = True
    """False where the user named only the folder. A link is then replaced, and its target stays."""

    def check(self) -> None:
        """Raise UsageError if the file cannot be written, or if that would replace other work."""
        try:
            self._check_place()
            if not self.force and os.path.exists(self.path):
                self._check_content()
        except OSError as error:
            raise UsageError(f"Cannot write {self.path}: {error.strerror}.") from None
        except ValueError:
            raise UsageError(f"No file can be named {str(self.path)!r}.") from None

    def write(self, data: bytes, private: bool = False) -> None:
        """Check again, as the work may have made such a file, and write atomically. Raises UsageError.

        A file that is there already keeps its permissions, unless the data is `private`.
        """
        self.check()
        target = self._target()
        try:
            is_file = os.path.isfile(target) and not os.path.islink(target)
            mode = stat.S_IMODE(target.stat().st_mode) if is_file else None
            write_atomically(target, data, durable=True, mode=0o600 if private else mode)
        except OSError as error:
            raise UsageError(f"Cannot write {self.path}: {error.strerror}.") from None

    def _target(self) -> Path:
        return Path(os.path.realpath(self.path)) if self.follows_link else self.path.absolute()

    def _check_place(self) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            status = self.path.stat()
            if stat.S_ISDIR(status.st_mode):
                raise UsageError(f"{self.path} is a folder. Name a file.")
            if not stat.S_ISREG(status.st_mode):
                raise UsageError(f"{self.path} is a pipe, socket or device. Name a file.")
            if _is_printed_to(status):
                raise UsageError(f"{self.path} is where this command prints. Name another file.")
        folder = next(parent for parent in self._target().parents if os.path.exists(parent))
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise UsageError(f"Cannot write {self.path}: {folder} is not a writable folder.")

    def _check_content(self) -> None:
        status = self.path.stat()
        if not status.st_mode & 0o222 or not os.access(self.path, os.W_OK):
            raise UsageError(f"{self.path} is write-protected. {_REMEDY}")
        if status.st_size and not self.kind.recognizes(self.path):
            raise UsageError(f"{self.path} exists, and is not {self.kind.name}. {_REMEDY}")


def _is_printed_to(status: os.stat_result) -> bool:
    """Whether standard output or error is redirected to this file, so that `/dev/stdout` may lead to it."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(status, os.fstat(descriptor)):
                return True
    return False
