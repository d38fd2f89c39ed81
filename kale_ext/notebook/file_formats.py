"""Converts between a notebook's file, as .ipynb or as a percent script, and its JSON content."""

import json
import os
import re
import stat
from pathlib import Path

from kale_ext.model.errors import UnreadableNotebookError, UsageError
from kale_ext.notebook import limits
from kale_ext.notebook.limits import FormatError
from kale_ext.notebook.normalize import CONFLICT, Json, has_conflict, normalize, reporting_unreadable
from kale_ext.notebook.percent import percent_text, read_percent

_OTHER_LANGUAGES = {".r": "R", ".rmd": "R", ".jl": "Julia"}


def is_script(path: Path) -> bool:
    """Whether a notebook of this name is in jupytext's percent format."""
    return ".py" in (path.suffix.lower(), os.path.splitext(os.path.realpath(path))[1].lower())


def read_notebook(path: Path) -> Json:
    """A file's normalized content. Raises UnreadableNotebookError, which names the cause in one line."""
    with reporting_unreadable(path.name or str(path)):
        text = _text_of(path)
        if not text or text.isspace():
            raise FormatError("is not a notebook: the file is empty")
        if text.startswith("version https://git-lfs"):
            raise FormatError("is not a notebook: it is a Git LFS pointer (run `git lfs pull`)")
        if language := _OTHER_LANGUAGES.get(path.suffix.lower()):
            raise FormatError(f"is written in {language}; only Python notebooks can be used")
        content = read_percent(text) if is_script(path) else _read_json(text)
    return normalize(content, path.name)


def _text_of(path: Path) -> str:
    """A file's text, in whichever Unicode encoding it was saved."""
    try:
        # Checked before opening, as a pipe or a device might never answer, or never end.
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe, socket or device"
            raise FormatError(f"is {kind}, not a notebook's file")
        limits.check_amount(status.st_size, limits.MAX_BYTES, "bytes", limits.CLEAR_OUTPUTS)
        with path.open("rb") as file:
            data = file.read(status.st_size)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "no file can have that name"
        raise UnreadableNotebookError(f"Cannot read {path.name}: {cause}.") from None
    try:
        return data.decode(json.detect_encoding(data), "surrogatepass")
    except UnicodeDecodeError as error:
        if error.end == len(error.object) and error.reason in ("unexpected end of data", "truncated data"):
            raise FormatError("is not a notebook: it is cut off in the middle of a character") from None
        raise FormatError(
            f"is not a notebook: byte {error.start:,} is not {error.encoding.upper()} text. "
            "If it was saved in another encoding, save it as UTF-8"
        ) from None


def _read_json(text: str) -> object:
    """Parse JSON. If that fails, raise a FormatError that says what the file seems to be instead."""
    limits.check_containers(text)
    try:
        return json.loads(text)
    except ValueError as error:
        if has_conflict(text):
            raise FormatError(CONFLICT) from None
        if re.match(r"\s*<", text):
            raise FormatError("is not a notebook: it is a web page. Download the raw file instead") from None
        if not re.match(r"\s*[{\[]", text):
            raise FormatError("is not a notebook: it is not JSON, nor a jupytext file named *.py") from None
        raise FormatError(f"is not a notebook: its JSON is damaged or cut off ({error})") from None


def notebook_text(content: Json, path: Path) -> str:
    """The text of a normalized notebook, laid out as Jupyter would save it under that name."""
    try:
        return percent_text(content) if is_script(path) else _json_text(content)
    except (FormatError, RecursionError) as error:
        fault = error if isinstance(error, FormatError) else "has an output that is nested too deeply"
        raise UsageError(f"Cannot write {path.name}: the notebook {fault}.") from None


def _json_text(content: Json) -> str:
    cells = [{**cell, "source": cell["source"].splitlines(keepends=True)} for cell in content["cells"]]
    minor = content.get("nbformat_minor")
    minor = max(minor, 5) if isinstance(minor, int) else 5  # Cell ids came with 4.5.
    document = {**content, "cells": cells, "nbformat": 4, "nbformat_minor": minor}
    return json.dumps(document, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
