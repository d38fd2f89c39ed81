"""Random and damaged text for the parsers of tags, amounts, parameters and JSON-RPC requests."""

import asyncio
import json
import math

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.analysis.parameters import check_overrides, literal
from kale_ext.notebook.tags import read_tags
from kale_ext.resources.amounts import read_amount
from kale_ext.resources.quantities import AmountError, format_amount
from kale_ext.server.jsonrpc import ErrorCode, RpcError, answer
from kale_ext.util.json_codec import encode
from support.fuzzing import RESOURCES, rounds, trying
from support.notebooks import notebook_json, plan_of

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")


def test_tags():
    for fuzz in rounds(1000):
        texts = [fuzz.tag() for _ in range(fuzz.randint(1, 4))]
        with trying(texts):
            tags = read_tags(texts, "c")
            assert all(found.message and found.remedy for found in tags.diagnostics)
            assert bool(tags.step) == (tags.role in ("step", "notebook"))


@pytest.mark.parametrize("kind", ["quantity", "expression"])
def test_amounts(kind):
    for fuzz in rounds(2000):
        name = fuzz.choice(RESOURCES)
        text = getattr(fuzz, kind)()
        with trying((name, text), AmountError):
            amount = read_amount(name, text, fuzz.random() < 0.5)
            value = amount.value(fuzz.choice((0, 10**12)), fuzz.randint(1, 9), fuzz.randint(1, 64))
            assert isinstance(value, str) or (0 <= value < math.inf and format_amount(amount.resource, value))


def test_declared_parameters():
    for fuzz in rounds(300):
        content = notebook_json("--- parameters\n--- step:a\nprint(p)")
        hint = fuzz.choice(("", "", ": float", ": list | None", f": {fuzz.text()}"))
        content["cells"][0]["source"] = source = f"p{hint} = {fuzz.literal()}"
        with trying(source):
            described = Pipeline.open("/absent/n.ipynb", content=content).describe()
            assert json.loads(json.dumps(described, allow_nan=False))["steps"]


def test_given_parameters():
    plan = plan_of(
        "--- parameters\na, b, c, d, e, f, g, h = 1, 1.0, '', True, [], (), {}, None\n--- step:s\n1"
    )
    for fuzz in rounds(2000):
        given = {fuzz.choice("abcdefgh"): fuzz.choice((fuzz.literal, fuzz.text, fuzz.value))()}
        with trying(given, UsageError):
            (value,) = check_overrides(plan, given).values()
            again = eval(literal(value), {"nan": math.nan})
            assert type(again) is type(value)
            assert json.dumps(encode(value), allow_nan=False)


def test_jsonrpc_requests():
    request = {"jsonrpc": "2.0", "id": 1, "method": "m", "params": {"path": "n.ipynb"}}

    async def call(method, params):
        if method != "m":
            raise RpcError(ErrorCode.METHOD_NOT_FOUND, method)
        return "true"

    async def ask_all():
        for fuzz in rounds(2000):
            text = json.dumps(fuzz.mutated(fuzz.choice((request, [request, request]))))
            text = fuzz.damaged(text) if fuzz.random() < 0.3 else text
            body = text.encode(fuzz.choice(("utf-8", "utf-8", "utf-16")), "surrogatepass")
            with trying(body):
                sent = await answer(body, call)
                replies = json.loads(sent.encode(), parse_constant=pytest.fail) if sent else []
                for reply in replies if isinstance(replies, list) else [replies]:
                    assert reply.keys() in ({"jsonrpc", "id", "result"}, {"jsonrpc", "id", "error"})

    asyncio.run(ask_all())
