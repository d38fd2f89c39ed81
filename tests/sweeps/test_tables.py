import csv
import io

from kale_ext.model.sweep import MedianStop, Point, SweepRecord, Trial
from kale_ext.sweeps.metrics import lags, metrics_of
from kale_ext.sweeps.spec import read_spec
from kale_ext.sweeps.tables import best_of, csv_of, series, trial_table
from support.sweeping import search, space

STRATEGIES = [{"name": "speed", "value": "max"}, {"name": "size", "value": "latest"}]
OBJECTIVE = {"additionalMetricNames": ["speed", "size", "other"], "metricStrategies": STRATEGIES}
SPEC = read_spec(
    search(space("text", "categorical", "a"), space("n", "int", min=0, max=1), objective=OBJECTIVE)
)


def table_of(*trials):
    return trial_table(SweepRecord("id", "a.ipynb", "local", "", SPEC, trials=list(trials)))


def test_the_table_has_katibs_columns_and_metrics_only_for_trials_that_have_a_result():
    trials = [
        Trial("a", "Succeeded", {"n": 1, "text": "x"}, {"loss": 2.0, "size": 1.0}),
        Trial("b", "Failed", {"n": 2}, {"loss": 0.0}),
        Trial("c", "EarlyStopped", {"n": 3, "text": "z"}, {"loss": 1.0}),
    ]
    table = table_of(*trials)
    assert table.columns == ["Status", "trialName", "loss", "speed", "size", "other", "text", "n"]
    assert table.rows == [
        ["Succeeded", "a", 2.0, None, 1.0, None, "x", 1],
        ["Failed", "b", None, None, None, None, None, 2],
        ["EarlyStopped", "c", 1.0, None, None, None, "z", 3],
    ]
    assert best_of(trials, SPEC.objective) == "c"
    trials[1].kfp_run = "run-id"
    table = table_of(*trials)
    assert [row[-1] for row in (table.columns, *table.rows)] == ["KFP Run", None, "run-id", None]


def test_text_survives_a_csv_file_and_becomes_no_formula():
    texts = ['a,"b"\nc', "=1+1", " @x", "-1+2", "+A1", "\tx", "-0.5", "-1e-3"]
    written = csv_of(
        table_of(*(Trial("t", "Succeeded", {"text": text, "n": -1}, {"loss": -0.1}) for text in texts))
    )
    _, *rows = csv.reader(io.StringIO(written, newline=""))
    assert [row[6] for row in rows] == ['a,"b"\nc', "'=1+1", "' @x", "'-1+2", "'+A1", "'\tx", "-0.5", "-1e-3"]
    assert {(len(row), row[2], row[7]) for row in rows} == {(8, "-0.1", "-1")}


def test_each_metric_follows_its_strategy_or_else_the_objective():
    points = [
        Point(name, value, 0)
        for value in (2, 1, 4, None, 3)
        for name in ("loss", "speed", "size", "other", "x")
    ]
    assert metrics_of(points, SPEC.objective) == {"loss": 1, "speed": 4, "size": 3, "other": 1, "x": 3}


def test_a_series_keeps_the_best_value_of_each_second():
    logged = [("loss", 5, 61.0), ("loss", 2, 60.1), ("loss", 1, 60.5), ("loss", 3, 60.9), ("speed", 1, 60.2)]
    table = series(
        [Point(*point) for point in [*logged, ("speed", 7, 60.3), ("loss", None, 61.5)]], SPEC.objective
    )
    assert table.columns == ["metricName", "time", "value"]
    assert table.rows == [
        ["loss", "1970-01-01T00:01:00Z", 1],
        ["speed", "1970-01-01T00:01:00Z", 7],
        ["loss", "1970-01-01T00:01:01Z", 5],
    ]


def test_the_median_rule_compares_trials_at_the_same_step():
    done, rule = [[9, 7, 0], [5, 3, 0], [3, 1, 0]], MedianStop(min_trials=3, start_step=2)
    curves = {
        (9,): False,
        (9, 4): False,
        (9, 4.1): True,
        (9, 4, 4): True,
        (2, 9, 9): False,
        (None, None): True,
    }
    assert {curve: lags(curve, done, rule, SPEC.objective) for curve in curves} == curves
    assert not lags([99, 99], done[:2], rule, SPEC.objective)
