"""The statement cache on a cluster, which has only the entries that a prefetcher made for the present turn.

Nothing is kept for later runs: the workers have no key to sign an entry with.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from kale_ext.model.process_variables import is_process_variable
from kale_ext.model.statement_cache import StatementCacheOptions, StatementEntry
from kale_ext.store.attempt import read_marks
from kale_ext.store.blobs import Blobs, MissingBlobError
from kale_ext.store.statement_entries import StatementEntries
from kale_ext.util.json_codec import decode, encode
from kale_ext.worker.statement_cache.cache import Running, StatementCache
from kale_ext.worker.statement_cache.execution import Workplace
from kale_ext.worker.statement_cache.lookup import digest_of_facts
from kale_ext.worker.statement_cache.lookup_budget import Budget
from kale_ext.worker.statement_cache.units import Unit
from kale_ext.worker.statement_cache.unwatched import perf_counter
from kale_ext.worker.tracing.env_vars import unwatched_environment

_ASSUMED_SECONDS = 10.0
"""A prefetcher takes each unit for this slow, as it gets no second try at checking large inputs."""


class TurnEntries(StatementEntries):
    """The entries of one turn, in memory."""

    def __init__(self) -> None:
        self.by_code: dict[str, dict[str, StatementEntry]] = {}
        self.file: Path | None = None
        """In a prefetcher, where the new entries go, as lines of JSON."""

    def slow_code(self) -> set[str]:
        return set(self.by_code)

    def of(self, code: str, key: str) -> Iterator[tuple[str, StatementEntry]]:
        return (each for each in self.by_code.get(code, {}).items() if each[0].startswith(key))

    def latest(self, code: str) -> StatementEntry | None:
        return next(iter(self.by_code.get(code, {}).values()), None)

    def set_latest(self, code: str, entry: StatementEntry) -> None:
        """No later run looks."""

    def add(self, code: str, name: str, entry: StatementEntry) -> None:
        if self.file:
            with self.file.open("a", encoding="ascii") as lines:
                lines.write(json.dumps({"code": code, "name": name, "entry": encode(entry)}) + "\n")

    def mark_used(self, code: str, name: str) -> None:
        """No `gc` looks."""

    def remove(self, code: str, name: str) -> None:
        del self.by_code[code][name]


class TurnCache(StatementCache):
    """Saves units only in a prefetcher, and elsewhere looks only at those that one has saved."""

    def __init__(self, place: Workplace, options: StatementCacheOptions, budget: Budget) -> None:
        variables = sorted(each for each in unwatched_environment().items() if is_process_variable(each[0]))
        self.entries = TurnEntries()
        key = place.key | {"worker": digest_of_facts(sys.version, variables)}
        self.place = replace(place, entries=self.entries, key=key)
        self.topic = options.topic
        self.began = perf_counter()
        self._blobs = Blobs(list(map(Path, place.task.blobs)), place.process.secrets)
        super().__init__(self.place, options, budget)

    def _earlier_seconds(self, unit: Unit) -> float:
        latest = self.entries.latest(unit.code)
        return _ASSUMED_SECONDS if self.is_prefetcher else latest.seconds if latest else 0.0

    def _reuse_or_watch(self, running: Running) -> bool:
        if not self.is_prefetcher:
            if not (seconds := self._earlier_seconds(running.unit)):
                return False
            self._budget.note_slow(running.unit, seconds)
        return super()._reuse_or_watch(running)

    def longest_entry(self) -> float:
        """How long the slowest of the present entries took."""
        return max((each.seconds for of in self.entries.by_code.values() for each in of.values()), default=0)

    def drop_entries(self) -> None:
        self.entries.by_code, self.prefetcher = {}, ""

    def load_entries(self, digest: str) -> None:
        """Take in what `save_entries` gave in another process."""
        with suppress(MissingBlobError, OSError, ValueError, LookupError, TypeError):
            for line in json.loads(self._blobs.read(digest)):
                entry = decode(StatementEntry, line["entry"])
                self.entries.by_code.setdefault(line["code"], {})[line["name"]] = entry
                self.prefetcher = entry.prefetcher

    def save_entries(self, file: Path, loops_folder: str) -> tuple[str, list[str]]:
        """Make a blob of the entries that a prefetcher wrote. Returns it, and all the blobs that they need.

        `loops_folder` is the notebook's folder where the loop runs. It may be another scratch folder.
        """
        own = _own_name_in(self.place.folder, Path(loops_folder))
        lines, blobs = [], []
        for line in read_marks(file):
            entry = decode(StatementEntry, line["entry"])
            if not (own and self._mentions(entry, own)):
                lines.append(line)
                blobs += entry.blobs
        digest = self._blobs.put(json.dumps(lines).encode())
        return digest, [digest, *blobs]

    def _mentions(self, entry: StatementEntry, name: str) -> bool:
        is_read = any(name in each for each in entry.traces.input_files)
        return is_read or any(os.fsencode(name) in self._blobs.read(each) for each in entry.blobs)


def _own_name_in(folder: Path, other: Path) -> str:
    """The last name in a path in which that differs from another. Empty if they are the same.

    A result is searched for this name and not for the whole path, as a `Path` is pickled name by name.
    """
    pairs = zip_longest(reversed(folder.parts[1:]), reversed(other.parts[1:]))
    return next((ours or folder.name for ours, theirs in pairs if ours != theirs), "")
