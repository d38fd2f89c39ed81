"""The text that a run records of a value."""

import collections
import dataclasses
import datetime as dt
import enum
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kale_ext.masking.holes import Source
from kale_ext.masking.secrets import Secrets
from kale_ext.model.value_preview import Excerpt
from kale_ext.util.json_codec import encode
from kale_ext.worker.previews.excerpts import excerpt_of
from kale_ext.worker.previews.recording import safe_to_store
from support.programs import require_package

TOKEN = "q7Zr81mWx0Lp44KdTn"
WHEN = dt.datetime(2024, 1, 2, 3, 4, 5)
Colour = enum.Enum("Colour", "RED")


@dataclasses.dataclass(slots=True)
class Settings:
    rate: float
    password: str


def shown(value):
    secrets = Secrets(Path(), {})
    secrets.add(TOKEN, Source("environment", "TOKEN"))
    return safe_to_store(excerpt_of(value), secrets)


def lines(value):
    excerpt = shown(value)
    rows = [" ".join([label, *cells]) for label, cells in zip(excerpt.index, excerpt.rows, strict=True)]
    return excerpt.text or rows


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (1234567.12, "1234567.12"),
        (2**70, "1180591620717411303424"),
        ("<b>", "'<b>'"),
        (None, "None"),
        (WHEN, "2024-01-02 03:04:05"),
        (Colour.RED, "Colour.RED"),
        (np.float32(0.1), "0.1"),
        (np.array(7), "7"),
        ([1, "a", [2, {"k": (3,)}]], ["0 1", "1 'a'", "2 [2, {'k': <tuple 1>}]"]),
        ({"x": np.zeros((2, 3)), 5: range(9)}, ["x <ndarray 2 \N{MULTIPLICATION SIGN} 3>", "5 range(0, 9)"]),
        (collections.Counter("aab"), ["a 2", "b 1"]),
        (Settings(0.5, "hunter"), ["password [secret]", "rate 0.5"]),
        (np.arange(8).reshape(2, 2, 2), ["0 0 1 2 3", "1 4 5 6 7"]),
        (np.array([(1, "a")], dtype=[("n", int), ("s", "U1")]), ["0 1 a"]),
        (pd.Series([0.1, None], index=["a", "b"], dtype="float32"), ["a 0.1", "b nan"]),
        (pd.DataFrame({"t": [WHEN], "c": pd.Categorical(["x"])}, index=[7]), ["7 2024-01-02 03:04:05 x"]),
        (pd.DataFrame({"a": []}), []),
        (pd.Index(["age", "height"]), ["0 age", "1 height"]),
    ],
)
def test_the_start_of_a_value(value, expected):
    assert lines(value) == expected


@pytest.mark.slow
def test_polars_arrow_and_torch():
    for name in ("polars", "pyarrow", "torch"):
        require_package(name)
    import polars as pl
    import pyarrow as pa
    import torch

    data = {"n": [1, None], "s": ["a", TOKEN], "t": [WHEN, WHEN], "l": [[1], [2]]}
    assert lines(pl.DataFrame(data)) == [
        "0 1 a 2024-01-02 03:04:05 …",
        "1 None [secret] 2024-01-02 03:04:05 …",
    ]
    assert lines(pa.table(data))[1] == "1 None [secret] 2024-01-02 03:04:05.000000 …"
    assert lines(pl.Series([0.1], dtype=pl.Float32)) == lines(pa.array([0.1], pa.float32())) == ["0 0.1"]
    assert shown(pl.DataFrame(data)).dtypes == ["Int64", "String", "Datetime", "List"]
    assert shown(pl.LazyFrame(data)) == Excerpt()
    assert lines(torch.tensor([[0.1, 2]], requires_grad=True)) == ["0 0.1 2.0"]
    assert shown(torch.empty(3, device="meta")) == Excerpt(dtype="float32")


def test_no_code_of_the_notebook_runs():
    calls = []

    def spy(name):
        def method(*_):
            calls.append(name)
            raise RuntimeError(name)

        return method

    names = "__repr__ __str__ __len__ __iter__ __getitem__ __getattribute__ __bool__ items keys utcoffset"
    methods = {name: spy(name) for name in names.split()} | {"shape": property(spy("shape"))}
    meta = type("Meta", (type,), {name: spy(name) for name in ("__getattribute__", "__eq__", "__hash__")})
    values = [meta("Own", (base,), methods)() for base in (object, list, dict, str, int, float, set)]
    values.append(WHEN.replace(tzinfo=type("Zone", (dt.tzinfo,), methods)()))
    cells = np.empty(len(values), object)
    for number, value in enumerate(values):
        cells[number] = value
    numbers = (number for number in range(3))
    values += [numbers, cells, pd.DataFrame({"own": pd.Series(cells, dtype=object)}), {"own": list(values)}]
    calls.clear()
    for value in values:
        shown(value)
    assert (calls, next(numbers)) == ([], 0)


def test_a_frame_is_saved_alike_afterwards():
    frame = pd.DataFrame({"a": range(9), "b": list("abcdefghi")}).set_index(["b"], append=True)
    frame["c"] = pd.Categorical(range(9))
    before = pickle.dumps(frame)
    assert lines(frame)[0] == "(0, 'a') 0 0"
    assert pickle.dumps(frame) == before


def test_secrets_are_hidden_before_a_text_is_cut():
    values = ["x" * 70 + TOKEN, TOKEN.encode(), "postgres://ada:sesame@db", {"api_key": ["plain"]}, "fine"]
    assert lines(values) == [
        "0 [secret]",
        "1 [secret]",
        "2 [secret]",
        "3 {'api_key': [[secret]]}",
        "4 'fine'",
    ]
    assert lines("x" * 490 + TOKEN) == "[secret]"
    assert lines(pd.DataFrame({"password": ["abc"], "n": [1]}, index=[TOKEN])) == ["[secret] [secret] 1"]


def test_an_excerpt_is_small_whatever_the_value():
    frame = pd.DataFrame({f"{n}" * 200: ["x" * 100_000] * 50 for n in range(100)})
    circular = []
    circular += [circular] * 1000
    for value in (frame, circular, "x" * 10**7, [10**100_000], np.zeros((10,) * 6)):
        assert len(json.dumps(encode(shown(value)))) < 12_000
    assert (shown(frame).length, shown(frame).width) == (50, 100)
