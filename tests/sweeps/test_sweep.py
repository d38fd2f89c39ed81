"""Sweeps of real pipelines. Steps note that they ran in a log, in a folder that traces leave out."""

import csv
import json
import signal
import subprocess
import sys
import threading
import time

import pytest

from kale_ext import Pipeline, UsageError, log_metric
from kale_ext.sweeps import history, prepare
from support.notebooks import write_notebook
from support.sweeping import search, space

N = space("n", "int", min=1, max=4)
WIDE = {"resources": {"cpu": 4}}


@pytest.fixture
def notebook(tmp_path):
    (tmp_path / "__pycache__").mkdir()

    def write(steps, metadata):
        text = f"""
--- imports
import os, time
from kale_ext import log_metric
def note(text):
    with open("__pycache__/ran.log", "a") as log:
        print(text, file=log)
--- pipeline-parameters
n, offset = 0, 0
{steps}
--- pipeline-metrics
loss
"""
        return Pipeline.open(write_notebook(tmp_path, text, katib_metadata=metadata))

    return write


@pytest.fixture
def ran(tmp_path):
    return lambda: (tmp_path / "__pycache__/ran.log").read_text().split()


def outcome(record):
    return {trial.parameters["n"]: trial.metrics.get("loss", trial.status) for trial in record.trials}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tag", "code"), [("", ""), ("cache:disabled", "!true")], ids=["plain", "never cached"]
)
def test_steps_that_no_swept_parameter_reaches_run_once(notebook, ran, monkeypatch, tag, code):
    monkeypatch.setattr(prepare, "may_have_effects", lambda pipeline: False)  # So that all start at once
    steps = f"""
--- step:prepare {tag}
note("prepare"); time.sleep(0.3)
{code}
best = 3 + offset
--- step:fit
loss = abs(n - best)
log_metric("seen", n)
"""
    pipeline = notebook(steps, search(N, parallelTrialCount=4))
    record = pipeline.sweep({"offset": -1}, **WIDE)
    assert (outcome(record), record.best, record.notices) == ({1: 1, 2: 0, 3: 1, 4: 2}, "trial-2", [])
    assert [trial.metrics["seen"] for trial in record.trials] == [1, 2, 3, 4]
    assert ran() == ["prepare"]
    assert {run.trial: run.id for run in pipeline.runs()} == {t.name: t.run for t in record.trials}


@pytest.mark.slow
def test_a_step_that_may_see_what_a_swept_step_did_outside_runs_every_time(notebook):
    steps = "--- step:fit\n!echo {n} > result\n--- step:read\nloss = int(os.popen('cat result').read())"
    record = notebook(steps, search(N, parallelTrialCount=1)).sweep()
    assert outcome(record) == {1: 1, 2: 2, 3: 3, 4: 4}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write", "name", "one_at_a_time"),
    [
        ("open(NAME, 'w').write(str(n))", "'model'", True),
        ("open(NAME, 'w').write(str(n))", "'MODEL'.lower()", True),
        ("os.system(f'echo {n} > model')", "'model'", True),
        ("open(NAME, 'w').write(str(n))", "f'model{n}'", False),
    ],
    ids=["foreseen", "computed", "by a program", "apart"],
)
def test_trials_never_take_each_others_files(notebook, write, name, one_at_a_time):
    steps = f"--- step:fit\n{write}\ntime.sleep(0.2)\n--- step:read\nloss = int(open(NAME).read())"
    record = notebook(steps.replace("NAME", name), search(N, parallelTrialCount=3)).sweep(**WIDE)
    assert outcome(record) == {1: 1, 2: 2, 3: 3, 4: 4}
    assert any("one at a time" in text for text in record.notices) == one_at_a_time


@pytest.mark.slow
@pytest.mark.parametrize(("tag", "parallel", "most"), [("limit:db:1", 4, 2), ("", 3, 3)])
def test_trials_keep_to_the_budget_and_to_their_count(notebook, ran, tag, parallel, most):
    steps = f"--- step:fit {tag}\nnote(1); time.sleep(1); note(-1)\nloss = n"
    notebook(steps, search(N, parallelTrialCount=parallel)).sweep(resources={"cpu": 8, "db": 2})
    changes = list(map(int, ran()))
    assert max(sum(changes[:end]) for end in range(len(changes))) == most


FAULTY = """
--- step:fit
log_metric("loss", -100 if n < 3 else 50)
loss = [None, lambda: 1 / 0, lambda: float("nan"), lambda: 3, lambda: 4][n]()
"""


@pytest.mark.slow
def test_a_failed_or_nan_trial_never_wins_and_stops_nothing_until_the_count_is_passed(notebook):
    record = notebook(FAULTY, search(N, maxFailedTrialCount=2, parallelTrialCount=1)).sweep()
    assert (outcome(record), record.status) == ({1: "Failed", 2: "Failed", 3: 3, 4: 4}, "succeeded")
    assert (record.best, record.trials[0].reason) == ("trial-3", "fit: ZeroDivisionError: division by zero")
    record = notebook(FAULTY, search(N, maxFailedTrialCount=1, parallelTrialCount=1)).sweep()
    assert (len(record.trials), record.status, record.best) == (2, "failed", None)


