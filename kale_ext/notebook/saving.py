"""Writes a notebook where the user asks for it."""

import os
from pathlib import Path

from kale_ext.model.errors import UsageError
from kale_ext.notebook.file_formats import is_script, notebook_text
from kale_ext.notebook.normalize import Json
from kale_ext.util.atomic_write import write_atomically


def check_writable(path: Path) -> None:
    """Raise UsageError if no regular file can be written at this path."""
    if os.path.isdir(path):
        raise UsageError(f"{path} is a folder. Name a file.")
    if os.path.exists(path) and not os.path.isfile(path):
        raise UsageError(f"{path} is a pipe, socket or device. Name a file.")
    folder = next(parent for parent in path.parents if os.path.exists(parent))
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UsageError(f"Cannot write {path}: {folder} is not a writable folder.")


def check_holds_outputs(path: Path) -> None:
    """Raise UsageError if the path names a script, which cannot hold outputs."""
    if is_script(path):
        raise UsageError(f"{path.name} is a script, which holds no outputs. Name an .ipynb file.")


def write_notebook(path: Path, content: Json) -> None:
    """Write a notebook atomically, in the format that its name says.

    A file that is there already keeps its permissions, and a link stays a link.
    """
    target = Path(os.path.realpath(path))
    mode = target.stat().st_mode if target.exists() else None
    # Half a surrogate pair has no UTF-8 form, and its escape is valid JSON.
    write_atomically(target, notebook_text(content, path).encode(errors="backslashreplace"), durable=True)
    if mode is not None:
        target.chmod(mode)
