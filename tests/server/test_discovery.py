"""The OpenRPC document, and what is derived from it or must agree with it."""

import json
import os
import re
import runpy
import shutil
import subprocess

import pytest
from jsonschema import Draft7Validator

from kale_ext.runs.options import option_fields
from kale_ext.server.jsonrpc import ErrorCode
from kale_ext.server.method_table import METHODS
from kale_ext.server.methods import katib, kubeflow, sweeps
from support.live_server import EXAMPLES, TOKEN, live_server
from support.paths import PROJECT
from support.programs import require_program

MANUAL = PROJECT / "docs" / "reference" / "rpc.md"


async def test_discovery_lists_every_method_with_its_parameters(rpc):
    document = await rpc.result("rpc.discover")
    methods = {method["name"]: method for method in document["methods"]}
    assert document["openrpc"].startswith("1.")
    assert list(methods) == list(METHODS)
    required = {parameter["name"]: parameter["required"] for parameter in methods["watch_run"]["params"]}
    assert required == {"path": True, "run_id": True, "revision": False, "timeout": False}


@pytest.mark.parametrize(
    ("method", "operation"),
    [
        ("start_run", "run"),
        ("preview_run", "preview"),
        ("start_sweep", "sweep"),
        ("sweep", "sweep"),
        ("verify", "verify"),
    ],
)
def test_a_method_takes_just_the_run_options_of_its_operation(method, operation):
    params = METHODS[method].params.validate_python({"path": "sums.ipynb"})
    taken = {
        field.name: getattr(params, field.name) for field in option_fields() if hasattr(params, field.name)
    }
    assert taken == {field.name: field.option.default for field in option_fields(operation)}


@pytest.mark.slow
async def test_results_fit_the_published_schemas(rpc):
    document = await rpc.result("rpc.discover")
    schemas = {method["name"]: method["result"]["schema"] for method in document["methods"]}
    of_run = {"run_id": (await rpc.run(path="sums.ipynb"))["id"]}
    more = {"watch_run": of_run, "cancel_run": of_run, "get_step_log": of_run | {"step": "add"}}
    more["get_cell_statuses"] = of_run
    more |= {"compare_runs": {"run_ids": [of_run["run_id"]]}, "list_variables": of_run}
    more |= dict.fromkeys(("get_step_displays", "get_loading_code"), more["get_step_log"])
    more["export_variable"] = {"name": "grand_total", "output": "total.json"}
    more["export_reader_report"] = {"output": "report.html"}
    more["label_run"] = of_run | {"name": "first"}
    more |= {"watch_cell_outputs": of_run, "watch_step_outputs": more["get_step_log"]}
    more["match_run_cells"] = of_run
    more["get_lineage"] = {"name": "factor"}
    more["get_value_preview"] = {"name": "numbers", "source": "load"}
    more["set_parameters"] = {"parameters": {"factor": 3}}
    more["check_values"] = {"values": {"factor": {"text": "3"}}}
    more["tag_cell"] = {"cell": "c2", "kind": "skip"}
    more["fix_problem"] = {"title": "Remove it", "kind": "setting", "old": "pipeline_name"}
    # Those that need a Kubeflow server or a sweep are checked where there is one.
    elsewhere = {*vars(kubeflow), *vars(katib), *vars(sweeps)}
    elsewhere -= {"compile_notebook", "check_sweep", "set_parameters"}
    more["delete_run"] = of_run
    elsewhere.add("set_hash_seed")  # It needs a kernel.
    for name in [*METHODS.keys() - {"rpc.discover", "start_run", "delete_run", *elsewhere}, "delete_run"]:
        result = await rpc.result(name, path="sums.ipynb", **more.get(name, {}))
        schema = {"allOf": [schemas[name]], "components": document["components"]}
        assert list(Draft7Validator(schema).iter_errors(result)) == []


def test_the_sidebars_types_are_current():
    writer = runpy.run_path(str(PROJECT / "labextension" / "write_protocol.py"))
    assert writer["TARGET"].read_text() == writer["protocol"](), "run `make protocol`"


def test_the_manual_names_every_method_and_error_code():
    manual = MANUAL.read_text()
    assert [name for name in METHODS if f"`{name}`" not in manual] == []
    assert [code for code in ErrorCode if f"| {code.value} |" not in manual] == []


@pytest.mark.slow
def test_the_manuals_curl_calls_work(tmp_path):
    require_program("curl")
    require_program("jq")
    script = "\n".join(re.findall(r"```bash\n(.*?)```", MANUAL.read_text(), re.DOTALL))
    with live_server(tmp_path, "--ServerApp.base_url=/user/ada/") as server:
        shutil.copy(EXAMPLES / "model_comparison.ipynb", server.root)
        shell = subprocess.run(
            [require_program("bash"), "-euo", "pipefail", "-c", script],
            env=os.environ | {"JUPYTER_URL": server.url, "JUPYTER_TOKEN": TOKEN, "no_proxy": "127.0.0.1"},
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert shell.returncode == 0, shell.stderr
    metrics, batch, package, run, log = map(json.loads, shell.stdout.splitlines())
    assert metrics["result"]["test-accuracy"] == "test_accuracy"
    assert [reply["result"] for reply in batch][1] is True
    assert (server.root / package).is_file()
    assert (run["status"], run["parameters"]["n_trees"]) == ("succeeded", 50)
    assert run["metrics"]["test-accuracy"] > 0.9
    assert "Random forest" in log["stdout"]
