"""The cache on disk: a folder for each cached run of a part, with its entry, logs and outputs."""

import json
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kale_ext.model.cache import ENTRY_FORMAT, CacheEntry
from kale_ext.store.attempt import Attempt
from kale_ext.store.blobs import digest_of
from kale_ext.store.trust.signing import expected_signature, sign
from kale_ext.util.atomic_write import temporary_name, write_atomically
from kale_ext.util.json_codec import decode, encode

_LOG = logging.getLogger(__name__)

ENTRY_FILE = "entry.json"
_SUBJECT = "cache entry"
# The signature is the first field, and covers the bytes after it. So one read serves both purposes.
_BEFORE, _AFTER = b'{"signature": "', b'", '


def write_entry(folder: Path, entry: CacheEntry) -> None:
    """Write an entry's file, signed with this user's key."""
    fields = json.dumps(encode(entry)).encode().removeprefix(b"{")
    write_atomically(folder / ENTRY_FILE, _BEFORE + sign(_SUBJECT, fields).encode() + _AFTER + fields)


def read_entry(folder: Path) -> CacheEntry | None:
    """The entry in a folder, whoever signed it. None if it cannot be read: then the step just runs."""
    return _decode_entry(_entry_bytes(folder))


def is_own_entry(folder: Path) -> bool:
    """Whether the entry in a folder is signed with this user's key."""
    return _is_signed(_entry_bytes(folder))


def _entry_bytes(folder: Path) -> bytes:
    try:
        return (folder / ENTRY_FILE).read_bytes()
    except OSError:
        return b""


def _is_signed(text: bytes) -> bool:
    signature, _, fields = text.removeprefix(_BEFORE).partition(_AFTER)
    return signature.decode(errors="replace") == expected_signature(_SUBJECT, fields)


def _decode_entry(text: bytes) -> CacheEntry | None:
    try:
        data = json.loads(text)
        return decode(CacheEntry, data) if data["format"] == ENTRY_FORMAT else None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _names_by_last_use(folder: Path) -> list[str]:
    last_used = {}
    with suppress(OSError), os.scandir(folder) as found:
        for item in found:
            with suppress(OSError):
                last_used[item.name] = item.stat().st_mtime_ns
    return sorted(last_used, key=last_used.__getitem__, reverse=True)


class CacheEntries:
    """The cache entries of one notebook that this user signed.

    A part's entries are listed once, when they are first asked for, until `refresh`.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names: dict[str, list[str]] = {}
        self._entries: dict[tuple[str, str], CacheEntry | None] = {}
        self._parts_with_unsigned: set[str] = set()

    def _folder_of(self, part: str) -> Path:
        return self._folder / digest_of(part.encode(errors="replace"))[:16]

    def of(self, part: str, prefix: str = "") -> Iterator[CacheEntry]:
        """A part's entries whose names start with `prefix`, the most recently used first."""
        if part not in self._names:
            self._names[part] = _names_by_last_use(self._folder_of(part))
        for name in self._names[part]:
            if name.startswith(prefix) and not name.startswith("."):
                if (part, name) not in self._entries:
                    self._entries[part, name] = self._read_own(part, name)
                entry = self._entries[part, name]
                if entry and entry.name == name:
                    yield entry

    def _read_own(self, part: str, name: str) -> CacheEntry | None:
        text = _entry_bytes(self._folder_of(part) / name)
        if _is_signed(text):
            return _decode_entry(text)
        if _decode_entry(text):
            _LOG.debug("Ignoring the cache entry %s of %s, which this user has not signed", name, part)
            self._parts_with_unsigned.add(part)
        else:
            _LOG.debug("Ignoring the cache entry %s of %s, which cannot be read", name, part)
        return None

    def has_unsigned(self, part: str) -> bool:
        """Whether `of` has skipped an entry of this part because this user had not signed it."""
        return part in self._parts_with_unsigned

    def refresh(self, part: str) -> None:
        """Forget what was read of a part's entries, as another run may have added or replaced some."""
        self._names.pop(part, None)
        self._entries = {key: entry for key, entry in self._entries.items() if key[0] != part}

    def latest(self, part: str) -> CacheEntry | None:
        """The part's most recently used entry."""
        return next(self.of(part), None)

    def use(self, entry: CacheEntry) -> Attempt:
        """Mark an entry as used now, and return its logs and outputs. Raises OSError if it has gone."""
        folder = self._folder_of(entry.manifest.part) / entry.name
        os.utime(folder)
        return Attempt(folder)

    def add(self, entry: CacheEntry, attempt: Attempt) -> None:
        """Store an entry with an attempt's logs and outputs. The folder appears whole or not at all.

        Of two runs that add the same entry at once, either may win.
        """
        target = self._folder_of(entry.manifest.part) / entry.name
        draft = target.with_name(temporary_name())
        outdated = target.with_name(temporary_name())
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
