"""Trouble that begins in one step and shows in another."""

import json
import re

import pytest

from kale_ext import Pipeline
from kale_ext.diagnosis.evidence.from_run import incident_of
from kale_ext.diagnosis.evidence.models import Evidence
from kale_ext.diagnosis.root_cause import diagnose
from kale_ext.diagnosis.rule_loader import rules_with
from kale_ext.model.run import Failure
from kale_ext.store.attempt import Attempt
from support.notebooks import write_notebook
from support.side_by_side import ALL_AT_ONCE, independent

pytestmark = pytest.mark.slow

NOTEBOOK = """
    --- imports
    import pickle
    import numpy as np
    import pandas as pd
    from sklearn.linear_model import LinearRegression
    --- file:people.csv
    age,income,note
    30,10,
    40,20,x
    50,30,y
    --- step:load
    people = pd.read_csv("people.csv")
    --- step:derive
    people["double"] = people["age"] * 2
    people["growth"] = people["income"].pct_change()
    people["half"] = people["age"] * 0.5
    --- step:select
    X = people[["age", "growth"]].to_numpy()
    --- step:train
    model = LinearRegression().fit(X, np.ones(3))
    --- step:score
    print(model.coef_)
    --- step:train_again
    LinearRegression().fit(X * 2, np.ones(3))

    --- file:gaps.csv
    u,v
    1,
    2,3
    --- step:read
    size = 2
    table = pd.read_csv("gaps.csv")
    --- step:fit_table
    LinearRegression().fit(table[["v"]], table["u"])

    --- step:make
    shop = pd.DataFrame({"price": [1, 2], "count": [3, 4]})
    --- step:tidy
    shop = shop.rename(columns={"price": "cost"})
    --- step:total
    factor = 2
    shop["price"].sum() * factor

    --- step:keep
    rows = pd.DataFrame({"a": [1.0]})
    rows = rows[rows["a"] > 5]
    --- step:pass_on
    matrix = rows.to_numpy()
    --- step:fit_rows
    LinearRegression().fit(matrix, matrix)

    --- step:sort
    order = [2, 1]
    order = order.sort()
    --- step:first
    order[0]

    --- step:store
    with open("model.pkl", "wb") as kept:
        try:
            open("/dev/full", "wb", 0).write(b"x")
        except OSError as fault:
            print("not stored:", fault)
    --- step:restore
    pickle.load(open("model.pkl", "rb"))

    --- step:scare
    print("No space left on device; Trying to unpickle estimator SVC from version 1.0 when using version 1.2")
    text = "x"
    --- step:parse
    pickle.loads(text.encode())
    --- step:misspell
    text.uper()
    --- step:fine
    print("fine")
    """


def test_the_step_where_trouble_began_is_told_from_those_that_followed(tmp_path):
    causes, affected = {}, []
    sections = NOTEBOOK.split("\n\n")
    for number in range(len(sections)):  # A failure stops the run, so each section has its own.
        (folder := tmp_path / str(number)).mkdir()
        kept = (text if n == number else re.sub(r"step:\w+", "skip", text) for n, text in enumerate(sections))
        pipeline = Pipeline.open(write_notebook(folder, independent("\n\n".join(kept))))
        pipeline.run(**ALL_AT_ONCE)
        diagnosis = pipeline.diagnose()
        causes |= {cause.step: cause for cause in diagnosis.causes}
        affected += diagnosis.affected

    assert {step: (cause.code, cause.cell, cause.line) for step, cause in causes.items()} == {
        "derive": ("nan-in-input", "c2", 2),
        "read": ("nan-in-input", "c7", 2),
        "total": ("missing-column", "c11", 2),
        "keep": ("empty-data", "c12", 2),
        "sort": ("none-value", "c15", 2),
        "store": ("disk-full", "c17", 1),
        "parse": ("damaged-file", "c20", 1),
        "misspell": ("missing-attribute", "c21", 1),
    }
    assert affected == [
        "train",
        "score",
        "train_again",
        "fit_table",
        "fit_rows",
        "first",
        "restore",
    ]
    assert [effect.step for effect in causes["derive"].chain] == ["derive", "select", "train", "train_again"]
    assert "read from gaps.csv" in causes["read"].message
    for words in ("cost, count", "last changed by step 'tidy'", "still had it after step 'make'"):
        assert words in causes["total"].message
    assert [effect.code for effect in causes["store"].chain] == ["disk-full", "damaged-file", "step-failed"]


