"""Holes: where a secret was masked, and all that is needed to put it back but the secret itself."""

from collections.abc import Iterable
from json import dumps, loads
from typing import Any, Literal, NamedTuple

from kale_ext.masking.names import HIDDEN

FILLER = b"*"
_SEAL = b"\0kale-ext: holes\xd1\x7a\x0e\x93"
_LENGTH_BYTES = 8


class Source(NamedTuple):
    """Where a secret comes from. One that is "derived" was computed from another, and has no source."""

    kind: Literal["environment", "file", "parameter", "derived"]
    name: str
    file: str = ""
    """Relative to the notebook's folder."""
    start: int = 0
    end: int = 0
    """With `start`, the secret's bytes in a file that is not in the format of `.env`."""

    def __str__(self) -> str:
        return {
            "environment": f"the environment variable {self.name}",
            "file": f"{self.name} from {self.file}",
            "parameter": f"the secret parameter '{self.name}'",
            "derived": f"a text computed from {self.name}",
        }[self.kind]


class Hole(NamedTuple):
    """The places in some bytes at which one form of a secret stood."""

    source: Source
    digest: str
    """Tells whether the source still has the same secret."""
    start: int
    end: int
    """With `start`, the characters of the secret that stood here."""
    form: str
    length: int
    """In bytes. It is less than the form's if the text was cut short."""
    offsets: list[int]

    @classmethod
    def from_json(cls, fields: list[Any]) -> "Hole":
        return cls(Source(*fields[0]), *fields[1:])

    def moved_by(self, distance: int) -> "Hole":
        return self._replace(offsets=[offset + distance for offset in self.offsets])


def with_notices(data: bytes | bytearray, holes: Iterable[Hole]) -> bytes:
    """The bytes with `HIDDEN` in place of each hole. Lines keep their numbers."""
    pieces, done = [], 0
    for start, end in sorted((offset, offset + hole.length) for hole in holes for offset in hole.offsets):
        if end > done and start < len(data):
            pieces += [
                data[done : max(start, done)],
                HIDDEN.encode(),
                b"\n" * data.count(b"\n", max(start, done), end),
            ]
            done = end
    return b"".join([*pieces, data[done:]])


def with_holes(masked: bytearray, holes: Iterable[Hole]) -> bytearray:
    """Append the list of their holes to masked bytes."""
    listed = dumps(list(holes)).encode()
    masked += listed + len(listed).to_bytes(_LENGTH_BYTES) + _SEAL
    return masked


def has_holes(data: bytes | memoryview) -> bool:
    """Whether `with_holes` made these bytes."""
    return data[-len(_SEAL) :] == _SEAL


def split_holes(data: bytes | memoryview) -> tuple[bytearray, list[Hole]]:
    """The arguments that `with_holes` was given."""
    end = len(data) - len(_SEAL) - _LENGTH_BYTES
    start = end - int.from_bytes(data[end : end + _LENGTH_BYTES])
    return bytearray(data[:start]), [Hole.from_json(each) for each in loads(bytes(data[start:end]))]
