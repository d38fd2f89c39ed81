"""Whether a result that was made in another folder, before a move or a copy, may depend on that folder."""

import mmap
import os
import re
from base64 import b64decode
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from kale_ext.model.cache import Entry
from kale_ext.model.traces import Traces
from kale_ext.store.attempt import STREAMS, Attempt
from kale_ext.store.blobs import has_file
from kale_ext.store.home import blobs_of

_ASKS_WHERE = re.compile(
    r"cwd|\bpwd\b|PWD|abspath|realpath|relpath|\b(resolve|absolute)\(|__file__|\b_dh\b|sys\.path|getfile"
)
_MOST_SEARCHED = 1 << 20
"""Bytes. A larger file is data, and no setting that names a folder."""


def is_tied(entry: Entry, kept: Attempt, folder: Path, texts: Iterable[str]) -> bool:
    """`folder` is where the notebook is now. `texts` are its code, parameters and environment variables."""
    if not entry.folder or entry.store or not (traces := entry.manifest.traces):
        return True
    if any(entry.folder in text or _asks_where(text) for text in texts):
        return True
    try:
        return _names_its_folder(entry, kept, folder, traces)
    except OSError:
        return True


@lru_cache(maxsize=2048)
def _asks_where(code: str) -> bool:
    """Each part looks at all the code above it."""
    return bool(_ASKS_WHERE.search(code))


def _names_its_folder(entry: Entry, kept: Attempt, folder: Path, traces: Traces) -> bool:
    old = os.fsencode(entry.folder)
    names = [*traces.found, *traces.left]
    # A file that lay outside the old folder is recorded by its full name, and `../` now leads elsewhere.
    if any(os.path.isabs(name) for name in (*entry.manifest.files_read, *entry.manifest.files_written)):
        return True
    files = [path for name in names if (path := folder / name).is_file()]
    files = [path for path in files if path.stat().st_size <= _MOST_SEARCHED]
    if any(_asks_where(path.read_text(errors="replace")) for path in files if path.suffix == ".py"):
        return True
    pickles = [segment.blobs[0] for segment in entry.manifest.segments.values() if segment.blobs]
    if any(old in b64decode(digest[1:]) for digest in pickles if not has_file(digest)):
        return True
    files += (blobs_of(folder) / digest for digest in filter(has_file, pickles))
    return any(_holds(path, old) for path in (*files, *map(kept.log, STREAMS), kept.outputs_file))


def _holds(path: Path, text: bytes) -> bool:
    if not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(text) >= 0
