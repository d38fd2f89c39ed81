"""The cache on disk: a folder for each kept run of a part, with its logs and outputs."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kale_ext.model.cache import ENTRY_FORMAT, CacheEntry
from kale_ext.store.attempt import Attempt
from kale_ext.store.blobs import digest_of
from kale_ext.store.trust.signing import expected_signature, sign
from kale_ext.util.atomic_write import write_atomically
from kale_ext.util.json_codec import decode, encode

ENTRY_FILE = "entry.json"
_SUBJECT = "cache entry"
# The signature is the first field, and covers the bytes after it. So one read serves both purposes.
_BEFORE, _AFTER = b'{"signature": "', b'", '


def write_entry(folder: Path, entry: CacheEntry) -> None:
    fields = json.dumps(encode(entry)).encode().removeprefix(b"{")
    write_atomically(folder / ENTRY_FILE, _BEFORE + sign(_SUBJECT, fields).encode() + _AFTER + fields)


def read_entry(folder: Path) -> CacheEntry | None:
    """Whoever made it. One that cannot be read is as good as none: the step runs."""
    return _decoded(_bytes_of(folder))


def is_own_entry(folder: Path) -> bool:
    return _is_signed(_bytes_of(folder))


def _bytes_of(folder: Path) -> bytes:
    try:
        return (folder / ENTRY_FILE).read_bytes()
    except OSError:
        return b""


def _is_signed(text: bytes) -> bool:
    signature, _, fields = text.removeprefix(_BEFORE).partition(_AFTER)
    return signature.decode(errors="replace") == expected_signature(_SUBJECT, fields)


def _decoded(text: bytes) -> CacheEntry | None:
    try:
        data = json.loads(text)
        return decode(CacheEntry, data) if data["format"] == ENTRY_FORMAT else None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


class CacheEntries:
    """Those of one notebook that this user made, as they stood when a part's were first asked for."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names: dict[str, list[str]] = {}
        self._read: dict[tuple[str, str], CacheEntry | None] = {}
        self._foreign: set[str] = set()

    def _shelf(self, part: str) -> Path:
        return self._folder / digest_of(part.encode(errors="replace"))[:16]

    def of(self, part: str, prefix: str = "") -> Iterator[CacheEntry]:
        """The one used last comes first."""
        if part not in self._names:
            used = {}
            with suppress(OSError), os.scandir(self._shelf(part)) as found:
                for item in found:
                    with suppress(OSError):
                        used[item.name] = item.stat().st_mtime_ns
            self._names[part] = sorted(used, key=used.__getitem__, reverse=True)
        for name in self._names[part]:
            if name.startswith(prefix) and not name.startswith("."):
                if (part, name) not in self._read:
                    self._read[part, name] = self._own(part, name)
                if (entry := self._read[part, name]) and entry.name == name:
                    yield entry

    def _own(self, part: str, name: str) -> CacheEntry | None:
        text = _bytes_of(self._shelf(part) / name)
        if _is_signed(text):
            return _decoded(text)
        if _decoded(text):
            self._foreign.add(part)
        return None

    def passed_over(self, part: str) -> bool:
        """Whether one that is not this user's has been met."""
        return part in self._foreign

    def look_again(self, part: str) -> None:
        """Another run may have added or replaced some."""
        self._names.pop(part, None)
        self._read = {key: entry for key, entry in self._read.items() if key[0] != part}

    def latest(self, part: str) -> CacheEntry | None:
        return next(self.of(part), None)

    def use(self, entry: CacheEntry) -> Attempt:
        """Raises OSError if it has gone."""
        os.utime(folder := self._shelf(entry.manifest.part) / entry.name)
        return Attempt(folder)

    def add(self, entry: CacheEntry, attempt: Attempt) -> None:
        """It appears whole or not at all. Of two runs that add the same one at once, either may win."""
        target = self._shelf(entry.manifest.part) / entry.name
        draft, outdated = (target.with_name(f".{os.urandom(6).hex()}.tmp") for _ in range(2))
        try:
            attempt.copy_to(Attempt(draft))
            write_entry(draft, entry)
            with suppress(FileNotFoundError):
                target.rename(outdated)
            with suppress(OSError):
                draft.rename(target)
        finally:
            for folder in filter(Path.exists, (draft, outdated)):
                shutil.rmtree(folder, ignore_errors=True)
