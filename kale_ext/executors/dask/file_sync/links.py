"""How the symbolic links in the notebook's folder appear in a scratch folder.

A link that leads to a place inside the folder stays a link. Any other would lead nowhere on a worker, which
gets a copy of what the link leads to.
"""

import os
from pathlib import Path

from kale_ext.executors.dask.file_sync.listing import UNLISTED, FileEntry, entry_at, with_parents


def entry_to_send(folder: Path, path: Path) -> FileEntry | None:
    """What a scratch folder is to hold for a path in the notebook's folder."""
    entry = entry_at(path)
    if not entry or entry.kind != "link":
        return entry
    real = os.path.realpath(path)
    as_written = os.path.normpath(path.parent / os.readlink(path))
    # The target as written comes first, as it may pass through another link that a step changes.
    for inner in (os.path.relpath(as_written, folder), os.path.relpath(real, folder.resolve())):
        is_listed = {os.pardir, *UNLISTED}.isdisjoint(Path(inner).parts)
        if is_listed and os.path.realpath(folder / inner) == real:
            return FileEntry("link", target=os.path.relpath(folder / inner, path.parent))
    return entry_at(path, follow_links=True)


def is_sent_as_copy(folder: Path, path: Path) -> bool:
    """Whether a path is a link for which workers hold a file or a folder."""
    entry = entry_to_send(folder, path) if path.is_symlink() else None
    return entry is not None and entry.kind != "link"


class Aliases:
    """The other names that the links in a listing give to its paths."""

    def __init__(self, listed: dict[str, FileEntry]) -> None:
        self._links: dict[str, list[str]] = {}
        for path, entry in listed.items():
            if entry.kind == "link":
                target = os.path.normpath(os.path.join(os.path.dirname(path), entry.target))
                self._links.setdefault(target, []).append(path)

    def of(self, path: str) -> list[str]:
        """The path, and its names through one link. Through more, a step misses the file, and is sent it."""
        targets = with_parents(path) if self._links else ()
        return [
            path,
            *(link + path.removeprefix(each) for each in targets for link in self._links.get(each, ())),
        ]
