"""The cache on disk: a folder for each kept run of a part, with its logs and outputs."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kale_ext.model.cache import ENTRY_FORMAT, Entry
from kale_ext.model.encoding import decode
from kale_ext.store.attempt import Attempt
from kale_ext.store.blobs import digest_of
from kale_ext.store.files import write_record

ENTRY_FILE = "entry.json"


def read_entry(folder: Path) -> Entry | None:
    """One that cannot be read is as good as none: the step runs."""
    try:
        data = json.loads((folder / ENTRY_FILE).read_bytes())
        return decode(Entry, data) if data["format"] == ENTRY_FORMAT else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


class Entries:
    """Those of one notebook, as they stood when a part's were first asked for."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names: dict[str, list[str]] = {}
        self._read: dict[tuple[str, str], Entry | None] = {}

    def _shelf(self, part: str) -> Path:
        return self._folder / digest_of(part.encode(errors="replace"))[:16]

    def of(self, part: str, prefix: str = "") -> Iterator[Entry]:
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
                    self._read[part, name] = read_entry(self._shelf(part) / name)
                if (entry := self._read[part, name]) and entry.name == name:
                    yield entry

    def look_again(self, part: str) -> None:
        """Another run may have added or replaced some."""
        self._names.pop(part, None)
        self._read = {key: entry for key, entry in self._read.items() if key[0] != part}

    def latest(self, part: str) -> Entry | None:
        return next(self.of(part), None)

    def use(self, entry: Entry) -> Attempt:
        """Raises OSError if it has gone."""
        folder = self._shelf(entry.manifest.part) / entry.name
        os.utime(folder)
        return Attempt(folder)

    def add(self, entry: Entry, attempt: Attempt) -> None:
        """It appears whole or not at all. Of two runs that add the same one at once, either may win."""
        target = self._shelf(entry.manifest.part) / entry.name
        draft, outdated = (target.with_name(f".{os.urandom(6).hex()}.tmp") for _ in range(2))
        try:
            attempt.copy_to(Attempt(draft))
            write_record(draft / ENTRY_FILE, entry)
            with suppress(FileNotFoundError):
                target.rename(outdated)
            with suppress(OSError):
                draft.rename(target)
        finally:
            for folder in filter(Path.exists, (draft, outdated)):
                shutil.rmtree(folder, ignore_errors=True)
