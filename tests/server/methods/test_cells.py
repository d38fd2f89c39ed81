"""The states of the cells, over RPC."""

import pytest

from support.notebooks import write_notebook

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
