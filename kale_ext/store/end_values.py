"""Copies of the small values that a part left and no later part reads, so that `get` can give them.

They are plain pickles in one file of the attempt's folder, and take no part in handing values on or in the
cache's checks. The file has a line of JSON, with each copy's name, size and shared segments, and then the
pickles. The manifest has the file's digest, so the manifest's signature covers it.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256

from kale_ext.model.manifest import Manifest
from kale_ext.store.attempt import Attempt


@dataclass(frozen=True, slots=True)
class EndValue:
    """A variable as one part left it."""

    name: str
    pickled: bytes
    shared: Sequence[str]
    """The segments with which it may share an object. If a later part changes one, the copy is outdated."""


def write_end_values(attempt: Attempt, values: Sequence[EndValue]) -> str:
    """Write the file, and return its digest."""
    index = [(each.name, len(each.pickled), each.shared) for each in values]
    digest = sha256()
    with attempt.end_values_file.open("wb") as file:
        for data in (json.dumps(index).encode(), b"\n", *(each.pickled for each in values)):
            file.write(data)
            digest.update(data)
    return digest.hexdigest()


def read_end_value(attempt: Attempt, manifest: Manifest, name: str) -> EndValue | None:
    """A part's copy of a variable. None if there is none, or the file is not the one that the part wrote."""
    with suppress(OSError):
        data = attempt.end_values_file.read_bytes()
        if sha256(data).hexdigest() == manifest.end_values:
            start = data.index(b"\n") + 1
            for each, size, shared in json.loads(data[:start]):
                if each == name:
                    return EndValue(name, data[start : start + size], shared)
                start += size
    return None
