"""Histories follow what Jupyter's contents API does to notebooks, also while they run."""

import asyncio
import json

import pytest

from kale_ext import Pipeline
from server.notebooks import SUMS, WAITING, notebook, save
from support.live_server import wait_for
from support.sweeping import search, space

pytestmark = pytest.mark.slow


@pytest.fixture
def rename(jp_fetch):
    return lambda old, new: jp_fetch("api", "contents", old, method="PATCH", body=json.dumps({"path": new}))


async def listed(rpc, path, method="list_runs"):
    return [(record["id"], record["status"]) for record in await rpc.result(method, path=path)]


async def test_a_move_takes_the_runs_along_and_a_deletion_leaves_them(rpc, root, rename, jp_fetch):
    first = (await rpc.run(path="sums.ipynb"))["id"]
    await rpc.result("label_run", path="sums.ipynb", run_id=first, name="first")
    await jp_fetch("api", "contents", method="POST", body=json.dumps({"copy_from": "sums.ipynb"}))
    (root / "sub").mkdir()
    await rename("sums.ipynb", "sub/moved.ipynb")
    [moved] = await rpc.result("list_runs", path="sub/moved.ipynb")
    assert (moved["id"], moved["name"], moved["notebook"]) == (first, "first", "sums.ipynb")
    assert moved["notices"] == ["The notebook has since been moved here from the folder '..'."]
    assert Pipeline.open(root / "sub/moved.ipynb").load("numbers") == [1, 2, 3]  # So it is still signed.
    assert await listed(rpc, "sums-Copy1.ipynb") == []

    await rename("sub/moved.ipynb", "back.ipynb")
    second = await rpc.run(path="back.ipynb")
    assert {step["status"] for step in second["steps"]} == {"cached"}
    assert await listed(rpc, "back.ipynb") == [(second["id"], "succeeded"), (first, "succeeded")]

    await jp_fetch("api", "contents", "back.ipynb", method="DELETE")
    assert await listed(rpc, "back.ipynb") == []
    save(root / "back.ipynb", SUMS)
    assert await listed(rpc, "back.ipynb") == await listed(rpc, "sums-Copy1.ipynb") == []
    assert len(Pipeline.open(root / "back.ipynb").adopt_runs(root / "back.ipynb")) == 2


@pytest.mark.parametrize("new_path", ["sub/moved.ipynb", None])
async def test_a_copy_gets_no_runs_though_the_original_is_gone_before_the_events_are_handled(
    rpc, root, workspace, rename, jp_fetch, new_path
):
    first = (await rpc.run(path="sums.ipynb"))["id"]
    (root / "sub").mkdir()
    await asyncio.sleep(0.012)  # Files are dated by a coarse clock.
    async with workspace.history_changes:  # As when the server is busy
        await jp_fetch("api", "contents", method="POST", body=json.dumps({"copy_from": "sums.ipynb"}))
        if new_path:
            await rename("sums.ipynb", new_path)
        else:
            await jp_fetch("api", "contents", "sums.ipynb", method="DELETE")
    assert await listed(rpc, "sums-Copy1.ipynb") == []
    if new_path:
        assert await listed(rpc, new_path) == [(first, "succeeded")]


async def test_a_run_is_followed_through_a_rename_and_a_move(rpc, root, rename):
    save(root / "a.ipynb", WAITING)
    state = await rpc.result("start_run", path="a.ipynb")
    run_id = state["run"]["id"]
    await asyncio.to_thread(wait_for, (root / "pid").exists)
    await rename("a.ipynb", "b.ipynb")
    save(root / "a.ipynb", SUMS)
    assert (await listed(rpc, "a.ipynb"), await listed(rpc, "b.ipynb")) == ([], [(run_id, "running")])
    assert (await rpc.result("watch_run", path="a.ipynb", run_id=run_id))["run"]["status"] == "running"
    assert "still running" in (await rpc.error("delete_run", path="b.ipynb", run_id=run_id))["message"]
    await rpc.result("label_run", path="b.ipynb", run_id=run_id, pinned=True)

    queued = await rpc.watch(await rpc.result("start_run", path="b.ipynb"), lambda run: run["queued"])
    assert await rpc.result("cancel_run", path="b.ipynb", run_id=queued["run"]["id"])
    await rpc.watch(queued)
    assert await rpc.result("delete_run", path="b.ipynb", run_id=queued["run"]["id"])
    assert (
        "has no run" in (await rpc.error("watch_run", path="b.ipynb", run_id=queued["run"]["id"]))["message"]
    )

    (root / "sub").mkdir()
    await rename("b.ipynb", "sub/c.ipynb")
    assert await listed(rpc, "sub/c.ipynb") == [(run_id, "running")]
    log = await rpc.result("get_step_log", path="sub/c.ipynb", run_id=run_id, step="wait")
    assert log["stdout"] == "waiting for go\n"
    (root / "go").touch()
    await rpc.watch(state | {"path": "sub/c.ipynb"})
    [ended] = await rpc.result("list_runs", path="sub/c.ipynb")
    assert (ended["status"], ended["pinned"]) == ("succeeded", True)


def waiting_sweep(trials):
    return notebook(
        ("pipeline-parameters", "x = 0"),
        *((cell["metadata"]["tags"][0], cell["source"]) for cell in WAITING["cells"]),
        ("step:score prev:wait", "loss = x"),
        ("pipeline-metrics", "print(loss)"),
        katib_metadata=search(space("x", "int", min=1, max=trials), parallelTrialCount=1),
    )


async def sweep_end(rpc, path, state):
    while state["sweep"]["status"] == "running":
        known = {"sweep_id": state["sweep"]["id"], "revision": state["revision"]}
        state = await rpc.result("watch_sweep", path=path, **known)
    return state["sweep"]


async def test_the_later_trials_of_a_sweep_follow_a_rename_at_the_terminal(rpc, root):
    save(root / "a.ipynb", waiting_sweep(2))
    state = await rpc.result("start_sweep", path="a.ipynb")
    await asyncio.to_thread(wait_for, (root / "pid").exists)
    (root / "a.ipynb").rename(root / "b.ipynb")
    save(root / "a.ipynb", SUMS)
    assert await listed(rpc, "b.ipynb", "list_sweeps") == [(state["sweep"]["id"], "running")]
    (root / "go").touch()
    assert (await sweep_end(rpc, "b.ipynb", state))["status"] == "succeeded"
    assert len(await rpc.result("list_runs", path="b.ipynb", trials=True)) == 2
    assert await rpc.result("list_runs", path="a.ipynb", trials=True) == []
    assert await listed(rpc, "a.ipynb", "list_sweeps") == []


@pytest.mark.parametrize("kind", ["run", "sweep"])
async def test_renaming_the_folder_ends_the_work_and_leaves_nothing_behind(rpc, root, rename, kind):
    save(root / "old/inner/a.ipynb", waiting_sweep(2))
    state = await rpc.result(f"start_{kind}", path="old/inner/a.ipynb")
    await asyncio.to_thread(wait_for, (root / "old/inner/pid").exists)
    await rename("old", "new")
    (root / "new/inner/go").touch()
    path = "new/inner/a.ipynb"
    if kind == "run":
        await rpc.watch(state | {"path": path})
        reason = Pipeline.open(root / path).runs()[0].error.message
    else:
        await sweep_end(rpc, path, state)
        reason = (await rpc.result("list_sweeps", path=path))[0]["reason"]
    assert reason.startswith("The notebook's folder was renamed or moved")
    assert not (root / "old").exists()
