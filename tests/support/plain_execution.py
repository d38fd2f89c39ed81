"""Runs a notebook as a pipeline in one folder and with plain `exec` in another, and compares the two."""

import json
import subprocess
import sys

from kale_ext import Pipeline
from support.notebooks import cell_texts, write_notebook

_EXECUTE = """
import contextlib, io, json, sys
printed, stopped_at, names = {}, None, {"__name__": "__main__"}
for cell in json.load(open(sys.argv[1]))["cells"]:
    with contextlib.redirect_stdout(io.StringIO()) as out:
        try:
            exec(cell["source"], names)
        except BaseException:
            stopped_at = cell["id"]
    if out.getvalue():
        printed[cell["id"]] = out.getvalue()
    if stopped_at:
        break
names.clear()
print(json.dumps({"printed": printed, "stopped at": stopped_at}))
"""


def execute_plainly(notebook, prelude=""):
    """What each cell prints, and the cell that fails, if any. `prelude` is code that runs first."""
    command = [sys.executable, "-B", "-c", prelude + _EXECUTE, notebook.name]
    return json.loads(subprocess.check_output(command, cwd=notebook.parent, text=True))


def run_as_pipeline(notebook, **options):
    """The run's record, and what `execute_plainly` gives."""
    output = notebook.parent.with_name("executed.ipynb")
    record = Pipeline.open(notebook).run(output=output, **options)
    errors = [step.error for step in (*record.setup, *record.steps) if step.error]
    assert (record.error, record.status) == (None, "failed" if errors else "succeeded")
    assert [error.code for error in errors] in ([], ["exception"], ["exit-called"]), errors
    printed = {cell: text for cell, text in cell_texts(json.loads(output.read_text())).items() if text}
    return record, {"printed": printed, "stopped at": errors[0].cell if errors else None}


class Twins:
    """Two folders that go through the same versions of a notebook."""

    def __init__(self, folder):
        self.folders = folder / "plain", folder / "piped"
        for each in self.folders:
            each.mkdir()

    def run(self, text, may_fail=False, prelude="", **options):
        """Run a version on both sides, check that they print and write the same, and return the record."""
        plain, piped = (write_notebook(folder, text) for folder in self.folders)
        expected = execute_plainly(plain, prelude) | _text_files(plain.parent)
        record, found = run_as_pipeline(piped, **options)
        assert found | _text_files(piped.parent) == expected
        assert may_fail or record.status == "succeeded", record.steps
        return record


def _text_files(folder):
    return {path.name: path.read_text() for path in folder.glob("*.txt")}
