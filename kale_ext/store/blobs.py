"""Bytes, stored under their digest."""

import mmap
import os
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from xxhash import xxh3_128_hexdigest

from kale_ext.model.manifest import Manifest
from kale_ext.util.atomic_write import write_atomically

SUPPLIER = ".supplier"
"""In a folder of blobs: a link to the socket of a process that can fetch those that are not there."""
_INLINE = "="
_INLINE_UP_TO = 160
"""A blob this small is its own name, which spares a file for every number and flag."""


class MissingBlobError(Exception):
    """A blob is absent or damaged."""

    def __init__(self, digest: str, message: str) -> None:
        super().__init__(message)
        self.digest = digest
        self.part: str | None = None
        """The part that saved it, where that is known."""


def digest_of(data: bytes | memoryview) -> str:
    return xxh3_128_hexdigest(data)


def has_file(digest: str) -> bool:
    return not digest.startswith(_INLINE)


def blobs_in(manifest: Manifest) -> list[str]:
    """Those that are files."""
    digests = [digest for segment in manifest.segments.values() for digest in segment.blobs]
    digests += (move.table for move in manifest.moves.values() if move.table)
    return list(dict.fromkeys(filter(has_file, digests)))


class Blobs:
    """Reads from any of `folders`, and writes to the first."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders

    def put(self, data: bytes | memoryview) -> str:
        if len(data) <= _INLINE_UP_TO:
            return _INLINE + b64encode(data).decode()
        digest = digest_of(data)
        path = self._folders[0] / digest
        if self.claim([digest]).get(digest) != len(data):
            write_atomically(path, data)
        return digest

    def claim(self, digests: Iterable[str]) -> dict[str, int]:
        """The sizes of those in the first folder. `gc` spares what was touched since a live run began."""
        sizes = {}
        for digest in digests:
            with suppress(OSError):
                with suppress(PermissionError):  # A colleague's file
                    os.utime(self._folders[0] / digest)
                sizes[digest] = (self._folders[0] / digest).stat().st_size
        return sizes

    def path(self, digest: str) -> Path:
        for folder in self._folders:
            if (path := folder / digest).exists():
                return path
        if self._folders and (self._folders[0] / SUPPLIER).is_symlink():
            from kale_ext.store.remote import ask_supplier

            return ask_supplier(self._folders[0], digest)
        raise MissingBlobError(digest, f"blob {digest} is not in the store")

    def read(self, digest: str) -> bytes:
        if not has_file(digest):
            return b64decode(digest[1:])
        with self._opened(digest) as file:
            data = file.read()
        self._check(digest, data)
        return data

    def _opened(self, digest: str) -> BinaryIO:
        try:
            return self.path(digest).open("rb")
        except FileNotFoundError:  # Another process has just found it damaged.
            raise MissingBlobError(digest, f"blob {digest} is not in the store") from None

    def _check(self, digest: str, data: bytes | mmap.mmap) -> None:
        if digest_of(memoryview(data)) != digest:
            with suppress(OSError):  # So that saving the value again mends it
                self.path(digest).unlink()
            raise MissingBlobError(digest, f"blob {digest} is damaged")

    def drop_damaged(self, digests: Iterable[str]) -> None:
        """`put` goes by size alone, so it would leave them as they are."""
        for digest in self.claim(digests):
            with suppress(MissingBlobError, OSError):
                self.map(digest).close()

    def map(self, digest: str) -> mmap.mmap:
        """Writable memory that shares pages with the file until they are written to."""
        with self._opened(digest) as file:
            is_empty = not os.fstat(file.fileno()).st_size
            mapped = mmap.mmap(-1, 1) if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        self._check(digest, mapped)
        return mapped
