"""Listing and comparing runs, loading their variables, and freeing space."""

import json
import shutil
import sys
import threading
import time

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.cli.main import main
from support.notebooks import write_notebook

pytestmark = pytest.mark.slow

MODEL = """
    --- file:units_of_the_test.py
    class Metre(float): ...
    --- imports
    import numpy as np
    from units_of_the_test import Metre
    --- functions
    class Scaler:
        def apply(self, value):
            return value * rate + shift
    --- pipeline-parameters
    rate = 2
    --- step:make
    data, shift, scaler, length = np.arange(300_000.0), 1, Scaler(), Metre(3)
    local = "only here"
    --- step:change
    data += rate
    score = scaler.apply(float(data[0]))
    --- step:use
    print(data[0], length, scaler)
    --- pipeline-metrics
    print(score)
"""


def command(capsys, *words):
    status = main([*map(str, words), "--json"])
    printed = capsys.readouterr()
    return status, json.loads(printed.out), printed.err


def test_variables_of_any_run_load_after_the_notebook_has_changed(project):
    project.write(MODEL).run()
    first = project.record.id
    project.run({"rate": 5})
    pipeline, main_module = project.write("--- step:other\nx = 1").pipeline, sys.modules["__main__"]

    assert [pipeline.load("data", run)[0] for run in (None, first, first[-6:])] == [5, 2, 2]
    assert pipeline.load("data", step="make")[0] == 0
    assert pipeline.load("scaler").apply(10) == 51
    assert (type(pipeline.load("length")).__name__, pipeline.load("rate")) == ("Metre", 5)
    assert sys.modules["__main__"] is main_module
    assert not hasattr(main_module, "shift")
    listed = {variable.name: variable for variable in pipeline.variables()}
    assert (listed["data"].step, listed["data"].type, "local" in listed) == ("change", "ndarray", False)


def test_variable_that_was_not_saved(project):
    project.write(MODEL).run()
    with pytest.raises(UsageError, match="--keep local"):
        project.pipeline.load("local")
    with pytest.raises(UsageError, match="Did you mean 'data'"):
        project.pipeline.load("dataa")
    project.run(keep=["local", "absent"])
    assert project.pipeline.load("local") == "only here"
    assert project.record.notices == ["There was no variable 'absent' to keep."]


def test_inputs_of_a_failed_step_can_be_loaded(project):
    project.write("--- step:a\nx = [1]\n--- step:b\nx.append(2)\nx[5]").run(status="failed")
    assert project.pipeline.load("x", step="b") == [1]


def test_runs_are_listed_and_compared(project, capsys):
    project.write(MODEL).run()
    assert command(capsys, "runs", project.path, "--compare")[0] == 2
    project.edit("print(data[0], ", "print(data[1], ")
    project.run({"rate": 3})

    _, listed, text = command(capsys, "runs", project.path)
    assert [run["metrics"] for run in listed["runs"]] == [{"score": 10}, {"score": 5}]
    assert "rate=3" in text
    _, compared, text = command(capsys, "runs", project.path, "--compare")
    differing = {(row["kind"], row["name"]): row["values"] for row in compared["rows"] if row["differs"]}
    assert (differing["parameter", "rate"], differing["metric", "score"]) == ([2, 3], [5, 10])
    assert [name for kind, name in differing if kind == "code"] == ["use"]
    assert "+5" in text


def test_run_recorded_before_there_was_a_cache_still_opens(project, capsys):
    project.write("--- step:a\nx = [1, 2]\n--- step:b\nprint(x)").run()
    folder = project.folder / ".kale/runs" / project.record.id
    record = json.loads((folder / "run.json").read_text())
    for name in ("estimate", "store", "sources", "cells"):
        del record[name]
    record["steps"] = [
        {key: step[key] for key in ("name", "status", "seconds", "error", "logs")} for step in record["steps"]
    ]
    (folder / "run.json").write_text(json.dumps(record))
    for path in folder.glob("*/manifest.json"):
        path.write_text(
            json.dumps({key: v for key, v in json.loads(path.read_text()).items() if key != "traces"})
        )
    for name in ("lock", "groundwork.json", "seals"):
        (folder / name).unlink()
    shutil.rmtree(project.folder / ".kale/cache")

    assert command(capsys, "trust", project.path)[1] == {"runs": 1, "entries": 0}
    assert project.pipeline.load("x") == [1, 2]
    assert len(project.run()) == 2
    assert command(capsys, "runs", project.path, "--compare")[1]["runs"][0] == folder.name


def stored_bytes(folder):
    files = (path.stat() for path in folder.glob(".kale/*/**/*") if path.is_file())
    return sum({found.st_ino: found.st_size for found in files}.values())


BIG = (
    "--- pipeline-parameters\nn = 0\n--- step:a\nblock = bytes([n]) * 1_000_000\n--- step:b\nprint(block[0])"
)


def test_gc_keeps_what_was_used_last(project, capsys):
    project.write(BIG)
    for n in (1, 2, 3, 1):
        project.run({"n": n})
    time.sleep(0.1)  # What has only just been used is spared.
    before = stored_bytes(project.folder)

    foretold = command(capsys, "gc", project.path, "--max-size", "2.5MB", "--dry-run")[1]
    assert stored_bytes(project.folder) == before
    freed = command(capsys, "gc", project.folder, "--max-size", "2.5MB")[1]
    assert freed == foretold
    assert 2_000_000 < freed["size"] == stored_bytes(project.folder) == before - freed["freed"] <= 2_500_000
    runs = project.pipeline.runs()
    assert len(runs) == 4
    with pytest.raises(UsageError, match="removed to free space"):
        project.pipeline.load("block", runs[2].id)
    assert ["a" in project.run({"n": n}) for n in (1, 3, 2)] == [False, False, True]
    assert command(capsys, "gc", project.path, "--max-size", "lots")[0] == 2


def test_gc_keeps_what_another_notebook_still_uses_and_follows_no_link(project, tmp_path_factory):
    project.write(BIG).run()
    other = Pipeline.open(write_notebook(project.folder, BIG, "other.ipynb"))
    other.run()
    (precious := tmp_path_factory.mktemp("outside") / "a/b/file").parent.mkdir(parents=True)
    precious.touch()
    (project.folder / ".kale/cache/link").symlink_to(precious.parents[2])
    time.sleep(0.1)

    assert other.gc(stored_bytes(project.folder) - 1).runs == [project.record.id]
    assert len(other.load("block")) == 1_000_000
    other.gc(0)
    assert precious.exists()


def test_gc_spares_a_run_in_progress(project):
    waits = (
        "import os, time\nopen('began', 'w').close()\nwhile not os.path.exists('go'):\n    time.sleep(0.02)"
    )
    project.write(BIG).run()
    fresh = "--- step:fresh\nmore = block + b'!'"
    project.write(
        f"{BIG}\n{fresh}\n--- step:wait prev:fresh\n{waits}\n--- step:z prev:wait\nprint(len(block + more))"
    )
    thread = threading.Thread(target=project.run)
    thread.start()
    try:
        while not (project.folder / "began").exists() and thread.is_alive():
            time.sleep(0.02)
        time.sleep(0.1)
        freed = project.pipeline.gc(0)
    finally:
        (project.folder / "go").touch()
        thread.join()

    assert (len(freed.runs), freed.in_progress) == (1, [project.record.id])
    assert (project.printed, project.record.notices) == ("0\n2000001", [])
    assert [step.attempts for step in project.record.steps] == [0, 0, 1, 1, 1]
