"""Signs a notebook's runs and cached results as this user's own."""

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
    """How many were not the user's own before."""

    runs: int
    entries: int


def sign_existing(home: ProjectStore) -> SignedCounts:
    if problem := key_problem():
        raise UsageError(problem)
    _refuse_links(home.folder)
    try:
        runs = sum(_adopt_run(home, record.id, record.store) for record in home.runs())
        return SignedCounts(runs, sum(map(_adopt_entry, home.cache.glob("*/[!.]*"))))
    except OSError as error:
        raise UsageError(f"Cannot sign what is in {home.folder}: {error.strerror}.") from None


def _refuse_links(top: Path) -> None:
    """Signing writes, and must not do so wherever the folder's maker points."""
    for part in ("runs", "cache"):
        for folder, folders, files in os.walk(top / part):
            for path in (Path(folder, name) for name in ("", *folders, *files)):
                if path.is_symlink() and path != top / part:
                    raise UsageError(f"{path} is a link, which no run makes. Remove it first.")


def _adopt_run(home: ProjectStore, run_id: str, store: str | None) -> bool:
    signatures = RunSignatures(folder := home.run_folder(run_id))
    manifests = (Attempt(inner).manifest_file for inner in folder.iterdir())
    files = [file for file in (home.snapshot_file(run_id), *manifests) if file.is_file()]
    unsigned = [file for file in files if not signatures.cover(file, file.read_bytes())]
    if not files or (not unsigned and signatures.cover_store(store)):
        return False
    signatures.add(*unsigned)
    signatures.add_store(store)
    return True


def _adopt_entry(folder: Path) -> bool:
    if is_own_entry(folder) or not (entry := read_entry(folder)):
        return False
    used = folder.stat()
    write_entry(folder, entry)
    os.utime(folder, ns=(used.st_atime_ns, used.st_mtime_ns))  # It says which was used last.
    return True
