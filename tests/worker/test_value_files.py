"""The bytes that `get` writes for each kind of value."""

import io
import json
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from kale_ext.worker.value_files.formats import as_csv, as_json, as_parquet
from kale_ext.worker.value_files.writing import write_value

FRAME = pd.DataFrame({"k": ["é", "b"], "x": [0.1 + 0.2, np.nan]})
TABLES = [
    (FRAME, "k,x\né,0.30000000000000004\nb,\n"),
    (FRAME.sort_values("k"), "k,x\nb,\né,0.30000000000000004\n"),
    (FRAME.set_index("k"), "k,x\né,0.30000000000000004\nb,\n"),
    (FRAME.groupby("k").agg({"x": ["size", "count"]}), "k,x_size,x_count\nb,1,0\né,1,1\n"),
    (FRAME.groupby(["k", [1, 1]]).size(), "k,level_1,v\nb,1,1\né,1,1\n"),
    (pd.Series([1, 1, 0]).value_counts(), "index,count\n1,2\n0,1\n"),
    (pd.Series({2024: 1, 2025: 2}), "index,v\n2024,1\n2025,2\n"),
    (pd.DataFrame({"a": [np.arange(2)]}), 'a\n"[0, 1]"\n'),
    (pl.DataFrame({"d": [date(2025, 1, 2)]}), "d\n2025-01-02\n"),
    (pl.DataFrame({"a": [[1, 2]]}), 'a\n"[1, 2]"\n'),
    (np.eye(2), "0,1\n1.0,0.0\n0.0,1.0\n"),
    (np.float64(0.5), "v\n0.5\n"),
    ([{"a": 1}, {"b": date(2025, 1, 2)}], "a,b\n1,\n,2025-01-02\n"),
    ({"a": [1, 2], "b": ["x\ry", "z"]}, 'a,b\r\n1,"x\ry"\r\n2,z\r\n'),
    ({"a": 1, "b": float("inf")}, "a,b\n1,inf\n"),
]


@pytest.mark.parametrize(("value", "text"), TABLES)
def test_tables(value, text):
    assert as_csv(value, "v").decode() == text
    assert len(pd.read_parquet(io.BytesIO(as_parquet(value, "v")))) == text.count("\n") - 1


@pytest.mark.parametrize(
    ("value", "data"),
    [
        (FRAME.set_index("k"), [{"k": "é", "x": 0.1 + 0.2}, {"k": "b", "x": None}]),
        (pd.DataFrame({"i": [2**60 + 1], "f": [0.5]}), [{"i": 2**60 + 1, "f": 0.5}]),
        (pd.Series(pd.to_datetime(["2025-01-02", None])), ["2025-01-02T00:00:00", None]),
        (pl.DataFrame({"x": [float("nan")]}), [{"x": None}]),
        ({np.int64(1): np.array([[1.5, np.nan]]), "s": {10, 9}}, {"1": [[1.5, None]], "s": [9, 10]}),
        (np.array(["2025-01-02"], "datetime64[ns]"), ["2025-01-02T00:00:00.000000000"]),
    ],
)
def test_json(value, data):
    assert json.loads(as_json(value, "v"), parse_constant=pytest.fail) == data


@pytest.mark.parametrize(
    ("value", "format", "message"),
    [
        (np.zeros((1, 1, 1)), "csv", "3 dimensions. Write it as JSON"),
        ({"a": {"b": 1}}, "parquet", "Write it as JSON"),
        ({1: 0, "1": 0}, "json", "same name"),
        (1j, "json", "Write it as a pickle, to a .pkl file"),
        ([{"t": "x tok-4f9a8b7c6d5e"}], "parquet", "GET_TOKEN, which is a secret"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(value, format, message, tmp_path, monkeypatch):
    monkeypatch.setenv("GET_TOKEN", "tok-4f9a8b7c6d5e")
    write_value("v", format, str(tmp_path), lambda: value)
    assert message in json.loads((tmp_path / "answer.json").read_text())["error"]
    assert not (tmp_path / "data").exists()
