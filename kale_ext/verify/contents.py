"""What a file holds, as lines to compare. Two files with the same content give the same lines.

A format is known by its first bytes, and what it notes about the time of writing is left out.
"""

import bz2
import gzip
import io
import lzma
import pickletools
import re
import shutil
import sqlite3
import struct
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, Any

from xxhash import xxh3_64, xxh3_64_hexdigest

from kale_ext.verify.markup import markup_lines, without_xml_dates

SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")
"""What SQLite adds to a database's name for its side files, which are compared as part of the database."""

_MAX_PARSED_BYTES = 64 << 20
"""Longer content is compared by its digest."""
_MAX_LINES = 100_000
"""Further lines are compared by their digest."""
_MAX_NESTING = 4
_SQLITE = b"SQLite format 3\0"
_PNG_NOTES = (b"tEXt", b"zTXt", b"iTXt", b"tIME")
_PDF_NOTES = re.compile(
    rb"/(CreationDate|ModDate) ?\([^)]*\)|/ID\s*\[[^\]]*\]|<xmp:\w+Date>[^<]*|<xmpMM:\w+ID>[^<]*"
)
_PICKLED_ATOMS = re.compile("UNICODE|BYTES|STRING")


def is_database(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE
    return False


def file_lines(path: Path) -> list[str]:
    """The lines of a regular file."""
    if is_database(path):
        with suppress(sqlite3.Error):
            return _capped(_database_lines(path))
    with path.open("rb") as file:
        return _capped(_stream_lines(file, path.name, 0))


def content_lines(data: bytes, name: str = "", depth: int = 0) -> list[str]:
    """The lines of some content. `depth` counts the archives that it is in."""
    for pattern, reader in _READERS:
        if depth < _MAX_NESTING and re.match(pattern, data, re.DOTALL):
            with suppress(Exception):  # Each parser has its own errors for damaged content.
                return list(reader(data, name, depth + 1))
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return _text_lines(data.decode(), name)
    return [_binary(data)]


def _binary(data: bytes) -> str:
    return f"[{len(data)} bytes, digest {xxh3_64_hexdigest(data)}]"


def _capped(lines: Iterator[str]) -> list[str]:
    kept: list[str] = []
    rest = xxh3_64()
    for line in lines:
        if len(kept) < _MAX_LINES:
            kept.append(line)
        else:
            rest.update(f"{line}\n".encode(errors="backslashreplace"))
    return kept if len(kept) < _MAX_LINES else [*kept, f"[further lines, digest {rest.hexdigest()}]"]


def _stream_lines(stream: IO[bytes] | io.BufferedIOBase, name: str, depth: int) -> Iterator[str]:
    data = stream.read(_MAX_PARSED_BYTES)
    if len(data) < _MAX_PARSED_BYTES:
        yield from content_lines(data, name, depth)
        return
    hasher = xxh3_64(data)
    while block := stream.read(1 << 20):
        hasher.update(block)
    yield f"[large content, digest {hasher.hexdigest()}]"


def _text_lines(text: str, name: str) -> list[str]:
    if name.endswith((".html", ".htm", ".svg")):
        return markup_lines(text)
    return (without_xml_dates(text) if name.endswith(".xml") else text).split("\n")


def _database_lines(path: Path) -> Iterator[str]:
    """The database as SQL. A copy is read, as even a reader may change the side files."""
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("", *SQLITE_SIDE_FILES):
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{path}{suffix}", f"{folder}/copy{suffix}")
        with closing(sqlite3.connect(f"{folder}/copy")) as database:
            yield from database.iterdump()
            yield f"PRAGMA user_version = {database.execute('PRAGMA user_version').fetchone()[0]};"


def _zip_lines(data: bytes, name: str, depth: int) -> Iterator[str]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in sorted(archive.infolist(), key=lambda member: member.filename):
            if not member.filename.endswith("/.data/serialization_id"):  # PyTorch's is new each time.
                yield f"[member {member.filename}]"
                with archive.open(member) as stream:
                    yield from _stream_lines(stream, member.filename, depth)


def _tar_lines(data: bytes, name: str, depth: int) -> Iterator[str]:
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for member in sorted(archive, key=lambda member: member.name):
            yield f"[member {member.name} {member.mode:o} {member.linkname}]"
            if member.isfile() and (stream := archive.extractfile(member)):
                yield from _stream_lines(stream, member.name, depth)


_Reader = Callable[[bytes, str, int], Iterator[str]]


def _decompressing(open_stream: Callable[[IO[bytes]], Any]) -> _Reader:
    return lambda data, name, depth: _stream_lines(open_stream(io.BytesIO(data)), Path(name).stem, depth)


def _png_lines(data: bytes, name: str, depth: int) -> Iterator[str]:
    hasher, pixels, position = xxh3_64(), zlib.decompressobj(), 8
    while position < len(data):
        size, kind = struct.unpack_from(">I4s", data, position)
        chunk = data[position + 8 : position + 8 + size]
        if kind not in _PNG_NOTES:
            hasher.update(pixels.decompress(chunk) if kind == b"IDAT" else kind + chunk)
        position += size + 12
    width, height = struct.unpack_from(">II", data, 16)
    yield f"[a picture, {width} by {height}, digest {hasher.hexdigest()}]"


def _pdf_lines(data: bytes, name: str, depth: int) -> Iterator[str]:
    yield _binary(_PDF_NOTES.sub(b"", data))


def _pickle_lines(data: bytes, name: str, depth: int) -> Iterator[str]:
    """A pickle's instructions, which are read and never run.

    Equal values pickle to other bytes if two equal strings are one object in only one of them. So a string
    is spelled out each time, and only the other objects are numbered.
    """
    stream = io.BytesIO(data)
    memo: dict[object, str] = {}
    objects, atom = 0, ""
    for opcode, argument, _ in pickletools.genops(stream):
        if opcode.name == "MEMOIZE" or opcode.name.endswith("PUT"):
            objects += not atom
            memo[len(memo) if argument is None else argument] = atom or f"object {objects}"
        elif opcode.name.endswith("GET"):
            yield memo[argument]
        elif opcode.name != "FRAME":
            shown = _binary(bytes(argument)) if isinstance(argument, bytes | bytearray) else repr(argument)
            atom = shown if _PICKLED_ATOMS.search(opcode.name) else ""
            yield atom or (opcode.name if argument is None else f"{opcode.name} {shown}")
    yield _binary(stream.read())


_READERS: tuple[tuple[bytes, _Reader], ...] = (
    (rb"PK\x03\x04", _zip_lines),
    (rb"\x1f\x8b", _decompressing(gzip.open)),
    (rb"BZh", _decompressing(bz2.open)),
    (rb"\xfd7zXZ", _decompressing(lzma.open)),
    (rb".{257}ustar", _tar_lines),
    (rb"\x89PNG", _png_lines),
    (rb"%PDF-", _pdf_lines),
    (rb"\x80[\x02-\x05]", _pickle_lines),
)
