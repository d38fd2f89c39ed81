import pytest

from kale_ext import Pipeline
from notebooks import write_notebook


@pytest.fixture
def pipeline_of(tmp_path):
    return lambda text, **settings: Pipeline.open(write_notebook(tmp_path, text, **settings))
