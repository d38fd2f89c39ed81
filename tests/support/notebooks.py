"""Notebooks for tests, written as text: `--- tags` starts a cell, and `--- file:PATH` a file beside it.

Among the tags, `@PATH` is the cell's notebook_path.
"""

import json
import re
import textwrap

from kale_ext import Pipeline


def code_cell(cell_id, source, **metadata):
    unrun = {"execution_count": None, "outputs": []}
    return {"id": cell_id, "source": source, "metadata": metadata, "cell_type": "code", **unrun}


def notebook_of(cells, **metadata):
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return {
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": {"kernelspec": kernel, **metadata},
        "cells": cells,
    }


def notebook_json(text, **settings):
    cells = []
    for header, source in _sections(text):
        cell_id = f"c{len(cells)}"
        if header == "markdown":
            cells.append({"id": cell_id, "source": source, "metadata": {}, "cell_type": "markdown"})
        elif not header.startswith("file:"):
            tags, _, path = header.partition("@")
            reference = {"notebook_path": path} if path else {}
            cells.append(code_cell(cell_id, source, tags=tags.split(), **reference))
    return notebook_of(cells, kubeflow_notebook=settings) if settings else notebook_of(cells)


def write_notebook(folder, text, name="notebook.ipynb", **settings):
    for header, source in _sections(text):
        if header.startswith("file:"):
            path = folder / header.removeprefix("file:")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{source}\n", encoding="utf-8")
    (folder / name).write_text(json.dumps(notebook_json(text, **settings)), encoding="utf-8")
    return folder / name


def plan_of(text, **settings):
    return Pipeline.open("/absent/notebook.ipynb", content=notebook_json(text, **settings)).plan


def cell_texts(notebook):
    """Each code cell's stdout and plain-text results, by id."""
    return {
        cell["id"]: "".join(
            "".join(out["text"] if out.get("name") == "stdout" else out.get("data", {}).get("text/plain", ""))
            for out in cell["outputs"]
        )
        for cell in notebook["cells"]
        if cell["cell_type"] == "code"
    }


def _sections(text):
    for section in re.split(r"^---", textwrap.dedent(text), flags=re.MULTILINE)[1:]:
        header, _, source = section.partition("\n")
        yield header.strip(), source.rstrip()
