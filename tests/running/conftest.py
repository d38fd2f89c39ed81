import pytest

from kale_ext import Pipeline
from notebooks import write_notebook


@pytest.fixture(params=["fork", "spawn"])
def start_method(request, monkeypatch):
    monkeypatch.setenv("KALE_EXT_START", request.param)


@pytest.fixture
def run(tmp_path):
    def run_text(text, parameters=None, settings=None, **options):
        path = write_notebook(tmp_path, text, **(settings or {}))
        return Pipeline.open(path).run(parameters, **{"workers": 2, **options})

    return run_text
