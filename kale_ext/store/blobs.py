"""Content-addressed storage: each blob of bytes is a file that is named by its digest."""

import mmap
import os
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from kale_ext.masking.holes import has_holes, split_holes, with_holes
from kale_ext.masking.secrets import MissingSecretError, Secrets
from kale_ext.model.manifest import Manifest
from kale_ext.util.atomic_write import write_atomically
from kale_ext.util.xxh import xxh3_128_hexdigest

SUPPLIER = ".supplier"
"""The name of a link, in a folder of blobs, to the socket of a process that can fetch missing blobs."""
_INLINE = "="
_MAX_INLINE_BYTES = 160
"""A blob this small is encoded in its own name, which spares a file for every number and flag."""


class MissingBlobError(Exception):
    """A blob is absent or damaged, or a secret that it held cannot be put back."""

    def __init__(self, digest: str, message: str) -> None:
        super().__init__(message)
        self.digest = digest
        self.part: str | None = None
        """The part that saved it, where that is known."""


def digest_of(data: bytes | memoryview) -> str:
    return xxh3_128_hexdigest(data)


def has_file(digest: str) -> bool:
    """Whether a blob is stored as a file, and not inline in its name."""
    return not digest.startswith(_INLINE)


def blobs_in(manifest: Manifest) -> list[str]:
    """The digests of the blobs that a manifest's part saved as files."""
    digests = [digest for segment in manifest.segments.values() for digest in segment.blobs]
    digests += (move.table for move in manifest.moves.values() if move.table)
    return list(dict.fromkeys(filter(has_file, digests)))


class Blobs:
    """A store of blobs, which reads from any of `folders` and writes to the first.

    `secrets` are masked in what is stored, and put back from their sources in what is read. A digest is
    that of the masked bytes.
    """

    def __init__(self, folders: Sequence[Path], secrets: Secrets | None = None) -> None:
        self._folders = folders
        self.secrets = Secrets(Path(), {}) if secrets is None else secrets

    def put(self, data: bytes | memoryview, may_hold_secret: bool = True) -> str:
        """Store the data unless it is there already, and return its digest. Raises DerivedSecretError."""
        if may_hold_secret and (found := self.secrets.mask(data, is_stored_value=True)):
            data = memoryview(with_holes(*found))
        if len(data) <= _MAX_INLINE_BYTES:
            return _INLINE + b64encode(data).decode()
        digest = digest_of(data)
        path = self._folders[0] / digest
        if self.claim([digest]).get(digest) != len(data):
            write_atomically(path, data)
        return digest

    def claim(self, digests: Iterable[str]) -> dict[str, int]:
        """Mark blobs as in use, and return the sizes of those that are in the first folder.

        A claim touches the file, and `gc` spares what was touched since a live run began.
        """
        sizes = {}
        for digest in digests:
            with suppress(OSError):
                with suppress(PermissionError):  # A colleague's file
                    os.utime(self._folders[0] / digest)
                sizes[digest] = (self._folders[0] / digest).stat().st_size
        return sizes

    def path(self, digest: str) -> Path:
        """The file of a blob. Raises MissingBlobError if no folder has it, and no supplier can fetch it."""
        for folder in self._folders:
            path = folder / digest
            if path.exists():
                return path
        if self._folders and (self._folders[0] / SUPPLIER).is_symlink():
            # A step turns out to need a blob that was not fetched for it.
            problem = ask_supplier(self._folders[0], digest)
            if not (self._folders[0] / digest).exists():
                raise MissingBlobError(digest, problem)
            return self._folders[0] / digest
        raise MissingBlobError(digest, f"blob {digest} is not in the store")

    def read(self, digest: str) -> bytes:
        """A blob's bytes, checked against its digest. Raises MissingBlobError if it is absent or damaged."""
        if has_file(digest):
            with self._open(digest) as file:
                data = file.read()
            self._check(digest, data)
        else:
            data = b64decode(digest[1:])
        return bytes(self._filled(digest, data)) if has_holes(data) else data

    def _filled(self, digest: str, data: bytes | memoryview) -> bytearray:
        whole, holes = split_holes(data)
        try:
            self.secrets.fill(whole, holes)
        except MissingSecretError as error:
            raise MissingBlobError(digest, str(error)) from error
        return whole

    def _open(self, digest: str) -> BinaryIO:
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
        """Remove those of these blobs that are damaged. `put` goes by size alone, so it would keep them."""
        for digest in self.claim(digests):
            with suppress(MissingBlobError, OSError):
                self._map(digest).close()

    def map(self, digest: str) -> mmap.mmap | bytearray:
        """A blob as writable memory, which shares pages with the file until they are written to.

        One that held a secret is a copy.
        """
        mapped = self._map(digest)
        with memoryview(mapped) as view:
            return self._filled(digest, view) if has_holes(view) else mapped

    def _map(self, digest: str) -> mmap.mmap:
        with self._open(digest) as file:
            is_empty = not os.fstat(file.fileno()).st_size
            mapped = mmap.mmap(-1, 1) if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        self._check(digest, mapped)
        return mapped


def ask_supplier(folder: Path, *words: str) -> str:
    """Send a folder's supplier a request, and return what went wrong, if anything.

    A digest alone fetches that blob. A note's file name, its word and any digests upload those.
    """
    import socket

    with socket.socket(socket.AF_UNIX) as supplier:
        supplier.connect(os.readlink(folder / SUPPLIER))
        supplier.sendall(f"{' '.join(words)}\n".encode())
        with supplier.makefile(encoding="utf-8") as reply:
            return reply.read()
