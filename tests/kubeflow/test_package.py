import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from kale_ext import Pipeline, UsageError
from kale_ext.kubeflow.components import MOST_SOURCE_BYTES
from kale_ext.kubeflow.inputs import Inputs
from kale_ext.kubeflow.script import Target, script_of
from notebooks import plan_of, write_notebook

NOTEBOOK = """
    --- imports
    open("compiling-ran-this", "w").close()
    --- pipeline-parameters
    rate, depth, fast, label = 0.1, 3, False, ""
    note = "two\\nlines"
    --- step:load cache:disabled retry:2 secret:store:key:TOKEN
    rows, columns = [1, 2, 3], {"a", "b"}
    --- step:Train-It image:example/torch:2 limit:cpu:500m limit:memory:1.5Gi limit:nvidia.com/gpu:2
    score = sum(rows) * rate
    --- step:train_it
    width = len(columns)
    --- step:report
    best = score + width
    --- pipeline-metrics
    print(best)
    --- file:yaml.py
    raise SystemExit("compiling imported this")
    """
SETTINGS = {"pipeline_name": "My Demo", "pipeline_description": "a\nb: \x1b'", "base_image": "example/base:1"}


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    return write_notebook(tmp_path_factory.mktemp("package"), NOTEBOOK, **SETTINGS)


@pytest.fixture(scope="module")
def compiled(notebook):
    return Pipeline.open(notebook).compile(notebook.parent)


@pytest.fixture(scope="module")
def spec(compiled):
    return yaml.safe_load(Path(compiled["pipeline_package_path"]).read_text())


def container(spec, task):
    return spec["deploymentSpec"]["executors"][f"exec-{task}"]["container"]


def script_for(text):
    plan = plan_of(text)
    return script_of(plan, Target("demo"), Inputs(plan, {}))


def test_tasks_take_artifacts_only_along_the_edges_of_the_plan(spec):
    tasks = spec["root"]["dag"]["tasks"]
    titles = {key: task["taskInfo"]["name"] for key, task in tasks.items()}
    after = {
        titles[key]: {titles[other] for other in task.get("dependentTasks", ())}
        - {"publish-worker", "(setup)"}
        for key, task in tasks.items()
    }
    assert after == {
        "publish-worker": set(),
        "(setup)": set(),
        "load": set(),
        "Train-It": {"load"},
        "train_it": {"load"},
        "report": {"Train-It", "train_it"},
        "results": {"report"},
    }


def test_parameters_and_metrics_have_kubeflows_types(spec):
    parameters = spec["root"]["inputDefinitions"]["parameters"]
    assert {name: (p["parameterType"], p["defaultValue"]) for name, p in parameters.items()} == {
        "rate": ("NUMBER_DOUBLE", 0.1),
        "depth": ("NUMBER_INTEGER", 3),
        "fast": ("BOOLEAN", False),
        "label": ("STRING", ""),
        "note": ("STRING", "'two\\nlines'"),
    }
    (output,) = spec["root"]["outputDefinitions"]["artifacts"].values()
    assert output["artifactType"]["schemaTitle"] == "system.Metrics"


def test_step_settings_reach_their_tasks(spec, compiled):
    tasks, train = spec["root"]["dag"]["tasks"], container(spec, "train-it-step")
    assert (train["image"], container(spec, "load-step")["image"]) == ("example/torch:2", "example/base:1")
    resources = train["resources"]
    assert (resources["resourceCpuLimit"], resources["resourceMemoryLimit"]) == ("500m", "1610612736")
    assert (resources["accelerator"]["resourceType"], resources["accelerator"]["resourceCount"]) == (
        "nvidia.com/gpu",
        "2",
    )
    assert tasks["load-step"]["retryPolicy"]["maxRetryCount"] == 2
    uncached = {key for key, task in tasks.items() if not task["cachingOptions"].get("enableCache")}
    assert uncached == {"load-step", "results-check"}
    assert "# Not applied: ['secret:store']" in compiled["script_content"]


def test_only_the_first_task_holds_the_worker_and_none_installs_it(spec):
    sizes = {key: len(json.dumps(each)) for key, each in spec["deploymentSpec"]["executors"].items()}
    assert sizes.pop("exec-publish-worker") < MOST_SOURCE_BYTES
    assert max(sizes.values()) < 3000
    assert "kale" not in container(spec, "load-step")["command"][2]


def test_compiling_runs_none_of_the_notebooks_code(notebook, compiled):
    assert sorted(path.name for path in notebook.parent.iterdir()) == [
        "my-demo.pipeline.py",
        "my-demo.pipeline.yaml",
        "notebook.ipynb",
        "yaml.py",
    ]
    assert "\nscore = sum(rows) * rate" in compiled["script_content"]


def test_the_script_and_another_folder_give_the_same_bytes(compiled, tmp_path):
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONHASHSEED": "7"}, "check": True}
    write_notebook(tmp_path, NOTEBOOK.partition("--- file:")[0], **SETTINGS)
    subprocess.run([sys.executable, "-m", "kale_ext", "compile", "notebook.ipynb", "-o", "out"], **options)
    script, package = tmp_path / "out/my-demo.pipeline.py", tmp_path / "out/my-demo.pipeline.yaml"
    assert script.read_text() == compiled["script_content"]
    package.unlink()
    subprocess.run([sys.executable, script], **options)
    assert package.read_bytes() == Path(compiled["pipeline_package_path"]).read_bytes()


def test_editing_a_step_changes_only_its_own_component():
    before, after = (
        script_for(NOTEBOOK.replace("len(columns)", code)) for code in ("len(columns)", "len(columns) + 1")
    )
    pairs = zip(before.split("@dsl."), after.split("@dsl."), strict=True)
    assert ["def train_it_2_step(" in new for old, new in pairs if old != new] == [True]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("step:a limit:cpu:many\n1", "cpu limit of 'a', 'many'"),
        ("step:a limit:memory:4gigs\n1", "memory limit of 'a', '4gigs'"),
        ("step:a limit:nvidia.com/gpu:0.5\n1", "gpu limit of 'a', '0.5'"),
        ("step:a limit:nvidia.com/gpu:1 limit:amd.com/gpu:1\n1", "one kind of device"),
        ("step:a image:{{x}}\n1", "image '..x..' is not a reference"),
        (f"step:a\nx = '{'x' * MOST_SOURCE_BYTES}'", "The code of 'a' takes 100,"),
    ],
    ids=range(6),
)
def test_what_kubeflow_would_refuse_is_refused_with_the_cause(cell, cause):
    with pytest.raises(UsageError, match=cause):
        script_for(f"--- {cell}")


def test_without_the_sdk_the_error_says_what_to_install(notebook, monkeypatch):
    pipeline, find = Pipeline.open(notebook), importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "kfp" else find(name))
    for request in (pipeline.compile, lambda: pipeline.prepare(engine="kfp-local")):
        with pytest.raises(UsageError, match="pip install 'kfp"):
            request()
