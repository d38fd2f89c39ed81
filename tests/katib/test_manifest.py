"""What is written and checked before any server is asked."""

import json
import re

import numpy
import pytest
import yaml

from kale_ext.cli.main import main
from kale_ext.katib.kubernetes_api import KubernetesApi
from kale_ext.katib.to_sweep import objective_of
from kale_ext.model.errors import ClusterError
from support.notebooks import write_notebook
from support.sweeping import search, space

RATE = space("rate", "double", min=0.1, max=0.9)
DEPTH = space("depth", "int", min=1, max=9)


@pytest.fixture
def dry_run(kale, notebook):
    """Gives the JSON document of `katib submit --dry-run`, for a search that `search` takes."""
    return lambda *parameters, flags=(), **more: kale(
        "katib", "submit", notebook(*parameters, **more), "--dry-run", *flags
    )[1]


def test_a_dry_run_writes_the_search_in_katibs_form(kale, notebook, tmp_path, capsys):
    path = notebook(
        space("rate", "double", min=0.01, max=1, distribution="logNormal"),
        {"name": "depth", "parameterType": "int", "feasibleSpace": {"min": 1, "max": 5, "list": []}},
        space("label", "categorical", "plain", 'a "b" $HOME', ""),
        algorithm="tpe",
        settings={"n_ei_candidates": 5, "acq_func": "EI"},
        objective={
            "goal": "0.1",
            "additionalMetricNames": ["text_size", "val/loss"],
            "metricStrategies": [{"name": "text_size", "value": "latest"}],
        },
        earlyStopping={"algorithmName": "medianstop"},
        maxTrialCount=2,
    )
    words = ["katib", "submit", str(path), "-n", "--seed", "7", "--katib-name", "first"]
    status, done = kale(*words, "--manifest", tmp_path / "experiment.yaml")
    assert (status, main(words)) == (0, 0)
    assert yaml.safe_load(capsys.readouterr().out) == done["manifest"]
    assert yaml.safe_load((tmp_path / "experiment.yaml").read_text()) == done["manifest"]
    spec = done["manifest"]["spec"]
    assert [each["feasibleSpace"] for each in spec["parameters"]] == [
        {"min": "0.01", "max": "1.0", "distribution": "logNormal"},
        {"min": "1", "max": "5", "step": "1"},
        {"list": ["plain", "a %22b%22 %24HOME", "''"]},
    ]
    assert spec["objective"] == {
        "type": "minimize",
        "objectiveMetricName": "val/loss",
        "goal": 0.1,
        "additionalMetricNames": ["text_size"],
        "metricStrategies": [{"name": "val/loss", "value": "min"}, {"name": "text_size", "value": "latest"}],
    }
    settings = {each["name"]: each["value"] for each in spec["algorithm"]["algorithmSettings"]}
    assert settings == {"n_EI_candidates": "5", "random_state": "7"}
    assert done["notices"] == ["Left out, as Katib's tpe takes no such setting: acq_func."]
    assert (spec["maxTrialCount"], spec["parallelTrialCount"], spec["maxFailedTrialCount"]) == (2, 2, 2)
    assert spec["earlyStopping"]["algorithmName"] == "medianstop"


def test_every_problem_is_reported_at_once(dry_run):
    error = dry_run(
        RATE,
        RATE,
        space("depth", "int", min=5, max=1),
        space("lable", "categorical", "a"),
        metric="a;b",
        parallelTrialCount=0,
        resumePolicy="Always",
        flags=["--katib-name", "A" * 41, "-p", "rate=1", "-p", "shape=round"],
    )["error"]
    expected = ["at most 40", "listed twice", "'depth' needs", "no parameter 'lable'"]
    expected += [
        "'parallelTrialCount'",
        "'rate' is swept",
        "takes a tuple",
        "'a;b'",
        "'step'",
        "resumePolicy",
    ]
    assert [part in line for part, line in zip(expected, error.split("\n")[1:], strict=True)] == [True] * 10
    assert "cannot be used" not in error


@pytest.mark.parametrize(
    ("algorithm", "settings", "problem"),
    [
        ("darts", {}, "not with 'darts'"),
        ("cmaes", {}, "two or more"),
        ("random", {"random_state": -1}, "whole number"),
        ("tpe", {"gamma": 1}, "below 1"),
        ("tpe", {"n_ei_candidates": 0}, "1 or more"),
        ("bayesianoptimization", {"acq_func": "ei"}, "one of gp_hedge"),
        ("pbt", {}, "'n_population'"),
        ("pbt", {"n_population": 4, "truncation_threshold": 2}, "5 or more.\n.*from 0 to 1"),
        ("hyperband", {"r_l": 9}, "'resource_name'"),
        ("hyperband", {"r_l": 3, "resource_name": "rate"}, "an int or double parameter"),
        ("hyperband", {"r_l": 9, "resource_name": "depth"}, "of 9 or more"),
    ],
)
def test_what_an_algorithm_would_refuse_after_admission(dry_run, algorithm, settings, problem):
    assert re.search(problem, dry_run(DEPTH, algorithm=algorithm, settings=settings)["error"])


def test_each_of_katibs_algorithms_passes(dry_run):
    plain = ("random", "tpe", "multivariate-tpe", "cmaes", "sobol", "bayesianoptimization")
    for algorithm, settings in {
        **{name: {} for name in plain},
        "hyperband": {"r_l": 3, "resource_name": "depth"},
        "pbt": {"suggestion_trial_dir": "/trials", "n_population": 5, "truncation_threshold": 0.2},
    }.items():
        rate = space("rate", "double", min=0.1, max=0.9, step=0.1)
        spec = dry_run(rate, DEPTH, algorithm=algorithm, settings=settings)["manifest"]["spec"]
        assert spec["algorithm"]["algorithmName"] == algorithm


