import json

import pytest

# Imported here, not loaded as a plugin, so that its event loop stays out of all other tests.
from pytest_jupyter.jupyter_server import *  # noqa: F403

from server.notebooks import SUMS, save


@pytest.fixture
def jp_server_config():
    return {"ServerApp": {"jpserver_extensions": {"kale_ext": True}}}


@pytest.fixture
def root(jp_root_dir):
    save(jp_root_dir / "sums.ipynb", SUMS)
    return jp_root_dir


@pytest.fixture
def workspace(jp_serverapp):
    """The workspace of the server that `rpc` calls."""
    return jp_serverapp.web_app.settings["kale_ext"].workspace


class Client:
    """Makes RPC calls. `result` and `error` also assert which of the two the reply holds."""

    def __init__(self, fetch):
        self._fetch = fetch

    async def post(self, body):
        body = body if isinstance(body, str | bytes) else json.dumps(body)
        return await self._fetch("kale", "rpc", method="POST", body=body, request_timeout=90)

    async def reply(self, body):
        return json.loads((await self.post(body)).body, parse_constant=pytest.fail)

    async def result(self, method, **params):
        reply = await self.reply({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        assert "error" not in reply, reply
        return reply["result"]

    async def error(self, method, **params):
        reply = await self.reply({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        assert "result" not in reply, reply
        return reply["error"]

    async def watch(self, state, until=lambda run: run["status"] != "running"):
        while not until(state["run"]):
            assert state["run"]["status"] == "running", state
            known = {"path": state["path"], "run_id": state["run"]["id"], "revision": state["revision"]}
            state = await self.result("watch_run", **known)
        return state

    async def run(self, **params):
        return (await self.watch(await self.result("start_run", **params)))["run"]


@pytest.fixture
def rpc(jp_fetch, root):
    """Calls a server whose base_url is not "/"."""
    return Client(jp_fetch)
