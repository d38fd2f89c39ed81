import json

import nbformat
import pytest

from kale_ext.api.pipeline import Pipeline
from support.live_server import EXAMPLES

pytestmark = pytest.mark.slow

every_example = pytest.mark.parametrize(
    "example", sorted(EXAMPLES.glob("*.ipynb")), ids=lambda path: path.stem
)


@every_example
def test_an_example_is_a_valid_notebook_without_outputs(example):
    content = json.loads(example.read_bytes())
    nbformat.validate(content)
    assert [
        cell["id"] for cell in content["cells"] if cell.get("outputs") or cell.get("execution_count")
    ] == []


@every_example
def test_an_example_runs(example, tmp_path):
    content = json.loads(example.read_bytes())
    pipeline = Pipeline.open(tmp_path / example.name, content=content)
    record = pipeline.prepare().execute()
    assert record.status == "succeeded", record
    assert record.metrics.keys() == pipeline.plan.metrics.keys()


def test_the_three_models_do_not_wait_for_each_other():
    plan = Pipeline.open(EXAMPLES / "model_comparison.ipynb").plan
    models = {"logistic", "forest", "boosting"}
    assert {edge.source for edge in plan.edges if edge.target in models} == {"split"}
    assert plan.diagnostics == ()
