"""What tells one notebook's file from another: the file's inode and birth, its cell ids, and its code."""

import json
import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from kale_ext.util.birth_time import birth_time
from kale_ext.util.json_codec import READ_ERRORS
from kale_ext.util.xxh import xxh32_hexdigest

NOTEBOOK_SUFFIXES = (".ipynb", ".py")
_MAX_BYTES = 200_000_000
_MAX_MARKS = 200
_MAX_FILES_REMEMBERED = 256
# As JupyterLab, nbformat and Colab make them. An id such as "cell-1" or "imports" is in many notebooks.
_RANDOM_ID = re.compile(r"(?!0000)[0-9a-f-]{8,}|(?=.*[a-z])(?=.*[A-Z].*[A-Z])[\w-]{12}")
_STEP_TAG = re.compile(r"\b(?:step|block):[\w-]+")
_LITERAL_OR_COMMENT = re.compile(r"""["'].*["']|["'#].*|\b\d[\w.]*|\s+""")
_IMPORT = re.compile(r"\s*(import|from)\s")


@dataclass(frozen=True, slots=True)
class Content:
    """Short digests of what is in a notebook. Most of them outlast an edit."""

    ids: tuple[str, ...] = ()
    """Of the cell ids that are random."""
    lines: tuple[str, ...] = ()
    """Of the step tags, and of the lines of code without their literals, which may be secrets."""

    @classmethod
    def of(cls, ids: Iterable[str], sources: Iterable[str], tags: str) -> "Content":
        """`tags` is any text that has the notebook's tags in it."""
        lines = (line for source in sources for line in source.splitlines() if not _IMPORT.match(line))
        code = [*(_LITERAL_OR_COMMENT.sub("", line) for line in lines), *_STEP_TAG.findall(tags)]
        return cls(_digests(filter(_RANDOM_ID.fullmatch, ids)), _digests(code))

    def shares_cells_with(self, other: "Content") -> bool:
        return not set(self.ids).isdisjoint(other.ids)

    def likeness_to(self, other: "Content") -> float:
        """How much of their code two notebooks share, from 0 to 1."""
        total = len(self.lines) + len(other.lines)
        return 2 * len(set(self.lines).intersection(other.lines)) / total if total else 0.0


def _digests(texts: Iterable[str]) -> tuple[str, ...]:
    """The smallest digests, so that two long notebooks are sampled alike."""
    digests = {xxh32_hexdigest(text.encode(errors="replace")) for text in texts if text}
    return tuple(sorted(digests)[:_MAX_MARKS])


class NotebookFile:
    """A notebook's file as it is now. A link counts as a file of its own."""

    def __init__(self, path: Path) -> None:
        """Raises OSError or ValueError if there is no such file."""
        self._path = path
        self._status = os.lstat(path)
        self.name = path.name
        self.inode = self._status.st_ino
        self.changed = self._status.st_ctime
        """When the file was last written or renamed, in Unix time."""

    @cached_property
    def born(self) -> float | None:
        return birth_time(self._path, self._status)

    @cached_property
    def content(self) -> Content | None:
        """None for a link, and for a file that cannot be read, as while it has a merge conflict."""
        status = self._status
        if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_BYTES:
            return None
        return _content_in(self._path, (status.st_ino, status.st_size, status.st_ctime_ns, self.born))


def file_at(path: Path) -> NotebookFile | None:
    try:
        return NotebookFile(path)
    except (OSError, ValueError):
        return None


@lru_cache(_MAX_FILES_REMEMBERED)
def _content_in(path: Path, version: object) -> Content | None:
    """`version` changes whenever the file does."""
    try:
        data = path.read_bytes()
        if not data.strip():
            return None
        if path.suffix.lower() == ".py":
            text = data.decode(errors="replace")
            return Content.of((), [text], text)
        cells = json.loads(data)["cells"]
        return Content.of(
            (str(cell.get("id")) for cell in cells),
            ("".join(cell.get("source") or "") for cell in cells if cell.get("cell_type") == "code"),
            str([(cell.get("metadata") or {}).get("tags") for cell in cells]),
        )
    except (*READ_ERRORS, RecursionError, MemoryError):
        return None
