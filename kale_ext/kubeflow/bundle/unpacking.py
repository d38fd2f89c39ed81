"""Reads the files inside archives and compressed files, so that those can be searched for secrets too."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any

MAX_UNPACKED_BYTES = 1_000_000_000
"""The most that is read from one archive. It bounds the time that the search takes."""
PIECE_BYTES = 8_000_000
_OVERLAP_BYTES = 64_000
"""How much of a piece the next one repeats, so that no secret is seen only in halves."""
_MAX_DEPTH = 20
_COMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_ZIP_MARK = b"PK\x03\x04"
_TAR_MARK_OFFSET = 257
_UNREADABLE = (
    OSError,
    EOFError,
    ValueError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
)


class TooLargeError(Exception):
    """An archive holds more than `MAX_UNPACKED_BYTES`, or than the temporary folder has room for."""


def pieces_within(name: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    """The files in an archive, at any depth, as names with pieces of content. Nothing for another file.

    A large file comes in several pieces, so that it need not fit in memory.
    """
    room = MAX_UNPACKED_BYTES
    for inner_name, piece in _pieces(name, io.BytesIO(content), 0):
        if (room := room - len(piece)) < 0:
            raise TooLargeError
        yield inner_name, piece


def _pieces(name: str, archive: IO[bytes], depth: int) -> Iterator[tuple[str, bytes]]:
    if depth > _MAX_DEPTH:
        raise TooLargeError
    for inner_name, file in _opened_members(name, archive):
        with file, SpooledTemporaryFile(PIECE_BYTES) as copy:
            piece = _next_piece(file)
            is_archive = piece.startswith((_ZIP_MARK, *_COMPRESSORS)) or _is_tar(piece)
            yield inner_name, piece
            while piece:
                if is_archive:
                    _keep(piece, copy)
                overlap, piece = piece[-_OVERLAP_BYTES:], _next_piece(file)
                if piece:
                    yield inner_name, overlap + piece
            if is_archive:
                yield from _pieces(inner_name, copy, depth + 1)


def _next_piece(file: io.BufferedIOBase) -> bytes:
    """Up to `PIECE_BYTES` of a file. A damaged one is read as far as it can be."""
    piece = bytearray()
    with suppress(*_UNREADABLE):
        while len(piece) < PIECE_BYTES and (more := file.read1(PIECE_BYTES - len(piece))):
            piece += more
    return bytes(piece)


def _keep(piece: bytes, copy: IO[bytes]) -> None:
    try:
        copy.write(piece)
        copy.flush()
    except OSError:
        raise TooLargeError from None


def _is_tar(start: bytes) -> bool:
    return start.startswith(b"ustar", _TAR_MARK_OFFSET)


def _opened_members(name: str, archive: IO[bytes]) -> Iterator[tuple[str, Any]]:
    """Goes by the content, as formats such as `.npz` and `.xlsx` are archives too."""
    archive.seek(0)
    start = archive.read(tarfile.BLOCKSIZE)
    archive.seek(0)
    with suppress(*_UNREADABLE):
        if start.startswith(_ZIP_MARK):
            with zipfile.ZipFile(archive) as zipped:
                for info in (each for each in zipped.infolist() if not each.is_dir()):
                    with suppress(RuntimeError):  # It is encrypted, or packed by an unknown method.
                        yield info.filename, zipped.open(info)
        elif _is_tar(start):
            with tarfile.open(fileobj=archive, mode="r:") as tar:
                yield from ((member.name, tar.extractfile(member)) for member in tar if member.isfile())
        elif mark := next(filter(start.startswith, _COMPRESSORS), None):
            yield os.path.splitext(name)[0], _COMPRESSORS[mark](archive)
