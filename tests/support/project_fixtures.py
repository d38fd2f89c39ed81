"""Fixtures that write a notebook into the test's folder and run it here."""

import json
import sys

import pytest

from kale_ext import Pipeline
from support.notebooks import cell_texts, write_notebook


class Project:
    """A notebook that is run, edited and run again."""

    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "notebook.ipynb"

    def write(self, text, **settings):
        write_notebook(self.folder, text, **settings)
        return self

    def edit(self, old, new):
        before = self.path.read_text()
        assert json.dumps(old)[1:-1] in before
        self.path.write_text(before.replace(json.dumps(old)[1:-1], json.dumps(new)[1:-1]))

    @property
    def pipeline(self):
        return Pipeline.open(self.path)

    def run(self, parameters=None, status="succeeded", **options):
        """The steps that were not cached, with the reasons."""
        output = self.folder.parent / f"{self.folder.name}-executed.ipynb"
        self.record = record = self.pipeline.run(parameters, output=output, **options)
        assert record.status == status, [record.error, *(s.error for s in (*record.setup, *record.steps))]
        self.executed = json.loads(output.read_text())
        self.printed = "".join(cell_texts(self.executed).values()).strip()
        return {step.name: step.reason for step in record.steps if step.status != "cached"}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def pipeline_of(tmp_path):
    return lambda text, **settings: Pipeline.open(write_notebook(tmp_path, text, **settings))


@pytest.fixture(params=["fork", "spawn"])
def start_method(request, monkeypatch):
    monkeypatch.setenv("KALE_EXT_START", request.param)


@pytest.fixture(params=["system-calls", "audit"])
def watch_mode(request, monkeypatch):
    if request.param == "system-calls" and sys.platform != "linux":
        pytest.skip("Only Linux lets system calls be watched.")
    monkeypatch.setenv("KALE_EXT_WATCH", request.param)
    return request.param


@pytest.fixture
def run(pipeline_of):
    def run_text(text, parameters=None, settings=None, **options):
        return pipeline_of(text, **(settings or {})).run(parameters, **{"workers": 2, **options})

    return run_text
