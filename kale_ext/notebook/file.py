"""A notebook file as JSON in format 4, with an id on every cell."""

import json
from pathlib import Path
from typing import Any

from kale_ext.model.errors import UnreadableNotebookError

Json = dict[str, Any]


def read_notebook(path: Path) -> Json:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UnreadableNotebookError(f"Cannot read {path.name}: {error.strerror}.") from None
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise UnreadableNotebookError(f"{path.name} is not a notebook: {_fault(data, error)}.") from None
    return normalize(content, path.name)


def _fault(data: bytes, error: Exception) -> str:
    if not data.strip():
        return "the file is empty"
    if data.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer (run `git lfs pull`)"
    if b"\n<<<<<<< " in b"\n" + data:
        return "it holds merge-conflict markers"
    return f"its JSON is damaged or cut off ({error})"


def normalize(content: object, name: str) -> Json:
    """A copy in which each cell has a unique id, text for a source, and metadata.

    nbformat is used only to convert old formats: importing it and validating take seconds, and it
    refuses notebooks that Jupyter opens.
    """
    if isinstance(content, dict) and "worksheets" in content:
        content = _upgrade(content, name)
    cells = content.get("cells") if isinstance(content, dict) else None
    if not isinstance(content, dict) or not isinstance(cells, list):
        raise UnreadableNotebookError(f"{name} is not a notebook: its JSON has no list of cells.")
    metadata = _mapping(content.get("metadata"))
    language = _mapping(metadata.get("kernelspec")).get("language")
    language = language or _mapping(metadata.get("language_info")).get("name") or "python"
    if "python" not in str(language).lower():
        raise UnreadableNotebookError(f"{name} is written in {language}; only Python notebooks can be used.")

    given = {cell["id"] for cell in cells if isinstance(cell, dict) and isinstance(cell.get("id"), str)}
    taken: set[str] = set()
    normalized = []
    for number, cell in enumerate(cells, 1):
        source = _text(cell.get("source") or "") if isinstance(cell, dict) else None
        if source is None:
            raise UnreadableNotebookError(f"{name} is not a notebook: cell {number} has no text.")
        cell_id = cell.get("id")
        if not isinstance(cell_id, str) or not cell_id or cell_id in taken:
            cell_id = f"cell-{number}"
            while cell_id in given:
                cell_id += "x"
        taken.add(cell_id)
        normalized.append(
            {**cell, "id": cell_id, "source": source, "metadata": _mapping(cell.get("metadata"))}
        )
    return {**content, "cells": normalized, "metadata": metadata}


def notebook_text(content: Json) -> str:
    """The text of a normalized notebook, laid out as Jupyter saves it."""
    cells = [{**cell, "source": cell["source"].splitlines(keepends=True)} for cell in content["cells"]]
    minor = content.get("nbformat_minor")
    minor = max(minor, 5) if isinstance(minor, int) else 5  # Cell ids came with 4.5.
    document = {**content, "cells": cells, "nbformat": 4, "nbformat_minor": minor}
    return json.dumps(document, indent=1, sort_keys=True, ensure_ascii=False) + "\n"


def _upgrade(content: Json, name: str) -> Json:
    import nbformat

    try:
        upgraded: Json = nbformat.reads(json.dumps(content), as_version=4)  # type: ignore[no-untyped-call]
    except Exception as error:  # The converter lets any error out of a malformed notebook.
        raise UnreadableNotebookError(f"{name} is a damaged notebook of format 3: {error}.") from None
    for cell in upgraded["cells"]:
        cell.pop("id", None)  # The converter's ids are random, and ours must repeat.
    return upgraded


def _mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _text(source: object) -> str | None:
    if isinstance(source, list) and all(isinstance(line, str) for line in source):
        source = "".join(source)
    return source if isinstance(source, str) else None