@pytest.mark.parametrize(
    ("algorithm", "stated", "sent"),
    [
        ("grid", space("rate", "double", min=0.1, max=0.3, step=0.1), ["0.1", "0.2", "0.3"]),
        ("random", space("rate", "double", min=0.01, max=1, step=0.5), ["0.01", "0.51"]),
        ("tpe", space("depth", "int", min=1, max=5, step=2), ["1", "3", "5"]),
        ("tpe", space("depth", "int", min=2, max=6, step=2), None),
    ],
)
def test_a_range_goes_as_a_list_where_katib_would_try_other_points(dry_run, algorithm, stated, sent):
    done = dry_run(stated, algorithm=algorithm, maxTrialCount=3)
    spec = done["manifest"]["spec"]
    assert (spec["parameters"][0]["feasibleSpace"].get("list"), spec["maxTrialCount"]) == (sent, 3)
    assert done["notices"] == []


def test_hyperband_is_given_no_discrete_fractions(dry_run):
    settings = {"r_l": 3, "resource_name": "depth"}
    done = dry_run(space("rate", "discrete", 0.1, 0.2), DEPTH, algorithm="hyperband", settings=settings)
    assert done["manifest"]["spec"]["parameters"][0]["parameterType"] == "categorical"


@pytest.mark.parametrize(
    ("algorithm", "bounds", "where", "words"),
    [
        ("bayesianoptimization", {"min": 0}, "error", "must be above 0"),
        ("multivariate-tpe", {"distribution": "normal"}, "error", "only random and tpe"),
        ("pbt", {}, "error", "needs a 'step'"),
        ("bayesianoptimization", {}, "notices", "always uses a log scale"),
        ("bayesianoptimization", {"step": 0.1}, "notices", "no notice of the step"),
        ("sobol", {"distribution": "normal"}, "notices", "no notice of the distribution"),
        ("tpe", {"step": 0.3, "distribution": "logUniform"}, "notices", "may leave the range"),
    ],
)
def test_what_an_algorithm_makes_of_a_range_is_reported(dry_run, algorithm, bounds, where, words):
    stated = space("rate", "double", **{"min": 0.1, "max": 1} | bounds)
    assert words in str(dry_run(stated, algorithm=algorithm)[where])


@pytest.mark.parametrize(("low", "high", "step"), [(0.1, 0.3, 0.0001), (0, 1, 0.00025), (0, 1, 0.0003)])
def test_a_long_grid_has_no_more_trials_than_katib_finds_points(dry_run, low, high, step):
    points = numpy.arange(low, high + step, step)
    done = dry_run(space("rate", "double", min=low, max=high, step=step), maxTrialCount=9000)
    assert done["manifest"]["spec"]["maxTrialCount"] == len(points) - (points[-1] > high)


def test_a_context_with_no_server_gets_no_default_one(tmp_path, monkeypatch):
    config = {
        "clusters": [{"name": "test", "cluster": {}}],
        "users": [{"name": "test", "user": {"token": "ada-token"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (path := tmp_path / "kubeconfig").write_text(json.dumps(config))
    monkeypatch.setenv("KUBECONFIG", str(path))
    with pytest.raises(ClusterError, match="names no server"):
        KubernetesApi("tuning", 1)


def test_katib_run_takes_no_schedule(kale, notebook):
    status, refusal = kale("submit", notebook(katib_run=True), "--every", "1h")
    assert status == 2 and "--no-katib" in refusal["error"]
    status, refusal = kale("submit", notebook(katib_run=True), "--every", "1h", "--no-katib")
    assert status == 2 and "No Kubeflow Pipelines server" in refusal["error"]


def test_a_pipeline_metric_counts_by_its_final_value_and_a_logged_one_by_its_best(dry_run):
    objective = {"type": "maximize", "additionalMetricNames": ["val/loss"]}
    manifest = dry_run(metric="text_size", objective=objective)["manifest"]
    assert manifest["spec"]["objective"]["metricStrategies"] == [
        {"name": "text_size", "value": "latest"},
        {"name": "val/loss", "value": "max"},
    ]


def test_an_experiment_that_another_wrote_keeps_katibs_rule():
    stated = {"spec": {"objective": {"type": "maximize", "objectiveMetricName": "accuracy"}}}
    assert objective_of(stated).strategy_of("accuracy") == "max"


@pytest.mark.parametrize("password", ["given-hunter2", "{{hunter2}}"])
def test_a_dry_run_shows_no_secret(dry_run, password):
    done = dry_run(flags=["-p", f"db_password={password}"])
    assert "db_password" in json.dumps(done)
    assert "hunter2" not in json.dumps(done)


@pytest.mark.parametrize(
    ("code", "stated", "parallel"),
    [("", None, 3), ("!psql -c 'delete from t'", None, 1), ("!psql -c 'delete from t'", 2, 2)],
)
def test_trials_that_may_share_data_take_turns_by_default(kale, tmp_path, code, stated, parallel):
    text = (
        f"--- pipeline-parameters\ndepth = 1\n--- step:fit\n{code}\nloss = depth\n--- pipeline-metrics\nloss"
    )
    path = write_notebook(tmp_path, text, katib_metadata=search(DEPTH, parallelTrialCount=stated))
    assert kale("katib", "submit", path, "--dry-run")[1]["manifest"]["spec"]["parallelTrialCount"] == parallel
