"""Damaged parameters for the RPC methods."""

from support.fuzzing import rounds, trying
from support.notebooks import notebook_json

METHODS = ["detect_dependencies", "inspect_notebook", "get_pipeline_parameters", "split", "check_sweep"]
INTERNAL_ERROR = -32603


async def test_no_call_ends_in_an_internal_error(rpc):
    notebook = notebook_json("--- parameters\nn = 2\n--- step:a\nx = n\n--- step:b\nprint(x)")
    params = {"path": "n.ipynb", "notebook": notebook, "notebook_metadata_overrides": {"pipeline_name": "p"}}
    for fuzz in rounds(25):
        given = fuzz.mutated(params)
        if fuzz.random() < 0.4:
            given = {"notebook": notebook_json("--- step:a\n1\n--- step:b\n2")}
            given["notebook"]["cells"][1]["metadata"]["tags"] = [fuzz.tag()]
        request = {"jsonrpc": "2.0", "id": 1, "method": fuzz.choice(METHODS), "params": given}
        with trying(request):
            reply = await rpc.reply(request)
            assert "result" in reply or reply["error"]["code"] != INTERNAL_ERROR, reply
