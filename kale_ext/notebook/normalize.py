"""Brings a notebook's JSON to one form: format 4, Python, within the limits, with an id on every cell."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kale_ext.model.errors import UnreadableNotebookError
from kale_ext.notebook import limits
from kale_ext.notebook.cell_checks import checked_source
from kale_ext.notebook.limits import FormatError

Json = dict[str, Any]

CONFLICT = "holds merge-conflict markers. Finish the merge first"
_CONFLICT_MARKER = re.compile(r"^<{7}(?:\s|$)", re.MULTILINE)
_LONG_STRING = re.compile(r"(\"{3}|'{3}).*?\1", re.DOTALL)
_LANGUAGE_OF_KERNEL = {"ir": "R", "julia": "Julia", "bash": "Bash"}
_MAX_MESSAGE_CHARACTERS = 400


@contextmanager
def reporting_unreadable(name: str) -> Iterator[None]:
    """Turn whatever stops the reading of a file into an UnreadableNotebookError of one line."""
    try:
        yield
    except FormatError as error:
        fault = str(error)
    except RecursionError:
        fault = limits.TOO_DEEP
    except MemoryError:
        fault = f"does not fit in the memory that this process may use. {limits.CLEAR_OUTPUTS}"
    else:
        return
    raise UnreadableNotebookError(" ".join(f"{name} {fault[:_MAX_MESSAGE_CHARACTERS]}.".splitlines()))


def has_conflict(text: str) -> bool:
    """Whether the text has a line that starts a merge conflict."""
    return "<<<<<<<" in text and _CONFLICT_MARKER.search(text) is not None


def is_conflicted_code(source: str) -> bool:
    """Whether code has a merge conflict. Markers in a string, or under a cell magic, do not count."""
    if not has_conflict(source) or source.lstrip().startswith("%%"):
        return False
    return has_conflict(_LONG_STRING.sub("", source))


def normalize(content: object, name: str) -> Json:
    """A copy in which each cell has a unique id, text for a source, and metadata.

    nbformat is used only to convert old formats: importing it and validating take seconds, and it
    refuses notebooks that Jupyter opens.
    """
    with reporting_unreadable(name):
        major = _dict_or_empty(content).get("nbformat")
        if isinstance(major, int) and major > 4:
            raise FormatError(f"has notebook format {major}; only formats 3 and 4 can be read")
        if isinstance(content, dict) and "worksheets" in content and not content.get("cells"):
            content = _from_format_3(content)
        elif _dict_or_empty(content).get("worksheets"):
            raise FormatError('has both "cells" and the "worksheets" of format 3. Remove one of the two')
        cells = content.get("cells") if isinstance(content, dict) else None
        if not isinstance(content, dict) or not isinstance(cells, list):
            raise FormatError("is not a notebook: its JSON has no list of cells")
        limits.check_amount(len(cells), limits.MAX_CELLS, "cells", limits.SPLIT_PIPELINE)
        metadata = _dict_or_empty(content.get("metadata"))
        _check_language(_language(metadata))
        normalized = {**content, "cells": list(_normalized_cells(cells)), "metadata": metadata}
        limits.check_tags(normalized["cells"])
        limits.check_depth(without_outputs(normalized))
        for number, cell in enumerate(normalized["cells"], 1):
            if cell["cell_type"] == "code" and is_conflicted_code(cell["source"]):
                raise FormatError(f"has a cell, number {number}, that {CONFLICT}")
    return normalized


def without_outputs(content: Json) -> Json:
    """A copy without the cells' outputs, and without the saved state of widgets, which is output too."""
    cells = [{**cell, "outputs": []} if "outputs" in cell else cell for cell in content["cells"]]
    metadata = {key: value for key, value in content["metadata"].items() if key != "widgets"}
    return {**content, "cells": cells, "metadata": metadata}


def _normalized_cells(cells: list[Any]) -> Iterator[Json]:
    """Copies of the cells. One without a usable id gets "cell-N", which is the same at each reading."""
    given = {cell["id"] for cell in cells if isinstance(cell, dict) and isinstance(cell.get("id"), str)}
    taken: set[str] = set()
    for number, cell in enumerate(cells, 1):
        source = checked_source(cell, number)
        cell_id = cell.get("id")
        if not (isinstance(cell_id, str) and cell_id and cell_id.isprintable()) or cell_id in taken:
            cell_id = f"cell-{number}"
            while cell_id in given:
                cell_id += "x"
        taken.add(cell_id)
        yield {**cell, "id": cell_id, "source": source, "metadata": _dict_or_empty(cell.get("metadata"))}


def _language(metadata: Json) -> object:
    """The language that the metadata names, if any."""
    kernel = _dict_or_empty(metadata.get("kernelspec"))
    return (
        kernel.get("language")
        or _dict_or_empty(metadata.get("language_info")).get("name")
        or _dict_or_empty(metadata.get("jupytext")).get("main_language")
        or _LANGUAGE_OF_KERNEL.get(str(kernel.get("name")).partition("-")[0])
    )


def _check_language(language: object) -> None:
    if isinstance(language, str) and language and not re.search("python|pyspark", language, re.IGNORECASE):
        raise FormatError(f"is written in {language[:40]}; only Python notebooks can be used")


def _from_format_3(content: Json) -> Json:
    """Convert a notebook of format 3 to format 4."""
    import nbformat

    try:
        old = [cell for sheet in content["worksheets"] for cell in sheet["cells"]]
        limits.check_amount(len(old), limits.MAX_CELLS, "cells", limits.SPLIT_PIPELINE)
        for holder in (_dict_or_empty(content.get("metadata")), *old):
            _check_language(holder.get("language"))
        for number, cell in enumerate(old, 1):
            if cell.get("cell_type") != "html":  # The converter makes Markdown of that.
                checked_source(cell, number, "input" if cell.get("cell_type") == "code" else "source")
        # Not `nbformat.reads`, which validates all outputs and logs pages about what it dislikes.
        library: Any = nbformat
        sheets = [{"cells": [{"metadata": {}, "outputs": [], **cell} for cell in old]}]
        cells = library.v3.to_notebook_json({"metadata": {}, "worksheets": sheets}).worksheets[0].cells
        upgraded = [library.v4.convert.upgrade_cell(cell) for cell in cells]
    except (FormatError, RecursionError, MemoryError):
        raise
    except Exception as error:  # The converter lets any error out of a malformed notebook.
        raise FormatError(f"is a damaged notebook of format 3: {error!r}") from None
    for cell in upgraded:
        cell.pop("id", None)  # The converter's ids are random, and ours must repeat.
        if cell.get("cell_type") != "code":
            cell.pop("outputs", None)
    old_metadata = _dict_or_empty(content.get("metadata"))
    metadata = {key: value for key, value in old_metadata.items() if key not in ("name", "signature")}
    return {"nbformat": 4, "nbformat_minor": 5, "metadata": metadata, "cells": [plain(c) for c in upgraded]}


def plain(value: Any) -> Any:
    """Convert nbformat's nodes and YAML's dates to JSON data of the built-in types."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _dict_or_empty(value: object) -> Json:
    return value if isinstance(value, dict) else {}
