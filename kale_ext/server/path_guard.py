"""Keeps the paths that a caller names within what Jupyter serves: its root folder, less hidden files."""

import math
import os
from collections import deque
from collections.abc import Collection
from pathlib import Path

from jupyter_core.paths import is_hidden

from kale_ext.model.errors import KaleError, UsageError
from kale_ext.store.location import STORE_NAME, is_in_fallback_store


class OutsideRootError(KaleError):
    """A path, or a link on the way, leads out of the server's root folder, or to what it hides."""


class ServerRoot:
    """The folder that Jupyter serves. Its methods raise OutsideRootError for a path that leaves it."""

    def __init__(self, folder: Path | str, allow_hidden: bool = False) -> None:
        """The arguments are the contents manager's `root_dir` and `allow_hidden`."""
        self.folder = Path(os.path.abspath(folder))
        self.allow_hidden = allow_hidden
        self._real = Path(os.path.realpath(folder))

    def locate(self, path: Path | str, subject: str, *, may_be_stored: bool = False) -> Path:
        """The absolute form of `path`; `subject` says in an error what the path was for.

        Links are checked and not replaced: a linked notebook runs in the link's folder, as its kernel does.
        With `may_be_stored`, the name `.kale` does not make the path hidden.
        """
        located = self._within(path, subject)
        self.check_visible(located, subject, may_be_stored=may_be_stored)
        if os.pardir in Path(path).parts:
            self._check_target_visible(self.folder / path, subject, may_be_stored)
        return located

    def check_visible(self, path: Path, subject: str, *, may_be_stored: bool = False) -> None:
        """Raise OutsideRootError for an absolute path in the root that Jupyter's contents API would hide."""
        path = Path(os.path.normpath(path))
        if self.allow_hidden or not path.is_relative_to(self.folder):
            return
        parts = path.relative_to(self.folder).parts
        above = parts.index(STORE_NAME) if may_be_stored and STORE_NAME in parts else len(parts)
        try:
            hidden = is_hidden(self.folder.joinpath(*parts[:above]), self.folder)
        except OSError:  # No file can have this path, and whoever uses it is told why.
            hidden = any(part.startswith(".") for part in parts[:above])
        if hidden:
            raise OutsideRootError(
                f"{subject} is hidden, and the server's ContentsManager.allow_hidden is off."
            )

    def _check_target_visible(self, path: Path, subject: str, may_be_stored: bool) -> None:
        target = self.folder / Path(os.path.realpath(path)).relative_to(self._real)
        self.check_visible(target, subject, may_be_stored=may_be_stored)

    def _within(self, path: Path | str, subject: str) -> Path:
        located = Path(os.path.normpath(self.folder / path))
        try:
            # `..` after a link means one thing to normpath and another to the system, so both must hold.
            targets = [Path(os.path.realpath(form)) for form in (located, self.folder / path)]
        except ValueError:
            raise UsageError(f"{subject} holds a character that no file name can hold.") from None
        if not located.is_relative_to(self.folder) and located.is_relative_to(self._real):
            located = self.folder / located.relative_to(self._real)
        if located.is_relative_to(self.folder) and all(t.is_relative_to(self._real) for t in targets):
            return located
        raise OutsideRootError(f"{subject} leads outside the server's root folder.")

    def locate_notebook(self, path: str) -> Path:
        """The absolute path of a notebook. Its folder, in which it would run, must be within the root too."""
        notebook = self.locate(path, f"The path {path!r}")
        self.locate(notebook.parent, f"The folder of {path!r}")
        return notebook

    def check_links(self, folder: Path, depth: float = math.inf, skip: Collection[str] = ()) -> None:
        """Check every link in a folder, `depth` levels down, except below the subfolders that `skip` names.

        A folder that came from someone else may hold links where we expect files of our own.
        """
        self.check_link(folder)
        waiting = deque([(str(folder), 1)])
        followed: set[str] = set()
        while waiting:
            parent, level = waiting.popleft()
            for item in _items_in(parent):
                if item.is_symlink():
                    self.check_link(Path(item))
                    target = os.path.realpath(item)
                    if target in followed or not os.path.isdir(target):
                        continue
                    followed.add(target)
                if level < depth and item.is_dir() and not (level == 1 and item.name in skip):
                    waiting.append((item.path, level + 1))

    def check_link(self, path: Path) -> None:
        """Check where `path` leads, if it is a link."""
        # The runs of a read-only folder lie outside, in a place that only the user writes to.
        if os.path.islink(path) and path.is_relative_to(self.folder):
            subject = f"The link {path.relative_to(self.folder).as_posix()!r}"
            self._within(path, subject)
            if path.name != STORE_NAME:  # A whole store may be kept in a hidden folder.
                self._check_target_visible(path, subject, may_be_stored=True)

    def relative(self, path: Path | str) -> str:
        """`path` as Jupyter's own API would name it. The store of a read-only folder stays absolute."""
        if is_in_fallback_store(Path(path)) and not Path(path).is_relative_to(self.folder):
            return str(path)
        return self._within(path, "The result").relative_to(self.folder).as_posix()


def _items_in(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            return list(found)
    except (FileNotFoundError, NotADirectoryError):
        return []  # Not made yet, or just removed
