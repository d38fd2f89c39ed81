import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from kale_ext import Pipeline, UsageError
from kale_ext.kubeflow.compiler.config import config_of
from kale_ext.kubeflow.compiler.parameters import PipelineInputs
from kale_ext.kubeflow.compiler.script import script_of
from support.notebooks import notebook_json, write_notebook
from support.pods import Pods, bundle_for

NOTEBOOK = """
    --- imports
    open("compiling-ran-this", "w").close()
    --- pipeline-parameters
    rate, depth, fast, label = 0.1, 3, False, ""
    note = "two\\nlines"
    --- step:load cache:disabled retry:2 secret:store:key:TOKEN limit:runtime:90s limit:disk:2Gi
    rows, columns = [1, 2, 3], {"a", "b"}
    --- step:Train-It image:example/torch:2 limit:cpu:500m limit:memory:1.5Gi limit:nvidia.com/gpu:2
    score = sum(rows) * rate
    --- step:train_it report:disabled label:team:b annotation:example.org/url:a:b/c limit:db:1
    width = len(columns)
    --- step:report
    best = score + width
    best
    --- pipeline-metrics
    print(best)
    --- file:yaml.py
    raise SystemExit("compiling imported this")
    """
SETTINGS = {
    "pipeline_name": "My Demo",
    "pipeline_description": "a\nb: \x1b'",
    "base_image": "example/base:1",
    "timeout": 600,
    "steps_defaults": ["label:team:a"],
    "security_context": {"run_as_user": 1000},
    "pip_index_urls": ["https://example.org/simple"],
    "volumes": [
        {"name": "raw-data", "type": "pvc", "mount_point": "/raw", "expose_as_env_var": True},
        {"name": "work", "type": "new_pvc", "mount_point": "/work-here", "size": 2, "size_type": "Gi"},
    ],
}


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    return write_notebook(tmp_path_factory.mktemp("package"), NOTEBOOK, **SETTINGS)


@pytest.fixture(scope="module")
def compiled(notebook):
    return Pipeline.open(notebook).compile(notebook.parent)


@pytest.fixture(scope="module")
def spec(compiled):
    return next(yaml.safe_load_all(Path(compiled["pipeline_package_path"]).read_text()))


@pytest.fixture(scope="module")
def platform(compiled):
    _, second = yaml.safe_load_all(Path(compiled["pipeline_package_path"]).read_text())
    return second["platforms"]["kubernetes"]["deploymentSpec"]["executors"]


def container(spec, task):
    return spec["deploymentSpec"]["executors"][f"exec-{task}"]["container"]


def script_for(text, **settings):
    pipeline = Pipeline.open("/absent/notebook.ipynb", content=notebook_json(text, **settings))
    return script_of(
        bundle_for(pipeline), config_of(pipeline.settings.as_dict(), {}), PipelineInputs(pipeline.plan, {})
    )


