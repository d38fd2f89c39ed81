"""Lists what garbage collection can remove from `.kale/`, with the blobs that each item refers to."""

import json
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kale_ext.model.history import PlanSnapshot
from kale_ext.model.manifest import Manifest, is_variable
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.store.attempt import Attempt
from kale_ext.store.blobs import blobs_in
from kale_ext.store.cache_entries import is_own_entry, read_entry
from kale_ext.store.project import LOCK_FILE, RUN_FILE, SNAPSHOT_FILE
from kale_ext.store.run_labels import LABEL_FILE
from kale_ext.store.statement_entries import STATEMENTS_FOLDER
from kale_ext.store.trust.run_signatures import RunSignatures
from kale_ext.store.variables import read_snapshot
from kale_ext.util.file_lock import is_held
from kale_ext.util.json_codec import READ_ERRORS


@dataclass(frozen=True, slots=True)
class Item:
    """What is removed as one: a cache entry, a run's folder but for its record, or a journal of `verify`."""

    kind: Literal["run", "entry", "journal"]
    name: str
    """For a run, its id."""
    paths: list[Path]
    last_used: float
    """Unix time. -inf for a cache entry that cannot be read, which is always removed."""
    blobs: set[str] = field(default_factory=set)
    store: str | None = None
    """The location of the remote store that has the item's blobs, if this user signed for it."""
    kept: tuple[str, ...] | None = ()
    """The variables that a run was asked to keep. None if the run did not record them."""
    kept_blobs: set[str] = field(default_factory=set)


def run_items(root: Path, live: set[str]) -> Iterator[Item]:
    """An item for each run that has ended, and still has more than its record."""
    for folder in _subfolders(root / "runs"):
        paths = [path for path in folder.iterdir() if path.name not in (RUN_FILE, LABEL_FILE)]
        if (
            folder.name in live
            or not paths
            or not (folder / RUN_FILE).exists()
            or is_held(folder / LOCK_FILE)
        ):
            continue
        manifests = []
        store = None
        for attempt in map(Attempt, _subfolders(folder)):
            with suppress(OSError):
                if manifest := attempt.manifest():
                    manifests.append(manifest)
        with suppress(OSError, ValueError, AttributeError):
            store = json.loads((folder / RUN_FILE).read_bytes()).get("store")
        if not RunSignatures(folder).is_store_signed(store):
            store = None  # Someone else's record could name any folder or bucket.
        # A run is dated by its start, so that it goes before the cached results that it made or used.
        started = min(last_used(folder / LOCK_FILE), last_used(folder / RUN_FILE))
        blobs = {digest for manifest in manifests for digest in blobs_in(manifest)}
        snapshot = read_snapshot(folder / SNAPSHOT_FILE)
        yield Item(
            "run", folder.name, paths, started, blobs, store, snapshot.kept, _kept_blobs(snapshot, manifests)
        )


def _loaded_with(kept: Iterable[str], state: NamespaceState, snapshot: PlanSnapshot) -> set[str]:
    """These variables, the process state, and the globals that their functions may read."""
    sources = {each.id: each.span.source for each in snapshot.replayables}
    names: set[str] = set()
    more = {*kept, *(name for name in state.names if not is_variable(name))}
    while more := (more & state.names.keys()) - names:
        names |= more
        keys = list(state.reach(more, for_loading=True))
        more = {word for key in keys for word in re.findall(r"\w+", sources.get(key, ""))}
        more.update(
            name for key in keys if key in state.segments for name in state.segments[key].globals_read
        )
    return names


def _kept_blobs(snapshot: PlanSnapshot, manifests: list[Manifest]) -> set[str]:
    """The blobs that loading a run's kept variables may read, after any of its steps."""
    if not snapshot.kept:
        return set()
    state, blobs = NamespaceState(), set[str]()
    waiting = list(snapshot.replayables)
    for manifest in sorted(manifests, key=lambda each: each.position):
        if manifest.failure or manifest.missing_input:
            continue
        above = [each for each in waiting if each.position < manifest.position]
        waiting = waiting[len(above) :]
        state.extend([*above, manifest], {})
        for key in state.reach(_loaded_with(snapshot.kept, state, snapshot), for_loading=True):
            if move := state.moves.get(key):
                blobs.add(move.table or "")
            elif key in state.segments:
                blobs.update(state.segments[key].blobs)
    return blobs


def cache_items(root: Path) -> Iterator[Item]:
    """An item for each cached result of a part or of a statement."""
    for part in (part for notebook in _subfolders(root / "cache") for part in _subfolders(notebook)):
        for folder in _subfolders(part):
            if part.name == STATEMENTS_FOLDER:
                yield from map(_statement_item, folder.glob("[!.]*.json"))
            elif entry := read_entry(folder):
                store = entry.store if entry.store and is_own_entry(folder) else None
                yield Item("entry", folder.name, [folder], last_used(folder), set(entry.blobs), store)
            else:
                yield Item("entry", folder.name, [folder], -math.inf)


def _statement_item(file: Path) -> Item:
    try:
        return Item("entry", file.name, [file], last_used(file), set(json.loads(file.read_bytes())["blobs"]))
    except READ_ERRORS:
        return Item("entry", file.name, [file], -math.inf)


def journal_items(root: Path) -> Iterator[Item]:
    """An item for each journal that a `verify` left behind. One that goes on holds the run lock."""
    for notebook in _subfolders(root / "verify"):
        if not is_held(root / "underway" / notebook.name / LOCK_FILE):
            yield from (Item("journal", each.name, [each], last_used(each)) for each in _subfolders(notebook))


def _subfolders(parent: Path) -> list[Path]:
    """The folders in `parent`. No link is followed, so that nothing outside `.kale/` is ever removed."""
    with suppress(OSError), os.scandir(parent) as entries:
        return sorted(Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False))
    return []


def last_used(path: Path) -> float:
    """A path's modification time. A path that is missing counts as new, and so is spared."""
    try:
        return path.lstat().st_mtime
    except OSError:
        return math.inf
