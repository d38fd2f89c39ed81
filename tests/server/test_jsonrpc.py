"""JSON-RPC 2.0 as its specification has it."""

import json

import pytest

from kale_ext.api.pipeline import Pipeline
from kale_ext.server.jsonrpc import MAX_BATCH_CALLS, answer

METRICS = {"jsonrpc": "2.0", "method": "get_pipeline_metrics", "params": {"path": "sums.ipynb"}}


async def echo(method, params):
    return json.dumps(params)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", -32700),
        (b'{"jsonrpc": "2.0", "method', -32700),
        (b"\xff\xfe\xfd", -32700),
        (b'{"jsonrpc": "2.0", "method": "m", "id": NaN}', -32700),
        pytest.param(b"[" * 200_000, -32700, id="deep"),
        (b"[]", -32600),
        pytest.param(b"[" + b"1," * MAX_BATCH_CALLS + b"1]", -32600, id="long"),
        (b"null", -32600),
        (b'"text"', -32600),
        (b"{}", -32600),
        (b'{"jsonrpc": "1.0", "method": "m"}', -32600),
        (b'{"jsonrpc": "2.0", "method": 1}', -32600),
        (b'{"jsonrpc": "2.0", "method": "m", "params": "text"}', -32600),
        (b'{"jsonrpc": "2.0", "method": "m", "params": null}', -32600),
        (b'{"jsonrpc": "2.0", "method": "m", "id": true}', -32600),
        (b'{"jsonrpc": "2.0", "method": "m", "id": [1]}', -32600),
        (b'{"jsonrpc": "2.0", "method": "m", "id": 1e999}', -32600),
    ],
)
async def test_a_malformed_request_gets_the_standard_error(body, code):
    reply = json.loads(await answer(body, echo))
    assert (reply["jsonrpc"], reply["id"], reply["error"]["code"]) == ("2.0", None, code)


async def test_an_invalid_request_keeps_its_id():
    assert json.loads(await answer(b'{"method": "m", "id": 7}', echo))["id"] == 7


async def test_every_kind_of_id_comes_back(rpc):
    for request_id in (0, 1.5, "", "seven", None):
        reply = await rpc.reply(METRICS | {"id": request_id})
        assert reply == {"jsonrpc": "2.0", "id": request_id, "result": {"grand-total": "grand_total"}}


async def test_notifications_get_no_reply_even_when_they_fail(rpc):
    for body in (METRICS, METRICS | {"method": "absent"}, [METRICS, METRICS]):
        response = await rpc.post(body)
        assert (response.code, response.body) == (204, b"")


@pytest.mark.slow
async def test_a_notification_is_carried_out(rpc, root):
    await rpc.post(
        {"jsonrpc": "2.0", "method": "compile", "params": {"path": "sums.ipynb", "directory": "out"}}
    )
    assert list((root / "out").glob("*.yaml"))


@pytest.mark.slow
async def test_a_batch_answers_each_call_but_its_notifications(rpc):
    replies = await rpc.reply([METRICS | {"id": 1}, METRICS, 5, METRICS | {"id": 2, "method": "absent"}])
    assert [(reply["id"], reply.get("error", {}).get("code")) for reply in replies] == [
        (1, None),
        (None, -32600),
        (2, -32601),
    ]


async def test_an_unknown_method_gets_a_hint(rpc):
    error = await rpc.error("detect_dependency")
    assert error["code"] == -32601
    assert "Did you mean 'detect_dependencies'?" in error["message"]


async def test_wrong_parameters_are_named(rpc):
    for params, named in [({}, "'path'"), ({"path": 3}, "path:"), ({"path": "sums.ipynb", "pth": 1}, "pth:")]:
        error = await rpc.error("detect_dependencies", **params)
        assert error["code"] == -32602
        assert named in error["message"]


async def test_parameters_by_position_are_refused(rpc):
    reply = await rpc.reply(METRICS | {"id": 1, "params": ["sums.ipynb"]})
    assert reply["error"]["code"] == -32602
    assert "by name" in reply["error"]["message"]


@pytest.mark.slow
async def test_an_internal_error_spares_the_rest_of_the_batch(rpc, monkeypatch):
    monkeypatch.setattr(Pipeline, "validate", lambda self: 1 / 0)
    broken, sound = await rpc.reply([METRICS | {"id": 1, "method": "compile"}, METRICS | {"id": 2}])
    assert broken["error"]["code"] == -32603
    assert "Traceback" not in str(broken)
    assert sound["result"] == {"grand-total": "grand_total"}
