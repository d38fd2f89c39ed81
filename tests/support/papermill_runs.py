"""Runs notebooks through the real papermill, and reduces the result to what its users can tell apart."""

import io
from contextlib import chdir
from dataclasses import dataclass

import nbformat
import papermill

from support.notebooks import cell_texts


@dataclass
class Outcome:
    notebook: nbformat.NotebookNode
    error: Exception | None
    stdout: str

    @property
    def texts(self):
        return [text for text in cell_texts(self.notebook).values() if text]

    def comparable(self):
        """All but times, ids and the layout of tracebacks."""
        error = self.error and [getattr(self.error, name, None) for name in _ERROR_FIELDS]
        metadata = self.notebook.metadata
        return {
            "error": (type(self.error), error),
            "cells": [_comparable_cell(cell) for cell in self.notebook.cells],
            "metadata": (sorted(metadata), metadata.get("language_info"), metadata.papermill.exception),
            "stdout": self.stdout,
        }


_ERROR_FIELDS = ("cell_index", "exec_count", "source", "ename", "evalue")


def run_papermill(source, parameters=None, *, folder=None, engine="kale", **options):
    """Run a notebook from `folder`, by default its own. The output goes to out.ipynb there."""
    folder = folder or source.parent
    stdout, error = io.StringIO(), None
    with chdir(folder):
        try:
            papermill.execute_notebook(
                source, "out.ipynb", parameters, engine, progress_bar=False, stdout_file=stdout, **options
            )
        except Exception as raised:
            error = raised
    notebook = nbformat.read(folder / "out.ipynb", 4)
    nbformat.validate(notebook)
    return Outcome(notebook, error, stdout.getvalue())


def _comparable_cell(cell):
    state = cell.metadata.get("papermill", {})
    return {
        "source": cell.source,
        "tags": cell.metadata.tags,
        "count": cell.get("execution_count"),
        "state": {
            name: value if name in ("status", "exception") else value is None for name, value in state.items()
        },
        "metadata": sorted(cell.metadata),
        "outputs": _comparable_outputs(cell.get("outputs", [])),
    }


def _comparable_outputs(outputs):
    found = []
    for output in outputs:
        if found and "name" in output and found[-1].get("name") == output.name:
            found[-1]["text"] += output.text
        else:
            found.append({name: value for name, value in output.items() if name != "traceback"})
    return found
