"""`get`: which value it takes from a run, and where it writes."""

import json
import pickle
import subprocess

import pytest

from kale_ext import Pipeline
from kale_ext.model.errors import UsageError
from kale_ext.runs.unfinished import UnfinishedRunError
from support.notebooks import write_notebook
from support.paths import KALE_EXT

pytestmark = pytest.mark.slow

NOTEBOOK = """
--- parameters
month = 1
fail = False
--- step:load
import os, random
rows = [{"n": int(open("input.csv").read()), "city": "Zürich"}]
holder = {"rows": rows}
totals = {}
--- step:model
class Model:
    weight = len(rows) + len(os.environ.get("GET_TEST_MODE", ""))
model = Model()
--- step:extend
rows.append({"n": month, "city": "Oslo"})
--- step:publish
assert not fail
totals["n"] = sum(row["n"] for row in rows)
draw = [random.random()]
login = {"password": "".join(reversed("9z8y7x6w5v"))}
print(draw[0], file=open("effects.txt", "a"))
"""


def command(folder, *words):
    return subprocess.run([KALE_EXT, *words], cwd=folder, capture_output=True, text=True)


@pytest.fixture
def pipeline(tmp_path):
    (tmp_path / "input.csv").write_text("5")
    return Pipeline.open(write_notebook(tmp_path, NOTEBOOK))


def value_of(pipeline, name, **options):
    pipeline.get(name, file := pipeline.path.with_name("value.json"), **options)
    return json.loads(file.read_text("utf-8"))


def test_each_variable_is_as_run_all_leaves_it(pipeline, tmp_path, monkeypatch):
    pipeline.run({"month": 2})
    rows = [{"n": 5, "city": "Zürich"}, {"n": 2, "city": "Oslo"}]
    assert value_of(pipeline, "month") == 2
    assert value_of(pipeline, "totals") == {"n": 7}
    assert value_of(pipeline, "holder") == {"rows": rows}  # A later step changed what it holds.
    assert value_of(pipeline, "draw") == [float((tmp_path / "effects.txt").read_text())]
    pipeline.get("model", tmp_path / "model.pkl")
    data = (tmp_path / "model.pkl").read_bytes()
    assert b"kale_ext" not in data and pickle.loads(data).weight == 1

    with pytest.raises(UsageError, match=r"step 'publish' changed files.*--keep login"):
        value_of(pipeline, "login")
    assert not any(b"v5w6x7y8z9" in file.read_bytes() for file in tmp_path.rglob("end-values"))
    monkeypatch.setenv("GET_TEST_MODE", "other")
    with pytest.raises(UsageError, match="GET_TEST_MODE has changed"):
        pipeline.get("model", tmp_path / "model.pkl")
    with pytest.raises(UsageError, match="Did you mean 'totals'"):
        value_of(pipeline, "total")
    for name, message in (("input.csv", "is an input"), ("notebook.ipynb", "is the notebook")):
        with pytest.raises(UsageError, match=message):
            pipeline.get("rows", tmp_path / name, format="csv")
    (tmp_path / "copy.json").write_bytes(pipeline.path.read_bytes())
    with pytest.raises(UsageError, match="is not a file of JSON data"):
        pipeline.get("rows", tmp_path / "copy.json")

    next(tmp_path.glob(".kale/runs/*/seals")).unlink()
    with pytest.raises(UsageError, match="not signed as yours"):
        value_of(pipeline, "draw")


def test_the_command_never_takes_an_earlier_run_for_a_failed_one(pipeline, tmp_path):
    good = pipeline.run()
    (tmp_path / "rows.csv").write_text("n,city\n0,yesterday\n")
    pipeline.run({"fail": True})

    done = command(tmp_path, "get", "notebook.ipynb", "rows", "-o", "rows.csv")
    assert (done.returncode, "did not succeed" in done.stderr) == (0, True)
    assert (tmp_path / "rows.csv").read_text("utf-8") == "n,city\n5,Zürich\n1,Oslo\n"
    done = command(tmp_path, "get", "notebook.ipynb", "draw", "-o", "draw.json")
    assert (done.returncode, (tmp_path / "draw.json").exists()) == (1, False)
    with pytest.raises(UnfinishedRunError, match="--step load"):
        value_of(pipeline, "totals")
    done = command(tmp_path, "get", "notebook.ipynb", "totals", "--run", good.id, "--json")
    assert json.loads(done.stdout)["value"] == {"n": 6}


def test_a_cached_step_keeps_its_copies(tmp_path):
    pipeline = Pipeline.open(write_notebook(tmp_path, "--- step:only\nn = [7]\nopen('f', 'w').close()"))
    pipeline.run()
    assert pipeline.run().steps[0].status == "cached"
    assert value_of(pipeline, "n") == [7]

    pipeline.path.touch()
    assert not pipeline.get("n", tmp_path / "n.json").notices
    write_notebook(tmp_path, "--- step:only\nn = [8")
    assert "code has changed since" in pipeline.get("n", tmp_path / "n.json").notices[0]


def test_a_step_that_cannot_run_again_leaves_times_with_a_zone(tmp_path):
    text = """
--- step:query
import datetime, uuid, zoneinfo
no_data = [uuid.uuid4(), lambda: 1]
times = [datetime.datetime(2025, 1, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris"))]
"""
    pipeline = Pipeline.open(write_notebook(tmp_path, text))
    pipeline.run()
    assert value_of(pipeline, "times") == ["2025-01-01T00:00:00+01:00"]
    with pytest.raises(UsageError, match=r"cell 1, line 2.*--keep no_data"):
        value_of(pipeline, "no_data")
