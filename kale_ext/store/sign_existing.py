"""Signs a notebook's existing runs and cache entries as this user's own, for `kale-ext trust`."""

import os
from dataclasses import dataclass
from pathlib import Path

from kale_ext.model.errors import UsageError
from kale_ext.store.attempt import Attempt
from kale_ext.store.cache_entries import is_own_entry, read_entry, write_entry
from kale_ext.store.project import ProjectStore
from kale_ext.store.trust.run_signatures import RunSignatures
from kale_ext.store.trust.signing import key_problem


@dataclass(frozen=True, slots=True)
class SignedCounts:
    """How many runs and cache entries were signed that had not been before."""

    runs: int
    entries: int


def sign_existing(store: ProjectStore) -> SignedCounts:
    """Sign all of a notebook's runs and cache entries. Raises UsageError if that cannot be done safely."""
    if problem := key_problem():
        raise UsageError(problem)
    _refuse_links(store.folder)
    try:
        runs = sum(_sign_run(store, record.id, record.store) for record in store.runs())
        entries = sum(_sign_entry(folder) for folder in store.cache.glob("*/[!.]*"))
        return SignedCounts(runs, entries)
    except OSError as error:
        raise UsageError(f"Cannot sign what is in {store.folder}: {error.strerror}.") from None


def _refuse_links(top: Path) -> None:
    """Raise UsageError for a symbolic link.

    Signing writes files, and must not do so wherever the folder's maker points.
    """
    for subfolder in ("runs", "cache"):
        for folder, folders, files in os.walk(top / subfolder):
            for path in (Path(folder, name) for name in ("", *folders, *files)):
                if path.is_symlink() and path != top / subfolder:
                    raise UsageError(f"{path} is a link, which no run makes. Remove it first.")


def _sign_run(store: ProjectStore, run_id: str, location: str | None) -> bool:
    """Sign a run's snapshot, Markdown, manifests, outputs and store. Returns whether any was unsigned."""
    folder = store.run_folder(run_id)
    signatures = RunSignatures(folder)
    attempts = map(Attempt, folder.iterdir())
    results = (file for attempt in attempts for file in (attempt.manifest_file, attempt.outputs_file))
    files = [
        file for file in (store.snapshot_file(run_id), store.prose_file(run_id), *results) if file.is_file()
    ]
    unsigned = [file for file in files if not signatures.is_signed(file, file.read_bytes())]
    if not files or (not unsigned and signatures.is_store_signed(location)):
        return False
    signatures.add(*unsigned)
    signatures.add_store(location)
    return True


def _sign_entry(folder: Path) -> bool:
    """Sign a cache entry. Returns whether it was readable and unsigned."""
    if is_own_entry(folder):
        return False
    entry = read_entry(folder)
    if not entry:
        return False
    before = folder.stat()
    entry.outputs_digest = Attempt(folder).outputs_digest()
    write_entry(folder, entry)
    os.utime(folder, ns=(before.st_atime_ns, before.st_mtime_ns))  # The time says when it was last used.
    return True