def test_a_broken_import_is_one_cause_for_all_steps(tmp_path):
    text = "--- imports\nimport bs5\n--- step:a\nx = bs5\n--- step:b\ny = bs5\n--- step:c\nx, y"
    pipeline = Pipeline.open(write_notebook(tmp_path, text))
    pipeline.run()
    diagnosis = pipeline.diagnose()
    assert [(c.code, c.step, c.cell, c.line) for c in diagnosis.causes] == [("missing-module", "a", "c0", 1)]
    assert diagnosis.affected == ["b", "c"]


def test_looking_at_a_failure_runs_none_of_the_notebooks_code(tmp_path):
    text = """
        --- step:a
        import numpy as np
        class Loud:
            def __init__(self):
                self.x = 1
            def __setstate__(self, state):
                print("ran")
            @property
            def shape(self):
                print("ran")
        cells, other = np.array([Loud()]), 1
        --- step:b
        raise ValueError(f"Input contains NaN: {other}")
        --- step:c
        cells
        """
    pipeline = Pipeline.open(write_notebook(tmp_path, text))
    run = pipeline.prepare(workers=1)
    assert run.execute().steps[1].error.message == "ValueError: Input contains NaN: 1"
    assert "ran" not in next(run.folder.glob("*-b/stdout.log")).read_text()


def test_a_file_that_a_failed_step_never_wrote_is_no_second_cause(tmp_path):
    text = """
        --- step:a
        from names import path
        1 / 0; open(path("out.txt"), "w")
        --- step:b
        from names import path as locate
        open(locate("out.txt"))
        --- file:names.py
        path = str
        """
    pipeline = Pipeline.open(write_notebook(tmp_path, text))
    pipeline.run()
    diagnosis = pipeline.diagnose()
    assert ([cause.step for cause in diagnosis.causes], diagnosis.affected) == (["a"], ["b"])


def test_a_step_that_is_stopped_while_it_looks_keeps_its_own_failure(tmp_path):
    text = (
        "--- step:a limit:runtime:1s\nimport os, time\nos.listdir = lambda _: time.sleep(60)\nopen('absent')"
    )
    pipeline = Pipeline.open(write_notebook(tmp_path, text))
    assert pipeline.run().steps[0].error.message.startswith("FileNotFoundError")
    assert [(cause.code, cause.line) for cause in pipeline.diagnose().causes] == [("missing-file", 3)]


@pytest.mark.parametrize(("kills", "code"), [((0, 1), "out-of-memory"), ((5, 5), "killed-by-signal")])
def test_sigkill_means_memory_only_if_the_system_counted_a_kill(tmp_path, monkeypatch, kills, code):
    monkeypatch.setattr("kale_ext.executors.local.processes.oom_kill_count", lambda: kills[0])
    monkeypatch.setattr("kale_ext.store.attempt.oom_kill_count", lambda: kills[1])
    pipeline = Pipeline.open(write_notebook(tmp_path, "--- step:a\nimport os\nos.kill(os.getpid(), 9)"))
    pipeline.run()
    assert [(cause.code, cause.line) for cause in pipeline.diagnose().causes] == [(code, 2)]


def test_a_missing_metric_and_a_killed_run(tmp_path):
    text = "--- step:a\nif len(''):\n    score = 1\n--- pipeline-metrics\nprint(score)"
    pipeline = Pipeline.open(write_notebook(tmp_path, text))
    run = pipeline.prepare()
    run.execute()
    assert [cause.code for cause in pipeline.diagnose().causes] == ["missing-metric"]

    record = run.folder / "run.json"  # As a killed run leaves it: running, and held by no process
    record.write_text(json.dumps(json.loads(record.read_text()) | {"status": "running"}))
    assert "run-killed" in [cause.code for cause in pipeline.diagnose().causes]


def test_failures_that_an_engine_reports(tmp_path):
    failures = {
        "cannot-start": Attempt(tmp_path).crash_failure(1, "No module named site"),
        "saved-value-lost": Failure(
            "handover", "The saved value of 'x' cannot be read: it is gone.", code="saved-value-lost"
        ),
        "out-of-order": Failure(
            "engine", "Step 'b' changed the file data.txt out of turn: ...", code="out-of-order"
        ),
    }
    for code, failure in failures.items():
        evidence = Evidence(None, "failed", incidents=[incident_of("a", failure, {})])
        assert [cause.code for cause in diagnose(evidence, rules_with([])).causes] == [code]
