"""Keeps the paths that a caller names within the server's root folder."""

import os
from pathlib import Path

from kale_ext.model.errors import KaleError, UsageError


class OutsideRootError(KaleError):
    """A path, or a link on the way, leads out of the server's root folder."""


class Root:
    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(os.path.abspath(folder))
        self._real = Path(os.path.realpath(folder))

    def locate(self, path: Path | str, subject: str) -> Path:
        """The absolute form of `path`; `subject` says in an error what the path was for.

        Links are checked and not replaced: a linked notebook runs in the link's folder, as its kernel does.
        """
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
        notebook = self.locate(path, f"The path {path!r}")
        self.locate(notebook.parent, f"The folder of {path!r}")
        return notebook

    def check_links(self, folder: Path, *patterns: str) -> None:
        """A folder that came from someone else may hold links where we expect files of our own."""
        for link in (entry for pattern in patterns for entry in folder.glob(pattern) if entry.is_symlink()):
            self.locate(link, f"The link {link.relative_to(self.folder).as_posix()!r}")

    def relative(self, path: Path | str) -> str:
        """`path` as Jupyter's own API would name it."""
        return self.locate(path, "The result").relative_to(self.folder).as_posix()
