"""Checks the fields of a cell's JSON that decide whether its code runs: its type, source and tags.

A field that cannot be read is refused, as passing over it would drop code, or run code that is to be skipped.
"""

import re
from typing import Any

from kale_ext.notebook.limits import FormatError

_CELL_TYPES = ("code", "markdown", "raw", "heading")
"""Format 3 has "heading", which some converters keep."""
_SEVERAL_TAGS = re.compile(r"""[,;\["']|[^\s:]\s+[^\s:]""")
_MAX_SHOWN_CHARACTERS = 40


def checked_source(cell: object, number: int, key: str = "source") -> str:
    """A cell's source as one string, from the field `key`. Raises FormatError if the cell is malformed."""
    if not isinstance(cell, dict):
        raise FormatError(f"is not a notebook: cell {number} is {_shown(cell)}, and not a JSON object")
    source = cell.get(key)
    if isinstance(source, list) and all(isinstance(line, str) for line in source):
        source = "".join(source)
    if source is not None and not isinstance(source, str):
        raise FormatError(f"is not a notebook: cell {number} has no text, as its {key} is {_shown(source)}")
    kind = cell.get("cell_type")
    if kind not in _CELL_TYPES:
        fault = "no cell_type" if kind is None else f"the unknown cell_type {_shown(kind)}"
        raise FormatError(f'is not a notebook: cell {number} has {fault}. Write "code", "markdown" or "raw"')
    if kind == "code":
        if source is None:
            raise FormatError(f'is not a notebook: cell {number} is a code cell, and has no "{key}"')
        _check_tags(cell.get("metadata"), number)
    return source or ""


def _check_tags(metadata: Any, number: int) -> None:
    if metadata and not isinstance(metadata, dict):
        raise FormatError(f"has metadata on cell {number} that is no JSON object: {_shown(metadata)}")
    tags = metadata.get("tags") if metadata else None
    if isinstance(tags, list):
        is_readable = not any(isinstance(tag, list | dict) for tag in tags)
    else:
        is_readable = not tags or (isinstance(tags, str) and not _SEVERAL_TAGS.search(tags))
    if not is_readable:
        raise FormatError(
            f"has tags on cell {number} that cannot be read: {_shown(tags)}. "
            'Write a list of strings, such as ["step:train", "prev:load"]'
        )


def _shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= _MAX_SHOWN_CHARACTERS else f"{text[:_MAX_SHOWN_CHARACTERS]}..."