def test_a_trial_that_ends_while_the_sweep_is_busy_counts_before_the_next_one_starts(notebook):
    sweep = notebook(FAULTY, search(N, maxFailedTrialCount=0, parallelTrialCount=1)).prepare_sweep()

    def wait_for_the_trial(record):
        for thread in threading.enumerate():
            if thread.name == "trial-1":
                thread.join()

    assert [trial.status for trial in sweep.execute(wait_for_the_trial).trials] == ["Failed"]


@pytest.mark.slow
def test_a_goal_ends_a_sweep_and_a_further_goal_goes_on_with_it(notebook, ran):
    def aiming_at(goal):
        objective = {"type": "maximize", "goal": goal}
        return notebook(
            "--- step:fit\nnote(n)\nloss = n", search(N, objective=objective, parallelTrialCount=1)
        )

    first = aiming_at(2).sweep(cache=False)
    assert (outcome(first), first.reason) == ({1: 1, 2: 2}, "The goal of 2 is reached.")
    assert aiming_at(3).sweep(resume=first.id, cache=False).best == "trial-3"
    assert ran() == ["1", "2", "3"]
    with pytest.raises(UsageError, match="had other code"):
        notebook("--- step:fit\nloss = -n", search(N)).sweep(resume=first.id)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["local", "dask"])
def test_a_trial_that_is_behind_the_median_is_stopped(notebook, ran, engine):
    steps = """
--- step:fit
for epoch in range(3):
    log_metric("loss", 100 - epoch if n == 3 else 9 - n - epoch)
time.sleep(40 if n == 3 else 0.3)
loss = 7 - n
note(n)
"""
    settings = [{"name": "min_trials_required", "value": "2"}, {"name": "start_step", "value": "3"}]
    stopping = {"algorithmName": "medianstop", "algorithmSettings": settings}
    pipeline = notebook(steps, search(N, parallelTrialCount=1, earlyStopping=stopping))
    record = pipeline.sweep(engine=engine)
    assert [trial.status for trial in record.trials] == [
        "Succeeded",
        "Succeeded",
        "EarlyStopped",
        "Succeeded",
    ]
    assert (outcome(record), ran()) == ({1: 6, 2: 5, 3: 98, 4: 3}, ["1", "2", "4"])
    pipeline.gc(0)
    assert [point.value for point in history.points_of(pipeline.path, record, "trial-3")] == [100, 99, 98]


@pytest.mark.slow
def test_a_seed_repeats_a_search_whichever_trial_ends_first(notebook):
    steps = "--- step:fit\ntime.sleep(os.urandom(1)[0] / 1500)\nloss = abs(n - 700)"
    wide = space("n", "int", min=0, max=1000)
    metadata = search(wide, algorithm="tpe", settings={"n_startup_trials": 2}, maxTrialCount=8)
    first, second = (notebook(steps, metadata).sweep(seed=5, cache=False, **WIDE) for _ in range(2))
    assert list(outcome(first).items()) == list(outcome(second).items())
    assert len(outcome(first)) == 8


@pytest.mark.slow
@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_sweep_goes_on_from_the_command_line(notebook, ran, tmp_path, blow):
    steps = """
--- step:prepare cache:disabled
note("prepare")
base = 10
--- step:fit
note(n)
time.sleep(40 if n == 3 and not os.path.exists("resumed") else 0)
loss = base - n
"""
    path = notebook(steps, search(N, parallelTrialCount=1)).path
    command = [sys.executable, "-m", "kale_ext"]
    with subprocess.Popen([*command, "sweep", path], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as first:
        while first.poll() is None and not ((tmp_path / "__pycache__/ran.log").exists() and "3" in ran()):
            time.sleep(0.05)
        first.send_signal(blow)
        first.communicate()
    (interrupted,) = history.list_sweeps(path)
    assert (interrupted.status, outcome(interrupted)) == ("cancelled", {1: 9, 2: 8, 3: "Killed"})
    (tmp_path / "resumed").touch()
    done = subprocess.run(
        [*command, "sweep", path, "--json", "--csv", tmp_path / "t.csv"], capture_output=True
    )
    document = json.loads(done.stdout)
    assert (done.returncode, document["id"], document["best"]) == (0, interrupted.id, "trial-4")
    assert {"name", "status", "parameters", "metrics", "run"} <= document["trials"][0].keys()
    assert ran() == ["prepare", "1", "2", "3", "3", "4"]
    assert b"[4/4] Succeeded" in done.stderr
    rows = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))
    assert (rows[0], rows[4]) == (["Status", "trialName", "loss", "n"], ["Succeeded", "trial-4", "6", "4"])
    shown = subprocess.run([*command, "sweeps", path, "--trial", "trial-4", "--json"], capture_output=True)
    assert [row[::2] for row in json.loads(shown.stdout)["rows"]] == [["loss", 6]]


def test_logging_a_metric_does_nothing_outside_a_pipeline(tmp_path):
    code = "import sys, kale_ext; kale_ext.log_metric('loss', 1.5); print('IPython' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr, list(tmp_path.iterdir())) == ("False\n", "", [])
    with pytest.raises(TypeError, match="not a number"):
        log_metric("loss", [1, 2])
