"""Searches bytes for the forms of secrets, and writes asterisks over them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from kale_ext.masking.forms import PLAIN, as_bytes, forms_of
from kale_ext.masking.holes import FILLER
from kale_ext.masking.names import MIN_LENGTH, is_secret, passwords_in
from kale_ext.masking.sources import looks_random

CHUNK_BYTES = 1 << 20
_PREFIX_BYTES = 12
"""So much of the start of a key is masked by itself, as tables and messages cut long texts short."""
_MAX_PIECES = 8
_PIECE = re.compile(r"[\w+~.-]{12,}")
_JSON_ITEM = re.compile(r'"([\w-]+)"\s*:\s*"((?:\\.|[^"\\])+)"')
_LOGIN = re.compile(r"[\w.@-]+:((?!//)(?=\S*[^\W\d_])(?=\S*\d)\S+)")


@dataclass(frozen=True, slots=True)
class Needle:
    """One form of a secret, or of a piece of it."""

    data: bytes
    secret: str
    start: int
    end: int
    form: str
    whole: bytes = b""
    """If `data` is only a prefix, what it is the prefix of."""


def pieces_of(secret: str) -> list[tuple[int, int]]:
    """The ranges of a secret that may stand alone: all of it, and the passwords and keys inside it."""
    items = (found.span(2) for found in _JSON_ITEM.finditer(secret) if is_secret(found[1]))
    login = [found.span(1)] if (found := _LOGIN.fullmatch(secret)) else []
    words = (found.span() for found in _PIECE.finditer(secret) if looks_random(found[0]))
    return [(0, len(secret)), *passwords_in(secret), *items, *login, *islice(words, _MAX_PIECES)]


def needles_for(secret: str, start: int, end: int) -> Iterator[Needle]:
    piece = secret[start:end]
    for form, data in forms_of(piece, MIN_LENGTH):
        yield Needle(data, secret, start, end, form)
    if looks_random(piece) and _PIECE.match(piece):
        yield Needle(as_bytes(piece)[:_PREFIX_BYTES], secret, start, end, PLAIN, as_bytes(piece))


def present(data: bytes | memoryview, needles: list[Needle]) -> list[Needle]:
    """Those of the needles, which are sorted with the longest first, that the bytes contain."""
    if not needles:
        return []
    if len(data) <= CHUNK_BYTES:
        data = bytes(data)
        return [each for each in needles if each.data in data]
    found: set[Needle] = set()
    for start in range(0, len(data), CHUNK_BYTES):
        chunk = bytes(data[start : start + CHUNK_BYTES + len(needles[0].data)])
        found.update(each for each in needles if each.data in chunk)
    return [each for each in needles if each in found]


def overwrite(data: bytearray, needle: Needle) -> dict[int, list[int]]:
    """Write asterisks over each match. Returns their offsets, by their length."""
    offsets: defaultdict[int, list[int]] = defaultdict(list)
    offset = data.find(needle.data)
    while offset >= 0:
        length = len(needle.data)
        while length < len(needle.whole) and data.startswith(needle.whole[: length + 1], offset):
            length += 1
        data[offset : offset + length] = FILLER * length
        offsets[length].append(offset)
        offset = data.find(needle.data, offset + length)
    return offsets
