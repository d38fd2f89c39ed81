"""Writing a notebook where the user asks for it."""

import os
from pathlib import Path

from kale_ext.model.errors import UsageError
from kale_ext.notebook.file import Json, notebook_text
from kale_ext.store.files import write_atomically


def check_writable(path: Path) -> None:
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file.")
    folder = next(parent for parent in path.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UsageError(f"Cannot write {path}: {folder} is not a writable folder.")


def write_notebook(path: Path, content: Json) -> None:
    """A file that is there already keeps its permissions, and a link stays a link."""
    target = path.resolve()
    mode = target.stat().st_mode if target.exists() else None
    # Half a surrogate pair has no UTF-8 form, and its escape is valid JSON.
    write_atomically(target, notebook_text(content).encode(errors="backslashreplace"))
    if mode is not None:
        target.chmod(mode)
