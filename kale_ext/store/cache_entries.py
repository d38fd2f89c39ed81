"""The cache on disk: a folder for each cached run of a part, with its entry, logs and outputs."""

import json
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kale_ext.model.cache import ENTRY_FORMAT, CacheEntry
from kale_ext.store.attempt import Attempt
from kale_ext.store.blobs import digest_of
from kale_ext.store.trust.signing import is_signed_json, signed_json
from kale_ext.util.atomic_write import temporary_name, write_atomically
from kale_ext.util.json_codec import decode, encode

_LOG = logging.getLogger(__name__)

ENTRY_FILE = "entry.json"
_SUBJECT = "cache entry"


def write_entry(folder: Path, entry: CacheEntry) -> None:
    """Write an entry's file, signed with this user's key."""
    write_atomically(folder / ENTRY_FILE, signed_json(_SUBJECT, encode(entry)))


def read_entry(folder: Path) -> CacheEntry | None:
    """The entry in a folder, whoever signed it. None if it cannot be read: then the step just runs."""
    return _decode_entry(_entry_bytes(folder))


def is_own_entry(folder: Path) -> bool:
    """Whether the entry in a folder is signed with this user's key."""
    return is_signed_json(_SUBJECT, _entry_bytes(folder))


def _entry_bytes(folder: Path) -> bytes:
    try:
        return (folder / ENTRY_FILE).read_bytes()
    except OSError:
        return b""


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


def saved_as(entry: CacheEntry) -> str:
    """The name under which an entry is kept: the id that its part had at first."""
    return entry.manifest.saved_as or entry.manifest.part


def _folder_name(name: str) -> str:
    return digest_of(name.encode(errors="replace"))[:16]


def _as_entry_of(part: str, entry: CacheEntry) -> CacheEntry:
    """An entry with the present id of its part. The ids of its segments stay, as other pickles hold them."""
    manifest = entry.manifest
    if manifest.part == part:
        return entry
    segments = {key: replace(segment, part=part) for key, segment in manifest.segments.items()}
    moves = {key: replace(move, part=part) for key, move in manifest.moves.items()}
    renamed = replace(manifest, part=part, saved_as=saved_as(entry), segments=segments, moves=moves)
    return replace(entry, manifest=renamed)


class CacheEntries:
    """The cache entries of one notebook that this user signed.

    A part's entries are listed once, when they are first asked for, until `refresh`.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._saved_as: dict[str, str] = {}
        self._names: dict[str, list[str]] = {}
        """The names of the entries in each part's folder, by the name of that folder."""
        self._entries: dict[tuple[str, str], CacheEntry | None] = {}
        self._folders_with_unsigned: set[str] = set()

    def assign(self, names: dict[str, str]) -> None:
        """Give parts the entries that are kept under other names than their ids. `names` is by part."""
        self._saved_as = names

    def saved_as(self, part: str) -> str:
        """The name under which a part's entries are kept."""
        return self._saved_as.get(part, part)

    def _folder_of(self, part: str) -> str:
        return _folder_name(self.saved_as(part))

    def of(self, part: str, prefix: str = "") -> Iterator[CacheEntry]:
        """A part's entries whose names start with `prefix`, the most recently used first."""
        return (_as_entry_of(part, entry) for entry in self._entries_in(self._folder_of(part), prefix))

    def latest(self, part: str) -> CacheEntry | None:
        """The part's most recently used entry."""
        return next(self.of(part), None)

    def latest_of_all(self) -> list[CacheEntry]:
        """The most recently used entry of each part, as it was stored, even if the part is gone."""
        latest = (next(self._entries_in(folder), None) for folder in _names_by_last_use(self._folder))
        return [entry for entry in latest if entry]

    def _entries_in(self, folder: str, prefix: str = "") -> Iterator[CacheEntry]:
        if folder not in self._names:
            self._names[folder] = _names_by_last_use(self._folder / folder)
        for name in self._names[folder]:
            if name.startswith(prefix) and not name.startswith("."):
                if (folder, name) not in self._entries:
                    self._entries[folder, name] = self._read_own(folder, name)
                entry = self._entries[folder, name]
                if entry and entry.name == name and _folder_name(saved_as(entry)) == folder:
                    yield entry

    def _read_own(self, folder: str, name: str) -> CacheEntry | None:
        text = _entry_bytes(self._folder / folder / name)
        if is_signed_json(_SUBJECT, text):
            return _decode_entry(text)
        if entry := _decode_entry(text):
            part = entry.manifest.part
            _LOG.debug("Ignoring the cache entry %s of %s, which this user has not signed", name, part)
            self._folders_with_unsigned.add(folder)
        else:
            _LOG.debug("Ignoring the cache entry %s in %s, which cannot be read", name, folder)
        return None

    def has_unsigned(self, part: str) -> bool:
        """Whether `of` has skipped an entry of this part because this user had not signed it."""
        return self._folder_of(part) in self._folders_with_unsigned

    def refresh(self, part: str) -> None:
        """Forget what was read of a part's entries, as another run may have added or replaced some."""
        folder = self._folder_of(part)
        self._names.pop(folder, None)
        self._entries = {key: entry for key, entry in self._entries.items() if key[0] != folder}

    def path_of(self, entry: CacheEntry) -> Path:
        """The folder of an entry."""
        return self._folder / _folder_name(saved_as(entry)) / entry.name

    def use(self, entry: CacheEntry) -> Attempt:
        """Mark an entry as used now, and return its logs and outputs. Raises OSError if it has gone."""
        folder = self.path_of(entry)
        os.utime(folder)
        return Attempt(folder)

    def add(
        self, entry: CacheEntry, attempt: Attempt, keep_files: Callable[[Path], dict[str, int]] | None = None
    ) -> None:
        """Store an entry with an attempt's logs and outputs. The folder appears whole or not at all.

        `keep_files` copies files into the folder that it is given, and returns `CacheEntry.restorable`.
        Of two runs that add the same entry at once, either may win.
        """
        target = self.path_of(entry)
        draft = target.with_name(temporary_name())
        outdated = target.with_name(temporary_name())
        try:
            attempt.copy_to(Attempt(draft))
            write_entry(draft, replace(entry, restorable=keep_files(draft)) if keep_files else entry)
            with suppress(FileNotFoundError):
                target.rename(outdated)
            with suppress(OSError):
                draft.rename(target)
        finally:
            for folder in filter(Path.exists, (draft, outdated)):
                shutil.rmtree(folder, ignore_errors=True)
