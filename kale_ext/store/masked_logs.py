"""Masks the secrets in a log where they stand, so that every offset still holds.

The holes of a folder's logs are listed in one file there, each line with a log's name.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from json import dumps, loads
from pathlib import Path

from kale_ext.masking.holes import FILLER, Hole
from kale_ext.masking.search import CHUNK_BYTES
from kale_ext.masking.secrets import Secrets

HOLES_FILE = "holes.jsonl"


def add_holes(log: Path, holes: Iterable[Hole]) -> None:
    with open(log.with_name(HOLES_FILE), "ab") as file:
        file.write("".join(f"{dumps([log.name, hole])}\n" for hole in holes).encode())


def holes_of(log: Path) -> list[Hole]:
    found = []
    with suppress(FileNotFoundError, ValueError), open(log.with_name(HOLES_FILE), "rb") as lines:
        for name, fields in map(loads, lines):
            if name == log.name:
                found.append(Hole.from_json(fields))
    return found


def mask_log(log: Path, secrets: Secrets, start: int = 0) -> int:
    """Mask a log from about this offset on, and return its size. Others may be appending to it."""
    if not secrets:
        return 0
    with suppress(OSError), open(log, "r+b", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        for offset in range(max(start - secrets.longest, 0), size, CHUNK_BYTES):
            file.seek(offset)
            chunk = file.read(CHUNK_BYTES + secrets.longest)
            if chunk.lstrip(b"\0") and (found := secrets.mask(chunk)):  # A huge log's middle is all zeros.
                holes = [hole.moved_by(offset) for hole in found[1]]
                for hole in holes:
                    for place in hole.offsets:
                        file.seek(place)
                        file.write(FILLER * hole.length)
                add_holes(log, holes)
        return size
    return start


def file_holds_secret(path: Path, secrets: Secrets) -> bool:
    with open(path, "rb") as file:
        tail = b""
        while secrets and (chunk := file.read(CHUNK_BYTES)):
            if secrets.within(tail + chunk):
                return True
            tail = chunk[-secrets.longest :]
    return False
