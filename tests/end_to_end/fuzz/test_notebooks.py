"""Damaged notebooks, settings and searches: each gives a result or an error of ours, never a crash."""

import json

import pytest

from kale_ext import KaleError, Pipeline
from kale_ext.cli.main import main
from kale_ext.sweeps.spec import read_spec
from support.fuzzing import rounds, trying
from support.notebooks import notebook_json

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")

SEARCH = {
    "parameters": [
        {"name": "n", "parameterType": "int", "feasibleSpace": {"min": "1", "max": "4", "step": "1"}},
        {"name": "r", "parameterType": "double", "feasibleSpace": {"min": "0.1", "max": "1", "step": "0.3"}},
        {"name": "k", "parameterType": "categorical", "feasibleSpace": {"list": ["a", "b"]}},
    ],
    "objective": {
        "type": "maximize",
        "objectiveMetricName": "y",
        "goal": 1,
        "additionalMetricNames": ["y"],
        "metricStrategies": [{"name": "y", "value": "max"}],
    },
    "algorithm": {"algorithmName": "grid", "algorithmSettings": [{"name": "random_state", "value": "1"}]},
    "earlyStopping": {
        "algorithmName": "medianstop",
        "algorithmSettings": [{"name": "start_step", "value": 2}],
    },
    "maxTrialCount": 4,
    "parallelTrialCount": 2,
}
SETTINGS = {
    "pipeline_name": "p",
    "pipeline_description": "d",
    "experiment": {"id": "1", "name": "e"},
    "base_image": "python:3.12",
    "steps_defaults": ["limit:cpu:1", "label:k:v"],
    "volumes": [{"name": "v", "type": "new_pvc", "mount_point": "/v", "size": 1, "size_type": "Gi"}],
    "security_context": {"enabled": True, "run_as_user": 1, "run_as_group": 0, "run_as_non_root": True},
    "timeout": 5,
    "files": ["*.csv"],
    "pip_index_urls": ["https://example.org/simple"],
    "pipeline_root": "s3://b",
    "metrics": ["y"],
}
CELLS = """
--- markdown
# Title
--- parameters
n, r, k = 2, 0.5, "a"
--- step:a limit:memory:1Gi
x = [n] * 3
--- step:b prev:a
y = sum(x) * r
--- pipeline-metrics
print(y)
"""
PERCENT = """\
# ---
# jupyter:
#   kubeflow_notebook:
#     pipeline_name: p
# ---

# %% [markdown]
# # Title

# %% tags=["step:a", "limit:cpu:max(1, 2)"]
# %time x = 1

# %% Use it tags=["step:b"] id="b"
print(x)
"""


def assert_answers(capsys, given, command, path, *flags):
    """The command prints a JSON object, and says in one line what is wrong if it refuses."""
    with trying(given):
        status = main([command, str(path), "--json", *map(str, flags)])
        out, err = capsys.readouterr()
        assert isinstance(json.loads(out, parse_constant=pytest.fail), dict)
        assert status in (0, 1) or (status == 2 and err.count("\n") == 1), err


def test_whole_notebooks(tmp_path, capsys):
    path = tmp_path / "n.ipynb"
    original = notebook_json(CELLS, pipeline_name="p")
    for fuzz in rounds(60):
        content = notebook_json(CELLS)
        cell = fuzz.choice(content["cells"][1:])
        cell["metadata"]["tags"].append(fuzz.tag())
        cell["source"] = fuzz.choice((cell["source"], fuzz.damaged(cell["source"])))
        text = json.dumps(fuzz.choice((content, fuzz.mutated(original))))
        text = fuzz.damaged(text) if fuzz.random() < 0.1 else text
        path.write_text(text, encoding="utf-8", errors="surrogatepass")
        assert_answers(capsys, text, "split", path, "-o", tmp_path / fuzz.choice(("out.ipynb", "out.py")))


def test_percent_files(tmp_path, capsys):
    for fuzz in rounds(30):
        text = fuzz.damaged(PERCENT)
        (tmp_path / "n.py").write_text(text, encoding="utf-8", errors="surrogatepass")
        assert_answers(capsys, text, "check", tmp_path / "n.py")


@pytest.mark.slow
def test_settings_and_tags_in_a_package(tmp_path):
    (tmp_path / "data.csv").write_text("a")
    assert Pipeline.open(tmp_path / "n.ipynb", content=notebook_json(CELLS, **SETTINGS)).compile()["files"]
    for fuzz in rounds(10):
        content = notebook_json(CELLS, **(fuzz.mutated(SETTINGS) if fuzz.random() < 0.7 else SETTINGS))
        if fuzz.random() < 0.4:
            content["cells"][2]["metadata"]["tags"].append(fuzz.tag())
        with trying((content["metadata"], content["cells"][2]["metadata"]), KaleError):
            compiled = Pipeline.open(tmp_path / "n.ipynb", content=content).compile()
            assert compile(compiled["script_content"], "script", "exec")


def test_searches():
    assert read_spec(SEARCH).algorithm == "grid"
    for fuzz in rounds(1000):
        search = fuzz.mutated(SEARCH)
        with trying(search, KaleError):
            spec = read_spec(search)
            assert spec.dimensions
            assert spec.objective.metric