@pytest.mark.slow
def test_tasks_take_artifacts_only_along_the_edges_of_the_plan(spec):
    tasks = spec["root"]["dag"]["tasks"]
    # The worker may need several publishers, which stand as one here.
    titles = {
        key: "publish-worker" if key.endswith("-worker") else task["taskInfo"]["name"]
        for key, task in tasks.items()
    }
    after = {
        titles[key]: {titles[other] for other in task.get("dependentTasks", ())}
        - {"publish-worker", "(setup)", "createpvc"}
        for key, task in tasks.items()
    }
    assert after == {
        "publish-worker": set(),
        "createpvc": set(),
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
    assert not any("retryPolicy" in task for task in tasks.values())  # Or each retry would have retries.
    assert not any(task["cachingOptions"].get("enableCache") for task in tasks.values())
    assert [(d["code"], d["cell"]) for d in compiled["diagnostics"] if d["cell"]] == [
        ("not-applied", "c4"),
        ("not-cached", "c0"),
    ]


def test_pod_settings_reach_their_tasks(spec, platform):
    load, train = platform["exec-load-step"], platform["exec-train-it-2-step"]
    assert (load["activeDeadlineSeconds"], train["activeDeadlineSeconds"]) == ("270", "600")
    assert load["emptyDirMounts"][0]["sizeLimit"] == "2Gi"
    assert load["secretAsEnv"][0]["keyToEnv"] == [{"envVar": "TOKEN", "secretKey": "key"}]
    assert "secretAsEnv" not in train
    node = {"name": "KALE_EXT_NODE", "fieldPath": "metadata.annotations['workflows.argoproj.io/node-name']"}
    assert load["fieldPathAsEnv"] == train["fieldPathAsEnv"] == [node]
    assert load["podMetadata"] == {"labels": {"team": "a"}}
    assert train["podMetadata"] == {"labels": {"team": "b"}, "annotations": {"example.org/url": "a:b/c"}}
    context = {"runAsUser": "1000", "runAsGroup": "0", "runAsNonRoot": True}
    assert all(each["securityContext"] == context for each in platform.values())
    existing, new = load["pvcMount"]
    assert (existing["constant"], existing["mountPath"]) == ("raw-data", "/raw")
    assert new["taskOutputParameter"]["producerTask"] == "createpvc"
    assert container(spec, "load-step")["env"] == [{"name": "KALE_VOLUME_RAW_DATA", "value": "/raw"}]
    assert "--index-url=https://example.org/simple --extra" in container(spec, "load-step")["command"][2]


def test_reports_and_last_lines_are_outputs(spec):
    def outputs(task):
        listed = spec["components"][f"comp-{task}"]["outputDefinitions"]["artifacts"]
        return {
            name: each["artifactType"]["schemaTitle"] for name, each in listed.items() if name != "values"
        }

    assert outputs("report-step") == {"report": "system.HTML", "best_output": "system.Artifact"}
    assert outputs("train-it-2-step") == {}


def test_a_prebuilt_image_is_given_no_install():
    assert "pip" not in script_for(NOTEBOOK, install_packages=False).partition("def component")[0].split()
    assert "pip" in script_for(NOTEBOOK).partition("def component")[0].split()


def test_kales_variables_apply_where_the_notebook_is_silent(monkeypatch):
    monkeypatch.setenv("KALE_DEFAULT_BASE_IMAGE", "example/team:3")
    monkeypatch.setenv("KALE_SECURITY_CONTEXT_ENABLED", "false")
    monkeypatch.setenv("KALE_PYPI_PROD_URL", "http://mirror.example/simple")
    monkeypatch.setenv("KALE_PIP_TRUSTED_HOSTS", "mirror.example")
    script = script_for("--- step:a\n1")
    assert "@component('example/team:3')" in script
    assert "set_security_context" not in script
    assert "set_display_name" not in script
    assert "--index-url=http://mirror.example/simple --trusted-host=mirror.example kfp" in script
    monkeypatch.setenv("KALE_SECURITY_CONTEXT_ENABLED", "true")
    assert "run_as_user=65534" in script_for("--- step:a\n1")
    assert "run_as_user=7" in script_for("--- step:a\n1", security_context={"run_as_user": 7})


@pytest.mark.slow
def test_a_referenced_notebook_is_a_pipeline_within_the_pipeline(tmp_path):
    write_notebook(tmp_path, "--- step:a\ny = x * rate\n--- step:b\nz = y + 1", name="child.ipynb")
    content = notebook_json("""
        --- pipeline-parameters
        rate = 2
        --- step:first
        x = 10
        --- notebook:inner
        --- step:last
        total = y + z
        --- pipeline-metrics
        total
        """)
    content["cells"][2]["metadata"]["notebook_path"] = "child.ipynb"
    package = Pipeline.open(tmp_path / "root.ipynb", content=content).compile(kfp_version="2.14")
    assert (package["needs_kfp"], package["needs_kfp_for"]) == ("2.14", ["tasks' display names"])
    pods = Pods(package["pipeline_package_path"], tmp_path / "store")
    assert pods.run(rate=3) == {"total": 61}
    nested = pods.spec["components"]["comp-inner-notebook"]["dag"]["tasks"]
    assert [task["taskInfo"]["name"] for task in nested.values()] == ["inner/a", "inner/b"]


def test_only_the_publishers_hold_the_worker_and_none_installs_it(spec):
    sizes = {key: len(json.dumps(each)) for key, each in spec["deploymentSpec"]["executors"].items()}
    assert max(sizes.pop(key) for key in list(sizes) if key.endswith("-worker")) < 32_000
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


@pytest.mark.slow
def test_the_script_and_another_folder_give_the_same_bytes(compiled, tmp_path):
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONHASHSEED": "7"}, "check": True}
    write_notebook(tmp_path, NOTEBOOK.partition("--- file:")[0], **SETTINGS)
    subprocess.run([sys.executable, "-m", "kale_ext", "compile", "notebook.ipynb", "-o", "out"], **options)
    script, package = tmp_path / "out/my-demo.pipeline.py", tmp_path / "out/my-demo.pipeline.yaml"
    assert script.read_text() == compiled["script_content"]
    package.unlink()
    subprocess.run([sys.executable, script], **options)
    assert package.read_bytes() == Path(compiled["pipeline_package_path"]).read_bytes()


@pytest.mark.parametrize("edit", [" + np.ones(1)", "\nimport json, numpy.linalg", "\n---\nprint(1)"])
def test_editing_a_step_leaves_the_components_before_and_beside_it_alone(edit):
    text = "--- imports\nimport numpy as np\n--- step:first\nx = np.ones(1)\n--- step:edited\ny = x EDIT\n"
    text += "--- functions\ndef f(): 1\n--- step:beside\nz = f() + x"

    def components(edit):
        content = notebook_json(text.replace(" EDIT", edit))
        for cell in content["cells"]:
            del cell["id"]
        pipeline = Pipeline.open("/absent/notebook.ipynb", content=content)
        config = config_of(pipeline.settings.as_dict(), {})
        return script_of(bundle_for(pipeline), config, PipelineInputs(pipeline.plan, {})).split("@component(")

    pairs = zip(components(""), components(edit), strict=True)
    assert ["def edited_step(" in new for old, new in pairs if old != new] == [True]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("step:a limit:cpu:many\n1", "cpu limit of 'a', 'many'"),
        ("step:a limit:memory:4gigs\n1", "memory limit of 'a', '4gigs'"),
        ("step:a limit:nvidia.com/gpu:0.5\n1", "gpu limit of 'a', '0.5'"),
        ("step:a limit:nvidia.com/gpu:1 limit:amd.com/gpu:1\n1", "one kind of device"),
        ("step:a image:{{x}}\n1", "image '..x..' is not a reference"),
        ("step:a label:team:a/b\n1", "'a/b', in the tags of 'a', as the value of a label"),
        ("step:a secret:My_Secret:key:X\n1", "'My_Secret', in the tags of 'a', as the name of a secret"),
        ("step:a annotation:note:{{x}}\n1", "would alter the annotation 'note'"),
    ],
    ids=range(8),
)
def test_what_kubeflow_would_refuse_is_refused_with_the_cause(cell, cause):
    with pytest.raises(UsageError, match=cause):
        script_for(f"--- {cell}")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"pip_index_urls": ["https://me:hunter2@example.org/simple"]}, "^(?!.*hunter2).*holds credentials"),
        ({"pip_index_urls": ["https://x/$(reboot)"]}, "is not a URL"),
        ({"security_context": {"run_as_user": 0}}, "user 0, which is root"),
        ({"security_context": {"runAsUser": 5}}, "no key 'runAsUser'"),
        ({"volumes": [{"name": "a", "type": "pvc", "mount_point": "data"}]}, "needs a mount_point"),
        ({"volumes": [{"name": "a", "type": "new_pvc", "mount_point": "/a"}]}, "needs a size"),
        (
            {
                "volumes": [
                    {"name": n, "type": "clone", "size": 1, "mount_point": f"/{n}", "expose_as_env_var": True}
                    for n in ("a-b", "a.b")
                ]
            },
            "share KALE_VOLUME_A_B",
        ),
        ({"files": ["absent/*"]}, "matches no file"),
    ],
    ids=range(8),
)
def test_a_setting_that_cannot_work_is_refused_with_the_cause(settings, cause):
    with pytest.raises(UsageError, match=cause):
        script_for("--- step:a\n1", **settings)


def test_without_the_sdk_the_error_says_what_to_install(notebook, monkeypatch):
    pipeline, find = Pipeline.open(notebook), importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "kfp" else find(name))
    for request in (pipeline.compile, lambda: pipeline.prepare(engine="kfp-local")):
        with pytest.raises(UsageError, match="pip install 'kfp"):
            request()


def test_startup_files_that_pods_lack_get_a_warning(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    (tmp_path / "profile_default/startup").mkdir(parents=True)
    (tmp_path / "profile_default/startup/options.py").write_text("import decimal")
    compiled = Pipeline.open(write_notebook(tmp_path, "--- step:a\nx = 1")).compile()
    assert "startup-code" in [found["code"] for found in compiled["diagnostics"]]
