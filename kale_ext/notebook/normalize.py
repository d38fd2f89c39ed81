"""A notebook's JSON brought to one form: format 4, Python, within the limits, with an id on every cell."""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kale_ext.model.errors import UnreadableNotebookError
from kale_ext.notebook import limits
from kale_ext.notebook.limits import FormError

Json = dict[str, Any]

CONFLICT = "holds merge-conflict markers. Finish the merge first"
_MARKER = re.compile(r"^<{7}(?:\s|$)", re.MULTILINE)
_KERNELS = {"ir": "R", "julia": "Julia", "bash": "Bash"}
_LONGEST_MESSAGE = 400


@contextmanager
def refusing(name: str) -> Iterator[None]:
    """Whatever stops the reading becomes one line about the file."""
    try:
        yield
    except FormError as error:
        fault = str(error)
    except RecursionError:
        fault = limits.TOO_DEEP
    except MemoryError:
        fault = f"does not fit in the memory that this process may use. {limits.CLEAR_OUTPUTS}"
    else:
        return
    raise UnreadableNotebookError(" ".join(f"{name} {fault[:_LONGEST_MESSAGE]}.".splitlines()))


def has_conflict(text: str) -> bool:
    return "<<<<<<<" in text and _MARKER.search(text) is not None


def is_conflicted_code(source: str) -> bool:
    """Markers in a string, or under a cell magic, are the code's own business."""
    if not has_conflict(source) or source.lstrip().startswith("%%"):
        return False
    try:
        ast.parse(source)
    except (SyntaxError, ValueError):
        return True
    return False


def normalize(content: object, name: str) -> Json:
    """A copy in which each cell has a unique id, text for a source, and metadata.

    nbformat is used only to convert old formats: importing it and validating take seconds, and it
    refuses notebooks that Jupyter opens.
    """
    with refusing(name):
        if isinstance(content, dict) and isinstance(major := content.get("nbformat"), int) and major > 4:
            raise FormError(f"has notebook format {major}; only formats 3 and 4 can be read")
        if isinstance(content, dict) and "worksheets" in content and "cells" not in content:
            content = _upgrade(content)
        cells = content.get("cells") if isinstance(content, dict) else None
        if not isinstance(content, dict) or not isinstance(cells, list):
            raise FormError("is not a notebook: its JSON has no list of cells")
        limits.check_amount(len(cells), limits.MAX_CELLS, "cells", limits.DIVIDE)
        metadata = _mapping(content.get("metadata"))
        _check_language(_language(metadata))
        normalized = {**content, "cells": list(_cells(cells)), "metadata": metadata}
        limits.check_code(normalized["cells"])
        limits.check_depth(without_outputs(normalized))
        for number, cell in enumerate(normalized["cells"], 1):
            if cell["cell_type"] == "code" and is_conflicted_code(cell["source"]):
                raise FormError(f"has a cell, number {number}, that {CONFLICT}")
    return normalized


def without_outputs(content: Json) -> Json:
    """The saved state of widgets is output too."""
    cells = [{**cell, "outputs": []} if "outputs" in cell else cell for cell in content["cells"]]
    metadata = {key: value for key, value in content["metadata"].items() if key != "widgets"}
    return {**content, "cells": cells, "metadata": metadata}


def _cells(cells: list[Any]) -> Iterator[Json]:
    given = {cell["id"] for cell in cells if isinstance(cell, dict) and isinstance(cell.get("id"), str)}
    taken: set[str] = set()
    for number, cell in enumerate(cells, 1):
        source = _text(cell.get("source") or "") if isinstance(cell, dict) else None
        if source is None:
            raise FormError(f"is not a notebook: cell {number} has no text")
        if not isinstance(cell.get("cell_type"), str):  # Passing over it might drop code.
            raise FormError(f"is not a notebook: cell {number} has no cell_type")
        cell_id = cell.get("id")
        if not (isinstance(cell_id, str) and cell_id and cell_id.isprintable()) or cell_id in taken:
            cell_id = f"cell-{number}"
            while cell_id in given:
                cell_id += "x"
        taken.add(cell_id)
        yield {**cell, "id": cell_id, "source": source, "metadata": _mapping(cell.get("metadata"))}


def _language(metadata: Json) -> object:
    kernel = _mapping(metadata.get("kernelspec"))
    return (
        kernel.get("language")
        or _mapping(metadata.get("language_info")).get("name")
        or _mapping(metadata.get("jupytext")).get("main_language")
        or _KERNELS.get(str(kernel.get("name")).partition("-")[0])
    )


def _check_language(language: object) -> None:
    if isinstance(language, str) and language and not re.search("python|pyspark", language, re.IGNORECASE):
        raise FormError(f"is written in {language[:40]}; only Python notebooks can be used")


def _upgrade(content: Json) -> Json:
    import nbformat

    try:
        old = [cell for sheet in content["worksheets"] for cell in sheet["cells"]]
        limits.check_amount(len(old), limits.MAX_CELLS, "cells", limits.DIVIDE)
        for holder in (_mapping(content.get("metadata")), *old):
            _check_language(holder.get("language"))
        # Not `nbformat.reads`, which validates all outputs and logs pages about what it dislikes.
        library: Any = nbformat
        sheets = [{"cells": [{"metadata": {}, "outputs": [], **cell} for cell in old]}]
        cells = library.v3.to_notebook_json({"metadata": {}, "worksheets": sheets}).worksheets[0].cells
        upgraded = [library.v4.convert.upgrade_cell(cell) for cell in cells]
    except (FormError, RecursionError, MemoryError):
        raise
    except Exception as error:  # The converter lets any error out of a malformed notebook.
        raise FormError(f"is a damaged notebook of format 3: {error!r}") from None
    for cell in upgraded:
        cell.pop("id", None)  # The converter's ids are random, and ours must repeat.
        if cell.get("cell_type") != "code":
            cell.pop("outputs", None)
    metadata = {k: v for k, v in _mapping(content.get("metadata")).items() if k not in ("name", "signature")}
    return {"nbformat": 4, "nbformat_minor": 5, "metadata": metadata, "cells": [plain(c) for c in upgraded]}


def plain(value: Any) -> Any:
    """JSON data of the built-in types, from nbformat's nodes and YAML's dates."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _text(source: object) -> str | None:
    if isinstance(source, list) and all(isinstance(line, str) for line in source):
        source = "".join(source)
    return source if isinstance(source, str) else None
