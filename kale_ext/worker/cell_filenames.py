"""The file names that the notebook's code is compiled with."""

import re
from zlib import crc32

from kale_ext.model.plan import CodeSpan

_CELL_FOLDER = "/ipykernel_kale/"
# The first release's names have no folder, and saved functions still carry them.
_CELL = re.compile(rf"(?:{_CELL_FOLDER}<\w*>)?<cell ([^>]*)>")


def cell_filename(span: CodeSpan) -> str:
    """The file name that a span's code is compiled with, such as "/ipykernel_kale/<1f2e3d4c><cell ID>".

    numba and joblib keep a function's results on disk under its file name. They know a kernel's code by the
    folder, and rely on the name to change with the cell's source.
    """
    version = crc32((span.cell_digest or span.source).encode(errors="replace"))
    return f"{_CELL_FOLDER}<{version:08x}><cell {span.cell.replace('/', '%2F')}>"


def cell_of(filename: str) -> str | None:
    """The id of the cell that a file name stands for; None for a real file."""
    return found[1].replace("%2F", "/") if (found := _CELL.fullmatch(filename)) else None


def with_cells_named(text: str) -> str:
    """A text, or one file name, with each cell's file name as messages and records have it: "<cell ID>"."""
    return _CELL.sub(lambda found: f"<cell {cell_of(found[0])}>", text)
