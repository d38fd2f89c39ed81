"""Checking, running and reading sweeps over RPC."""

import csv
import json

import pytest
from jsonschema import Draft7Validator

from kale_ext.server.method_table import METHODS
from kale_ext.server.methods import sweeps
from server.notebooks import notebook, save
from support.sweeping import search, space

GRID = search(space("x", "int", min=1, max=3), space("label", "categorical", "=a,b"))
FIT = "from kale_ext import log_metric\nlog_metric('loss', 9)\nlog_metric('wall_time', 4)\nloss = abs(x - 2)"
BOWL = notebook(
    ("pipeline-parameters", 'x = 0  # the guess\nlabel = "é"; rate = 0.5'),
    ("step:fit", FIT),
    ("pipeline-metrics", "print(loss)"),
    katib_metadata=GRID,
)
WAIT = "import os, time\nfor _ in range(6000):\n    time.sleep(0.02 * (x > 1 and not os.path.exists('go')))"
PATH = {"path": "bowl.ipynb"}


@pytest.fixture(autouse=True)
def bowl(root):
    return save(root / "bowl.ipynb", BOWL)


async def watch(rpc, state, until=lambda sweep: sweep["status"] != "running"):
    while not until(state["sweep"]):
        assert state["sweep"]["status"] == "running", state
        known = {"sweep_id": state["sweep"]["id"], "revision": state["revision"]}
        state = await rpc.result("watch_sweep", **PATH, **known)
    return state


def statuses(sweep):
    return [trial["status"] for trial in sweep["trials"]]


@pytest.mark.slow
async def test_a_sweep_is_run_and_read(rpc):
    assert "no sweep yet" in (await rpc.error("get_trial_table", **PATH))["message"]
    outcome = await rpc.result("sweep", **PATH, parameters={"rate": "2"})
    results = {"sweep": outcome}
    assert (outcome["status"], outcome["best"], outcome["fixed"]) == ("succeeded", "trial-2", {"rate": 2.0})
    named = {"sweep_id": outcome["id"]}
    for name, params in {
        "check_sweep": {},
        "watch_sweep": named,
        "cancel_sweep": named,
        "check_resume": named,
        "list_sweeps": {},
        "get_trial_table": {},
        "get_trial_series": {"trial": "trial-3"},
        "get_trial_points": {"trial": "trial-3"},
        "set_parameters": {"parameters": outcome["trials"][1]["parameters"]},
    }.items():
        results[name] = await rpc.result(name, **PATH, **params)

    table = results["get_trial_table"]
    assert table["table"] == outcome["table"] == results["watch_sweep"]["table"]
    assert list(csv.reader(table["csv"].splitlines()))[:3:2] == [
        ["Status", "trialName", "loss", "x", "label"],
        ["Succeeded", "trial-2", "0", "2", "'=a,b"],
    ]
    assert [point["value"] for point in results["get_trial_series"]["points"]] == [9, 4, 1]
    assert [row[2::2] for row in results["get_trial_points"]["table"]["rows"]] == [[0, 9], [0, 4], [1, 1]]
    assert results["cancel_sweep"] is False
    assert [sweep["id"] for sweep in results["list_sweeps"]] == [outcome["id"]]
    assert "no trial 'trial-9'" in (await rpc.error("get_trial_series", **PATH, trial="trial-9"))["message"]

    assert await rpc.result("list_runs", **PATH) == []
    runs = await rpc.result("list_runs", **PATH, trials=True)
    assert {run["id"] for run in runs} == {trial["run"] for trial in outcome["trials"]}

    document = await rpc.result("rpc.discover")
    schemas = {method["name"]: method["result"]["schema"] for method in document["methods"]}
    assert METHODS.keys() & vars(sweeps) <= {*results, "start_sweep"}
    for name, result in results.items():
        schema = {"allOf": [schemas[name]], "components": document["components"]}
        assert list(Draft7Validator(schema).iter_errors(result)) == []


@pytest.mark.slow
async def test_a_cancelled_sweep_resumes(rpc, root):
    two = search(space("x", "int", min=1, max=2))
    slow = json.loads(json.dumps(BOWL))
    slow["cells"][1]["source"] = f"{WAIT}\nloss = -x"
    params = {**PATH, "notebook": slow, "notebook_metadata_overrides": {"katib_metadata": two}}
    state = await rpc.result("start_sweep", **params)
    named = {"sweep_id": state["sweep"]["id"]}
    state = await watch(rpc, state, lambda sweep: statuses(sweep) == ["Succeeded", "Running"])
    refusal = await rpc.error("start_sweep", **params, resume=named["sweep_id"])
    assert "still running" in refusal["message"]
    assert await rpc.result("cancel_sweep", **PATH, **named) is True
    stopped = (await watch(rpc, state))["sweep"]
    assert (stopped["status"], statuses(stopped)) == ("cancelled", ["Succeeded", "Killed"])

    (root / "go").touch()
    resumed = (await watch(rpc, await rpc.result("start_sweep", **params)))["sweep"]
    assert (resumed["id"], resumed["status"], resumed["best"]) == (stopped["id"], "succeeded", "trial-2")
    assert resumed["trials"][0] == stopped["trials"][0]


async def test_a_search_is_checked_without_running(rpc, root, monkeypatch):
    async def check(metadata):
        overrides = {"katib_metadata": metadata}
        return await rpc.result("check_sweep", **PATH, notebook_metadata_overrides=overrides)

    sound = await check(GRID | {"maxTrialCount": 2})
    assert (sound["problem"], sound["local_problem"], sound["max_trials"]) == (None, None, 2)
    assert sound["metrics"] == ["loss", "wall_time"]
    assert "The grid has 3 points" in sound["notices"][0]
    assert "step" in (await check(search(space("rate", "double", min=0, max=1))))["problem"]
    assert "'y'" in (await check(search(space("y", "int", min=0, max=1))))["problem"]

    monkeypatch.setattr("kale_ext.sweeps.search.samplers.find_spec", lambda package: package != "torch")
    lacking = await check(search(space("x", "int", min=0, max=9), algorithm="bayesianoptimization"))
    assert (lacking["problem"], lacking["algorithms"]["bayesianoptimization"]) == (None, ["torch"])
    assert "torch" in lacking["local_problem"].lower()
    assert not (root / ".kale").exists()


async def test_setting_parameters_changes_only_their_literals(rpc, bowl):
    edit = await rpc.result("set_parameters", **PATH, parameters={"x": "-12", "label": 'a"b', "rate": 3})
    assert edit["sources"] == {"c1": 'x = -12  # the guess\nlabel = "a\\"b"; rate = 3.0'}
    assert (await rpc.result("set_parameters", **PATH, parameters={"x": 0}))["sources"] == {}
    for wrong in ({"x": 1.5}, {"y": 1}, {"rate": "nan"}):
        assert (await rpc.error("set_parameters", **PATH, parameters=wrong))["code"] == -32602
    assert json.loads(bowl.read_text()) == BOWL


async def test_sweeps_are_not_read_from_outside_the_root(rpc, root, tmp_path):
    assert (await rpc.error("watch_sweep", **PATH, sweep_id="../../x"))["code"] == -32602
    (root / ".kale/sweeps").mkdir(parents=True)
    (root / ".kale/sweeps/bowl").symlink_to(tmp_path)
    for method in ("list_sweeps", "get_trial_table", "start_sweep"):
        assert (await rpc.error(method, **PATH))["code"] == -32002
