"""The methods that talk to Kubeflow Pipelines."""

import json

import pytest
from jsonschema import Draft7Validator

from kale_ext.server.method_table import METHODS
from kale_ext.server.methods import kubeflow as kubeflow_methods
from support.kfp_server import isolate, kfp_server


@pytest.fixture
def kubeflow(monkeypatch, tmp_path, rpc):
    isolate(monkeypatch, tmp_path)
    with kfp_server() as server:
        yield server


@pytest.mark.slow
async def test_every_method_works_and_fits_its_schema(rpc, kubeflow, monkeypatch):
    monkeypatch.setenv("KF_PIPELINES_ENDPOINT", kubeflow.url)
    monkeypatch.setenv("KF_PIPELINES_TOKEN", "s3cr3t")
    kubeflow.required_header = ("Authorization", "Bearer s3cr3t")
    document = await rpc.result("rpc.discover")
    called = set()
    schemas = {method["name"]: method["result"]["schema"] for method in document["methods"]}

    async def call(name, **params):
        called.add(name)
        result = await rpc.result(name, **params)
        Draft7Validator({"allOf": [schemas[name]], "components": document["components"]}).validate(result)
        assert "s3cr3t" not in json.dumps(result)
        return result

    assert await call("ping") is True
    assert await call("get_ui_host") == (await call("describe_server"))["host"] == kubeflow.url
    assert await call("get_custom_links") == {"upload": "", "run": ""}
    assert await call("get_experiment", experiment_name="trials") is None
    assert [await call("create_experiment", experiment_name="trials")] == await call("list_experiments")
    taken = await rpc.error("create_experiment", experiment_name="trials", raise_if_exists=True)
    assert "already" in taken["message"]

    await call("compile_notebook", path="sums.ipynb")
    done = await call("submit", path="sums.ipynb", every="1h", cache=False)
    (version,) = kubeflow.tables["pipeline_versions"]
    assert "enableCache" not in json.dumps(version["pipeline_spec"])
    assert done["pipeline_package_path"] == ".kale/sums.pipeline.yaml"
    await call("change_schedule", schedule_id=done["schedule"]["id"], change="disable")
    assert await call("list_schedules", path="sums.ipynb") == [done["schedule"] | {"enabled": False}]

    as_kale = {
        "pipeline_package_path": done["pipeline_package_path"],
        "pipeline_metadata": {"pipeline_name": "sums", "experiment_name": "trials"},
    }
    uploaded = (await call("upload_pipeline", **as_kale))["pipeline"]
    assert uploaded["pipelineid"] == done["upload"]["pipeline_id"]
    ids = {"pipeline_id": uploaded["pipelineid"], "version_id": uploaded["versionid"]}
    run = await call("run_pipeline", **as_kale, **ids)
    assert await call("list_cluster_runs", pipeline_metadata={"experiment_name": "trials"}) == [run]
    assert await call("cancel_cluster_run", run_id=run["id"]) is True
    assert (await call("get_run", run_id=run["id"]))["status"] == "CANCELED"
    assert called == METHODS.keys() & vars(kubeflow_methods).keys()


async def test_without_a_server(rpc, kubeflow):
    state = await rpc.result("describe_server", path="sums.ipynb")
    assert (state["host"], state["problem"], await rpc.result("ping")) == (None, None, False)
    assert "No Kubeflow" in (await rpc.error("submit", path="sums.ipynb"))["message"]


async def test_a_caller_cannot_send_the_servers_token_or_files_elsewhere(rpc, root, kubeflow, monkeypatch):
    monkeypatch.setenv("KF_PIPELINES_TOKEN", "s3cr3t")
    kubeflow.required_header = ("Authorization", "Bearer s3cr3t")
    named = {"pipeline_metadata": {"kfp_host": kubeflow.url}}
    (root.parent / "private.yaml").write_text("a: 1")
    error = await rpc.error("upload_pipeline", pipeline_package_path="../private.yaml", **named)
    assert error["code"] == -32002
    error = await rpc.error("list_experiments", **named)
    assert (error["code"], error["data"]) == (-32006, {"status": 401})
    assert [request.headers["Authorization"] for request in kubeflow.requests] == [None]
