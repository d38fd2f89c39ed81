"""Following a run's outputs, for the cells and for a step."""

import json

import nbformat
import pytest

from support.notebooks import write_notebook

pytestmark = pytest.mark.slow

TOKEN = "hf_Zq81LmPx04KdTt67WbNc"
WAIT = """
        --- imports
        import os, sys, time
        from IPython.display import HTML, clear_output
        def wait_for(name):
            while not os.path.exists(name):
                time.sleep(0.02)"""


class FrontEnd:
    """Applies a method's changes as JupyterLab does."""

    def __init__(self, rpc, run_id, method="watch_cell_outputs", **params):
        self._call = lambda: rpc.result(
            method, path="notebook.ipynb", run_id=run_id, revision=self.revision, **params
        )
        self.revision, self.received = None, []
        self.outputs, self.counts, self.trusted = {}, {}, {}

    async def follow(self, until=None):
        while True:
            reply = await self._call()
            self.revision = reply["revision"]
            self.received += json.loads(json.dumps(reply["changes"]))
            for change in reply["changes"]:
                self._apply(change["target"], change)
            if until(self.texts) if until else not self.revision:
                return self
            assert self.revision, self.texts

    def _apply(self, target, change):
        outputs = self.outputs[target] = [] if change["clear"] else self.outputs[target]
        for update in change["updated"]:
            outputs[update["index"]] = update["output"]
        for output in change["added"]:
            nbformat.validate(output, ref="output", version=4)
            if outputs and "name" in output and outputs[-1].get("name") == output["name"]:
                outputs[-1]["text"] += output["text"]
            else:
                outputs.append(output)
        assert len(outputs) == change["length"]
        self.counts[target], self.trusted[target] = change["execution_count"], change["trusted"]

    @property
    def texts(self):
        return {
            target: [out.get("text") or out.get("ename") or out["data"]["text/plain"] for out in outputs]
            for target, outputs in self.outputs.items()
            if outputs
        }


async def start(rpc, **params):
    return (await rpc.result("start_run", path="notebook.ipynb", **params))["run"]["id"]


async def shown_by_a_run(rpc, **params):
    return await FrontEnd(rpc, await start(rpc, **params)).follow()


async def test_the_parameters_cell_says_which_values_the_run_changed(rpc, root):
    text = "--- pipeline-parameters\nk = 2\nsame = 'a'\napi_token = ''\n--- step:a\nprint(k)"
    write_notebook(root, text)
    shown = await shown_by_a_run(rpc, parameters={"k": 5, "same": "a", "api_token": TOKEN})
    assert shown.texts == {"c0": ["The outputs below are from a run with k = 5\n"], "c1": ["5\n"]}


async def test_cells_get_what_the_executed_notebook_has_also_from_the_cache(rpc, root):
    write_notebook(root, "--- step:inner\nprint('inner')\n---\nprint('more')", "inner.ipynb")
    text = """
        --- imports
        import sys
        from IPython.display import clear_output
        --- pipeline-parameters
        n = 2
        ---
        # Only a comment
        --- step:one
        print("gone"); clear_output(wait=True)
        print("out"); print("err", file=sys.stderr); print("out again")
        _ = display("begun", display_id="status")
        ---
        --- skip
        print("skipped")
        --- notebook:inner @inner.ipynb
        --- step:two
        _ = display("ended", display_id="status", update=True)
        n * 21
        --- step:three
        print("last")
    """
    write_notebook(root, text)
    first = await shown_by_a_run(rpc, output="executed.ipynb")
    assert first.texts == {
        "c3": ["out\n", "err\n", "out again\n", "'ended'"],
        "c6": ["inner\nmore\n"],
        "c7": ["42"],
        "c8": ["last\n"],
    }
    executed = json.loads((root / "executed.ipynb").read_text())["cells"]
    written = {cell["id"]: cell["outputs"] for cell in executed if cell["id"] != "c5"}
    assert first.outputs == written | {"c6": first.outputs["c6"]}  # The file has that text in two outputs.
    assert first.counts == {"c0": 1, "c1": 2, "c2": 3, "c3": 4, "c4": None, "c6": 6, "c7": 7, "c8": 8}

    cached = await shown_by_a_run(rpc)
    assert (cached.outputs, cached.counts) == (first.outputs, first.counts)
    assert all(cached.trusted.values())
    assert (await shown_by_a_run(rpc, until="one")).counts.keys() == {"c0", "c1", "c2", "c3", "c4"}

    # Someone has changed the cache's files, and then a run's.
    for file in root.glob(".kale/cache/**/outputs.jsonl"):
        changed = file.read_text().replace('"42"', '"43"')
        file.unlink()
        file.write_text(changed)
    run_id = await start(rpc)
    forged = await FrontEnd(rpc, run_id).follow()
    assert (forged.texts["c7"], forged.trusted["c7"], forged.trusted["c3"]) == (["43"], False, False)
    await rpc.result("gc", path="notebook.ipynb", max_size=0)
    error = await rpc.error("watch_cell_outputs", path="notebook.ipynb", run_id=run_id)
    assert "not stored any more" in error["message"]


