"""Searches files for secrets, also where they are encoded or compressed. It uses none of our code."""

import base64
import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote_to_bytes

_BASE64 = re.compile(rb"[A-Za-z0-9+/_-]{16,}")
_HEX = re.compile(rb"[0-9a-f]{24,}")
_BASE85 = re.compile(rb"[0-9A-Za-z!#$%&()*+;<=>?@^_`{|}~-]{200,}")
_COMPRESSED = {
    b"\x1f\x8b\x08": lambda data: zlib.decompressobj(31).decompress(data),
    b"\x78\x9c": lambda data: zlib.decompressobj().decompress(data),
    b"\x78\xda": lambda data: zlib.decompressobj().decompress(data),
    b"BZh9": lambda data: bz2.BZ2Decompressor().decompress(data),
    b"\xfd7zXZ": lambda data: lzma.LZMADecompressor().decompress(data),
}
_BAD = (ValueError, OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, gzip.BadGzipFile)


def decodings(data, depth=3):
    """The bytes, and all that can be decoded or decompressed from them."""
    yield data
    if not depth:
        return
    found = []
    for magic, decompress in _COMPRESSED.items():
        for place in list(re.finditer(re.escape(magic), data))[:5]:
            with suppress(*_BAD):
                found.append(decompress(data[place.start() :]))
    with suppress(*_BAD), zipfile.ZipFile(io.BytesIO(data)) as archive:
        found += [archive.read(name) for name in archive.namelist()]
    # A long text may be cut into quoted lines.
    joined = re.sub(rb"""['"]?(?:\\n|\n)\s*['"]?""", b"", data)
    for run in {*_BASE64.findall(data), *(run for run in _BASE64.findall(joined) if len(run) > 200)}:
        for start in range(4):
            with suppress(*_BAD):
                found.append(base64.urlsafe_b64decode(run[start:][: (len(run) - start) // 4 * 4]))
    found += [bytes.fromhex(run[: len(run) // 2 * 2].decode()) for run in _HEX.findall(data)]
    for run in _BASE85.findall(joined):
        with suppress(*_BAD):
            found.append(base64.b85decode(run))
    for each in found:
        yield from decodings(each, depth - 1) if len(each) > 40 else [each]


def secrets_in(data, secrets):
    """The names of the secrets of which the bytes have the first twelve characters, or the last twelve."""
    texts = b"\n".join(decodings(data))
    texts = b"\n".join([texts, texts.replace(b"\0", b""), unquote_to_bytes(texts), texts[::-1]]).lower()
    return {
        name
        for name, text in secrets.items()
        if any(p.lower().encode() in texts for p in (text[:12], text[-12:]))
    }


def leaks(paths, secrets):
    """Each file in or at these paths that holds a secret, with the secrets' names."""
    files = [file for path in map(Path, paths) for file in (path, *path.rglob("*")) if file.is_file()]
    found = {str(file): secrets_in(file.read_bytes() + bytes(file), secrets) for file in files}
    return {file: names for file, names in found.items() if names}
