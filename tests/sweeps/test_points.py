"""Which of a trial's values counts, and that no logged point is lost."""

import csv
import json

import pytest

from kale_ext import Pipeline
from kale_ext.cli.main import main
from kale_ext.model.sweep import SweepRecord, Trial
from kale_ext.sweeps.prepare import spec_of
from kale_ext.sweeps.stopping import stop_reason
from kale_ext.sweeps.tables import best_of
from support.notebooks import write_notebook
from support.programs import require_package
from support.sweeping import search, space

OVERFITTING = """
--- step:fit
for value in (0.5, 0.99 if n == 1 else 0.6, 0.45):
    log_metric("test_accuracy", value)
    log_metric("seen", value)
test_accuracy = [0, 0.4, 0.9][n]
--- pipeline-metrics
test_accuracy
"""


def opened(folder, steps, trials=2, metric="test-accuracy", **objective):
    objective = {"type": "maximize", **objective}
    metadata = search(
        space("n", "int", min=1, max=trials), metric=metric, objective=objective, parallelTrialCount=1
    )
    text = f"--- imports\nfrom kale_ext import log_metric\n--- pipeline-parameters\nn = 0\n{steps}"
    return Pipeline.open(write_notebook(folder, text, katib_metadata=metadata))


@pytest.mark.parametrize(
    ("metric", "stated", "strategy"),
    [("test-accuracy", "", "latest"), ("test_accuracy", "max", "max"), ("seen", "", "max")],
)
def test_only_a_pipeline_metric_with_no_strategy_counts_by_its_final_value(
    tmp_path, metric, stated, strategy
):
    strategies = [{"name": "test-accuracy", "value": stated}] if stated else []
    pipeline = opened(tmp_path, OVERFITTING, metric=metric, metricStrategies=strategies)
    assert spec_of(pipeline).objective.strategy_of(metric) == strategy


def test_a_trial_that_was_stopped_before_its_final_value_neither_wins_nor_reaches_the_goal(tmp_path):
    spec = spec_of(opened(tmp_path, OVERFITTING, goal=0.95))
    trials = [
        Trial("stopped", "EarlyStopped", {}, {"test-accuracy": 0.99}),
        Trial("ended", "Succeeded", {}, {"test-accuracy": 0.9}),
    ]
    record = SweepRecord("", "", "local", "", spec, trials=trials)
    assert (best_of(trials, spec.objective), stop_reason(record)) == ("ended", "")


@pytest.mark.slow
def test_the_final_value_wins_and_every_point_is_exported(tmp_path, capsys):
    pipeline = opened(tmp_path, OVERFITTING, goal=0.95)
    record = pipeline.sweep()
    assert [trial.metrics["test-accuracy"] for trial in record.trials] == [0.4, 0.9]
    assert record.best == "trial-2"
    table = pipeline.sweep_points(trial="trial-1")
    rows = [(row[2], row[4]) for row in table.rows if row[1] == "test-accuracy"]
    assert rows == [(0, 0.5), (1, 0.99), (2, 0.45), (3, 0.4)]
    assert main(["sweeps", str(pipeline.path), "--points", "--json", "--csv", str(tmp_path / "p.csv")]) == 0
    assert json.loads(capsys.readouterr().out)["rows"][:7] == table.rows
    header, *written = csv.reader((tmp_path / "p.csv").read_text().splitlines())
    assert (header, len(written)) == (["trialName", "metricName", "index", "time", "value"], 14)


HELPERS = """
--- file:work.py
import time
from kale_ext import log_metric
def work(name, value):
    log_metric(name, value)
    time.sleep(0.3)
    return value
--- step:first
import multiprocessing, sys
from joblib import Parallel, delayed
from work import work
a = Parallel(2)(delayed(work)("joblib", i) for i in (1, 2))
--- step:second
b = Parallel(2)(delayed(work)("joblib", i) for i in (3, 4))
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.starmap(work, [("fork", 1), ("fork", 2)])
with multiprocessing.get_context("spawn").Pool(1) as pool:
    pool.starmap(work, [("spawn", 1)])
!{sys.executable} -c "import kale_ext; kale_ext.log_metric('program', 1)"
log_metric("score", n)
"""

REUSED = """
--- functions
import multiprocessing, time
def train(name):
    child = multiprocessing.get_context("fork").Process(target=log_metric, args=(name, 1))
    child.start()
    child.join()
    print(name)
    log_metric(name, 2)
    time.sleep(0.6)
    return 1
--- step:common
a = train("step")
--- step:fit
b = train("statement")
log_metric("score", a + b + n)
"""


def logged(pipeline, trial):
    return [(row[1], row[4]) for row in pipeline.sweep_points(trial=trial).rows]


@pytest.mark.slow
def test_points_from_other_processes_count(tmp_path):
    require_package("joblib")
    pipeline = opened(tmp_path, HELPERS, trials=1, metric="score")
    pipeline.sweep()
    points = logged(pipeline, "trial-1")
    assert sorted(points[:4]) == [("joblib", value) for value in (1, 2, 3, 4)]
    assert points[4:] == [("fork", 1), ("fork", 2), ("spawn", 1), ("program", 1), ("score", 1)]


@pytest.mark.slow
def test_a_cached_step_and_a_reused_statement_give_their_helpers_points_again(tmp_path):
    pipeline = opened(tmp_path, REUSED, metric="score")
    second = pipeline.sweep().trials[1]
    common, fit = next(run for run in pipeline.runs() if run.id == second.run).steps
    assert (common.status, fit.reused) == ("cached", 1)
    expected = [("step", 1), ("step", 2), ("statement", 1), ("statement", 2), ("score", 4)]
    assert logged(pipeline, second.name) == expected
