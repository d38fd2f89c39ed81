import json

import pytest

from kale_ext import Pipeline
from support.kfp_server import isolate, kfp_server
from support.notebooks import write_notebook

NOTEBOOK = """
--- pipeline-parameters
rate = 0.5
count = 3
label = "a"
sizes = [1, 2]
_seed = 1
--- step:score
score = rate * count + len(label) + sum(sizes) + _seed
--- pipeline-metrics
print(score)
"""


@pytest.fixture(autouse=True)
def configure(monkeypatch, tmp_path):
    """Writes Kale's configuration file."""
    path = isolate(monkeypatch, tmp_path)
    return lambda **values: path.write_text(json.dumps(values))


@pytest.fixture
def server():
    with kfp_server() as running:
        yield running


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("compiled")
        isolate(patch, folder)
        return Pipeline.open(write_notebook(folder, NOTEBOOK)).compile(cache=False)


@pytest.fixture
def compiled_once(monkeypatch, compiled):
    """Makes `Pipeline.compile` give one shared package, as compiling takes seconds and never differs."""
    monkeypatch.setattr(Pipeline, "compile", lambda *_, **__: compiled)


@pytest.fixture
def notebook(tmp_path):
    return lambda **settings: write_notebook(tmp_path, NOTEBOOK, "scores.ipynb", **settings)


@pytest.fixture
def pipeline(notebook, server, compiled_once):
    return Pipeline.open(notebook(kfp_host=server.url, experiment_name="trials"))
