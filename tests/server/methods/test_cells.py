"""The states of the cells, over RPC."""

import pytest
from jupyter_server.auth import Authorizer

from support.notebooks import notebook_json, write_notebook

pytestmark = pytest.mark.slow


async def test_a_run_gives_each_cell_a_status_and_a_parameter_makes_it_stale(rpc, root):
    write_notebook(root, "--- pipeline-parameters\nk = 1\n--- step:a\nx = 1\n--- step:b\nprint(k)")
    named = {"path": "notebook.ipynb", "run_id": (await rpc.run(path="notebook.ipynb"))["id"]}
    assert await rpc.result("get_cell_statuses", **named) == dict.fromkeys(("c0", "c1", "c2"), "succeeded")

    async def stale_steps(**params):
        return (await rpc.result("inspect_notebook", **named | params))["staleness"]["steps"]

    assert await stale_steps() == {}
    assert await stale_steps(parameters={"k": "2"}) == {"b": "the parameter 'k' changed"}
    assert await stale_steps(run_id="absent") == dict.fromkeys("ab", "the run cannot be read")


async def test_a_reader_cannot_try_out_a_secret_parameter(rpc, root, jp_serverapp):
    text = "--- pipeline-parameters\npassword = {!r}\n--- step:a\nx = 1\n--- step:b\nprint(len(password))"
    write_notebook(root, text.format(""))
    run = await rpc.run(path="notebook.ipynb", parameters={"password": "tulip-42"})

    async def answers_to(guess):
        calls = ({"parameters": {"password": guess}}, {"notebook": notebook_json(text.format(guess))})
        named = {"path": "notebook.ipynb", "run_id": run["id"]}
        return [(await rpc.result("inspect_notebook", **named | call))["staleness"] for call in calls]

    assert [list(each["steps"]) for each in await answers_to("tulip-42")] == [[], []]
    assert [list(each["steps"]) for each in await answers_to("daisy-42")] == [["b"], ["b"]]

    class NoExecuting(Authorizer):
        def is_authorized(self, handler, user, action, resource):
            return action != "execute"

    jp_serverapp.web_app.settings["authorizer"] = NoExecuting()
    right = await answers_to("tulip-42")
    assert right == await answers_to("daisy-42")
    assert "needs permission to execute" in right[0]["steps"]["b"]