async def test_only_new_text_is_sent_and_nothing_that_is_dropped(rpc, root):
    text = f"""{WAIT}
        --- step:flaky retry:1
        is_first = not os.path.exists("tried")
        open("tried", "w").close()
        print("try", 1 if is_first else 2)
        wait_for("one" if is_first else "two")
        if is_first:
            raise OSError("once")
        print("more")
        wait_for("three")
        ---
        1 / 0
        ---
        print("not reached")
        --- step:early effects:independent
        print("early")
        open("early", "w").close()
    """
    write_notebook(root, text)
    cells = FrontEnd(rpc, await start(rpc))
    await cells.follow(lambda texts: texts == {"c1": ["try 1\n"]})
    assert cells.counts == {"c0": 1, "c1": 2, "c2": None, "c3": None, "c4": None}
    (root / "one").touch()
    await cells.follow(lambda texts: texts == {"c1": ["try 2\n"]})
    (root / "two").touch()
    await cells.follow(lambda texts: texts == {"c1": ["try 2\nmore\n"]})
    assert [out["text"] for out in cells.received[-1]["added"]] == ["more\n"]
    (root / "three").touch()
    await cells.follow()
    assert cells.texts == {"c1": ["try 2\nmore\n"], "c2": ["ZeroDivisionError"]}
    assert cells.counts == {"c0": 1, "c1": 2, "c2": 3, "c3": None, "c4": None}
    assert "OSError" not in str(cells.received)
    assert "early" not in str(cells.received)


@pytest.mark.parametrize(
    ("imports", "code", "texts", "counts"),
    [
        ("import os", "print('bye'); os._exit(3)", {"c2": ["bye\n", "StepFailed"]}, [1, 2, 3, None]),
        ("import absent_module", "absent_module.f()", {"c0": ["ModuleNotFoundError"]}, [1, None, None, None]),
        ("import os\ndef f(): os.abort()", "f()", {"c2": ["StepFailed"]}, [1, 2, 3, None]),
    ],
)
async def test_a_failure_is_shown_once_under_the_cell_that_was_running(
    rpc, root, imports, code, texts, counts
):
    write_notebook(root, f"--- imports\n{imports}\n--- step:a\nx = 1\n---\n{code}\n--- step:b\nprint(x)")
    cells = await shown_by_a_run(rpc)
    assert (cells.texts, list(cells.counts.values())) == (texts, counts)


async def test_an_error_in_a_function_is_under_the_calling_cell_and_names_cells_by_count(rpc, root):
    write_notebook(root, "--- functions\ndef f():\n    1 / 0\n--- step:a\nx = 1\n---\nf()\n--- step:b\nx")
    cells = await shown_by_a_run(rpc)
    assert (cells.texts, list(cells.counts.values())) == ({"c2": ["ZeroDivisionError"]}, [1, 2, 3, None])
    frames = [line.strip() for line in cells.outputs["c2"][0]["traceback"] if ", line " in line]
    assert frames == ["Cell In[3], line 1, in <module>", "Cell In[1], line 2, in f"]


async def test_secrets_are_put_back_only_under_the_cells_and_only_in_ones_own_run(rpc, root):
    write_notebook(root, "--- pipeline-parameters\napi_key = ''\n--- step:tell\nprint(api_key)\napi_key")
    run_id = await start(rpc, parameters={"api_key": TOKEN})
    assert (await FrontEnd(rpc, run_id).follow()).texts == {"c1": [f"{TOKEN}\n", repr(TOKEN)]}
    step = await FrontEnd(rpc, run_id, "watch_step_outputs", step="tell").follow()
    assert step.texts["tell"][0] == "[secret]\n"
    assert TOKEN not in str(step.received)

    (root / ".kale/runs" / run_id / "seals").unlink()
    unsigned = await FrontEnd(rpc, run_id).follow()
    assert (unsigned.texts["c1"][0], unsigned.trusted["c1"]) == ("[secret]\n", False)
