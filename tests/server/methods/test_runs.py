"""Starting, watching, cancelling and listing runs over RPC."""

import asyncio
import json
import os

import pytest

from kale_ext.api.pipeline import Pipeline
from kale_ext.runs.run import Run
from server.notebooks import FAILING, WAITING, notebook, save
from support.live_server import live_server, wait_for

pytestmark = pytest.mark.slow


def has_ended(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


@pytest.fixture
def start_waiting(rpc, root):
    """Starts a run that lasts until `go` exists; gives its state and the parameters that name it."""

    async def start():
        save(root / "waiting.ipynb", WAITING)
        state = await rpc.result("start_run", path="waiting.ipynb")
        state = await rpc.watch(state, until=lambda run: any(step["logs"] for step in run["steps"]))
        await asyncio.to_thread(wait_for, (root / "pid").exists)
        return state, {"path": "waiting.ipynb", "run_id": state["run"]["id"]}

    yield start
    (root / "go").touch()


async def test_a_run_gives_metrics_logs_and_an_executed_notebook(rpc, root):
    run = await rpc.run(path="sums.ipynb", parameters={"factor": "10", "label": "007"}, output="done.ipynb")
    assert (run["status"], run["metrics"]) == ("succeeded", {"grand-total": 60})
    assert run["parameters"] == {"factor": 10, "label": "007"}
    log = await rpc.result("get_step_log", path="sums.ipynb", run_id=run["id"], step="add")
    assert log == {"stdout": "007 60\n", "stderr": ""}
    assert (
        "".join(json.loads((root / "done.ipynb").read_text())["cells"][2]["outputs"][0]["text"]) == "007 60\n"
    )


async def test_a_failed_run_is_a_result_that_names_the_line(rpc):
    run = await rpc.run(notebook=FAILING)
    divide, report = run["steps"]
    assert (run["status"], divide["status"], report["status"]) == ("failed", "failed", "skipped")
    assert (divide["error"]["cell"], divide["error"]["line"]) == ("c1", 2)


async def test_a_nan_metric_leaves_the_reply_valid(rpc):
    run = await rpc.run(notebook=notebook(("step:a", "loss = float('nan')"), ("pipeline-metrics", "loss")))
    assert (run["status"], run["metrics"], run["metric_flags"]) == (
        "succeeded",
        {"loss": None},
        {"loss": "nan"},
    )


async def test_wrong_usage_starts_nothing(rpc):
    for params, named in [
        ({"parameters": {"factr": 1}}, "factor"),
        ({"parameters": {"factor": "many"}}, "whole number"),
        ({"engine": "steam"}, "steam"),
        ({"kernel": "absent"}, "absent"),
        ({"workers": 0}, "At least one step"),
        ({"keep": "numbers"}, "keep"),
    ]:
        error = await rpc.error("start_run", path="sums.ipynb", **params)
        assert error["code"] == -32602
        assert named in error["message"]
    assert await rpc.result("list_runs", path="sums.ipynb") == []


async def test_runs_are_listed_newest_first_from_the_moment_they_start(rpc):
    first = await rpc.run(path="sums.ipynb")
    second = await rpc.result("start_run", path="sums.ipynb")
    ids = [second["run"]["id"], first["id"]]
    assert [run["id"] for run in await rpc.result("list_runs", path="sums.ipynb")] == ids
    assert [run["id"] for run in await rpc.result("list_runs", path="sums.ipynb", limit=1)] == ids[:1]
    await rpc.watch(second)


async def test_watching_waits_for_a_change(rpc, root, start_waiting):
    state, named = await start_waiting()
    assert await rpc.result("watch_run", **named, revision=state["revision"], timeout=0.1) == state
    assert (await rpc.result("get_step_log", **named, step="wait"))["stdout"] == "waiting for go\n"
    watching = asyncio.ensure_future(rpc.result("watch_run", **named, revision=state["revision"], timeout=60))
    await asyncio.sleep(0.3)
    assert not watching.done()
    (root / "go").touch()
    changed = await asyncio.wait_for(watching, 30)
    assert changed["revision"] != state["revision"]
    assert (await rpc.watch(changed))["run"]["status"] == "succeeded"


async def test_cancelling_ends_the_steps_process(rpc, root, start_waiting):
    state, named = await start_waiting()
    assert await rpc.result("cancel_run", **named) is True
    assert (await rpc.watch(state))["run"]["status"] == "cancelled"
    wait_for(lambda: has_ended(int((root / "pid").read_text())), 10)
    assert await rpc.result("cancel_run", **named) is False


async def test_a_run_started_elsewhere_can_be_watched_but_not_cancelled(rpc, root):
    run = Pipeline.open(save(root / "waiting.ipynb", WAITING)).prepare()
    executing = asyncio.ensure_future(asyncio.to_thread(run.execute))
    named = {"path": "waiting.ipynb", "run_id": run.record.id}
    try:
        await asyncio.to_thread(wait_for, (root / "pid").exists)
        state = await rpc.result("watch_run", **named)
        assert "did not start" in (await rpc.error("cancel_run", **named))["message"]
    finally:
        (root / "go").touch()
    assert (await rpc.watch(state))["run"]["status"] == "succeeded"
    await executing


async def test_an_unknown_run_or_step_is_refused(rpc):
    for method in ("watch_run", "cancel_run"):
        assert (await rpc.error(method, path="sums.ipynb", run_id="20200101-000000-abcdef"))["code"] == -32602
    run = await rpc.run(path="sums.ipynb")
    error = await rpc.error("get_step_log", path="sums.ipynb", run_id=run["id"], step="absent")
    assert error["code"] == -32602


async def test_a_crash_of_the_runner_fails_the_run(rpc, monkeypatch):
    monkeypatch.setattr(Run, "execute", lambda self, on_event: 1 / 0)
    run = await rpc.run(path="sums.ipynb")
    assert (run["status"], run["error"]["message"]) == ("failed", "division by zero")
    assert run["error"]["code"] == "run-error"


def test_stopping_the_server_cancels_its_runs(tmp_path):
    with live_server(tmp_path) as server:
        save(server.root / "waiting.ipynb", WAITING)
        run_id = server.call("start_run", path="waiting.ipynb")["run"]["id"]
        wait_for((server.root / "pid").exists)
        server.process.terminate()
        assert server.process.wait(30) == 0
    wait_for(lambda: has_ended(int((server.root / "pid").read_text())), 10)
    assert (
        json.loads((server.root / ".kale" / "runs" / run_id / "run.json").read_text())["status"]
        == "cancelled"
    )
