"""A server that runs something is not idle."""

import asyncio

import pytest

from kale_ext.server import activity
from server.notebooks import WAITING, notebook
from support.live_server import wait_for
from support.sweeping import search, space

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("method", ["start_run", "start_sweep", "verify"])
async def test_the_idle_shutdown_waits_for_work(rpc, root, workspace, jp_serverapp, monkeypatch, method):
    stops = []
    monkeypatch.setattr(jp_serverapp, "stop", lambda: stops.append(True))
    monkeypatch.setattr(activity, "SECONDS_BETWEEN_REPORTS", 0.01)
    jp_serverapp.shutdown_no_activity_timeout = 0
    content = notebook(
        ("pipeline-parameters", "x = 0"),
        *((cell["metadata"]["tags"][0], cell["source"]) for cell in WAITING["cells"]),
        ("step:score prev:wait", "loss = x"),
        ("pipeline-metrics", "print(loss)"),
        katib_metadata=search(space("x", "int", min=1, max=1)),
    )
    call = asyncio.ensure_future(rpc.result(method, notebook=content))
    await asyncio.to_thread(wait_for, (root / "pid").exists)

    jp_serverapp.shutdown_no_activity()
    assert not stops
    # JupyterHub's culler goes by this time, which moves on although no request comes.
    last_activity = jp_serverapp.web_app.last_activity
    for _ in range(3):
        await asyncio.to_thread(wait_for, lambda seen=last_activity(): last_activity() > seen)  # noqa: B008

    (root / "go").touch()
    await call
    await asyncio.to_thread(wait_for, lambda: not workspace.activity.count)
    jp_serverapp.shutdown_no_activity()
    assert stops
