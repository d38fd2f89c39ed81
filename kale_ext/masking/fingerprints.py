"""Fingerprints, by which one process masks the secrets that only another process knows.

A worker masks what a child program prints only when the cell ends. Whoever reads the log before that may not
have the worker's environment, and so searches the text for the worker's fingerprints.
"""

import hmac
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kale_ext.masking.names import HIDDEN, MIN_LENGTH
from kale_ext.masking.search import Needle

_REST_OF_KEY = rb"[\w+/=~.%-]*"


class Fingerprint(NamedTuple):
    """Identifies one line of one form of a secret. The secret cannot be found from it without the key."""

    length: int
    digest: str
    has_spaces: bool
    is_prefix: bool
    """Whether more of the secret may follow."""


def fingerprints_of(needles: Iterable[Needle], key: str) -> Iterator[Fingerprint]:
    for needle in needles:
        for line in map(bytes.strip, needle.data.splitlines()):
            if len(line) >= MIN_LENGTH:
                yield Fingerprint(len(line), _digest(line, key), len(line.split()) > 1, bool(needle.whole))


def without_fingerprinted(data: bytes, fingerprints: Iterable[Fingerprint], key: str) -> bytes:
    """The bytes with `HIDDEN` in place of each text that has one of these fingerprints."""
    by_shape: dict[tuple[int, bool], dict[str, Fingerprint]] = {}
    for each in fingerprints:
        by_shape.setdefault((each.length, each.has_spaces), {})[each.digest] = each
    for (length, has_spaces), by_digest in sorted(by_shape.items(), key=lambda item: -item[0][0]):
        words = set(re.findall((rb"[^\r\n]{%d,}" if has_spaces else rb"\S{%d,}") % length, data))
        for text in {word[at : at + length] for word in words for at in range(len(word) - length + 1)}:
            if found := by_digest.get(_digest(text, key)):
                rest = _REST_OF_KEY if found.is_prefix else b""
                data = re.sub(re.escape(text) + rest, HIDDEN.encode(), data)
    return data


def _digest(text: bytes, key: str) -> str:
    return hmac.digest(key.encode(), text, "sha256")[:16].hex()
