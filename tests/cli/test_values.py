"""How the terminal and the report show metrics and parameters: under the user's names, with true digits."""

import json
from pathlib import Path

import pytest

from kale_ext.cli.main import main
from kale_ext.model.metric_labels import metric_labels
from support.notebooks import write_notebook
from support.sweeping import search, space

NOTEBOOK = """
--- pipeline-parameters
x = 0.1234561
--- step:fit
from kale_ext import log_metric
test_accuracy, Total, big = x, 1234567.12, 2**64 + 1
val_loss = float("nan") if x > 1 else x
for each in (1.0, float("inf"), float("-inf")):
    log_metric("val_loss", each)
--- pipeline-metrics
print(test_accuracy)
print(Total)
print(big)
print(val_loss)
"""


@pytest.fixture
def kale(tmp_path, capsys):
    """Runs a command on the notebook, and gives its output with single spaces."""
    katib = search(space("x", "discrete", "0.5", "2"), objective={"objectiveMetricName": "val-loss"})
    path = write_notebook(tmp_path, NOTEBOOK, katib_metadata=katib)

    def command(name, *words):
        main([name, str(path), *words])
        return " ".join(capsys.readouterr().out.split())

    return command


def test_a_variable_that_included_notebooks_share_is_labelled_with_the_notebook():
    variables = {"test-f1": "test_f1", "a-test-f1": "test_f1", "b-rmse": "RMSE", "precision": "précision"}
    assert list(metric_labels(variables).values()) == ["test_f1", "a/test_f1", "RMSE", "précision"]


@pytest.mark.slow
def test_runs(kale):
    assert "metrics test_accuracy, Total, big, val_loss" in kale("check")
    assert "Metrics test_accuracy 0.1234561 Total 1234567.12 big 18446744073709551617" in kale("run")
    record = json.loads(kale("run", "-p", "x=0.1234569", "--json"))
    assert list(record["metrics"]) == ["test-accuracy", "total", "big", "val-loss"]
    assert "metric test_accuracy 0.1234561 0.1234569 +8e-7" in kale("runs", "--compare")
    assert "Total=1234567.12 big=18446744073709551617 val_loss=0.1234569" in kale("runs")
    assert kale("lineage", "test-accuracy").startswith("test_accuracy: float")
    page = Path(json.loads(kale("report", "--json"))["html"]).read_text()
    assert "<b>1234567.12</b>" in page and "<b>0.1234569</b>" in page
    assert ">test_accuracy</a>" in page and "test-accuracy" not in page


@pytest.mark.slow
def test_a_sweep_with_a_trial_that_ends_as_nan(kale):
    table = "trialName val_loss x Succeeded trial-1 0.5 0.5 Failed trial-2 nan 2.0"
    assert table in kale("sweep")
    record = json.loads(kale("sweeps", "last", "--json"))
    assert record["table"]["columns"][2] == "val-loss" and record["table"]["rows"][1][2] is None
    assert [trial["metric_flags"] for trial in record["trials"]] == [{}, {"val-loss": "nan"}]
    points = json.loads(kale("sweeps", "last", "--trial", "trial-2", "--points", "--json"))["rows"]
    assert [row[-1] for row in points if row[1] == "val-loss"] == [1.0, "inf", "-inf", "nan"]
