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
from typing import Any

MAX_UNPACKED_BYTES = 20_000_000
_COMPRESSORS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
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
    """An archive holds more than `MAX_UNPACKED_BYTES`."""


def files_within(name: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    """The name and content of each file in an archive, at any depth. Nothing for another kind of file."""
    room, pending = MAX_UNPACKED_BYTES, [(name, content)]
    while pending:
        with suppress(*_UNREADABLE):  # A damaged archive is searched as far as it can be read.
            for inner_name, file in _opened_members(*pending.pop()):
                with file:
                    data = file.read(room + 1)
                if (room := room - len(data)) < 0:
                    raise TooLargeError
                yield inner_name, data
                pending.append((inner_name, data))


def _opened_members(name: str, content: bytes) -> Iterator[tuple[str, Any]]:
    """Goes by the content, as formats such as `.npz` and `.xlsx` are archives too."""
    buffer = io.BytesIO(content)
    if content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(buffer) as zipped:
            for info in (each for each in zipped.infolist() if not each.is_dir()):
                with suppress(RuntimeError):  # It is encrypted, or packed by an unknown method.
                    yield info.filename, zipped.open(info)
    elif content.startswith(b"ustar", _TAR_MARK_OFFSET):
        with tarfile.open(fileobj=buffer, mode="r:") as tar:
            yield from ((member.name, tar.extractfile(member)) for member in tar if member.isfile())
    for mark, open_compressed in _COMPRESSORS.items():
        if content.startswith(mark):
            yield os.path.splitext(name)[0], open_compressed(buffer)
