"""Reading a search, and what each algorithm tries. No pipeline runs here."""

import math

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.sweeps.prepare import spec_of
from kale_ext.sweeps.search import samplers
from kale_ext.sweeps.search.algorithms import search_for
from kale_ext.sweeps.spec import read_spec
from support.notebooks import notebook_json
from support.programs import require_package
from support.sweeping import search, space

X, Y = space("x", "double", min=-5, max=5), space("y", "double", min=-5, max=5)
NOTEBOOK = """
    --- pipeline-parameters
    x, y, n, label, flag, layers = 0.0, 0.0, 1, "a", False, [1]
    --- step:fit
    loss = x + y + n
    --- pipeline-metrics
    loss
    """


def tried(metadata, count, loss=lambda *point: 0.0, earlier=()):
    found, points = search_for(read_spec(metadata)), []
    for number in range(count):
        if (point := found.ask(earlier[number] if number < len(earlier) else None)) is None:
            break
        points.append(point)
        found.tell(number, loss(*point))
    return points


def bowl(x, y):
    return (x - 1) ** 2 + (y + 2) ** 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "count", "within"),
    [
        ("random", 200, 0.7),
        ("sobol", 128, 0.7),
        ("tpe", 80, 0.4),
        ("multivariate-tpe", 80, 0.3),
        ("cmaes", 150, 0.05),
        ("bayesianoptimization", 18, 0.2),
    ],
)
def test_each_algorithm_finds_a_known_optimum(algorithm, count, within):
    for package in samplers.REQUIRED_PACKAGES[algorithm]:
        require_package(package)
    points = tried(search(X, Y, algorithm=algorithm, settings={"random_state": 1}), count, bowl)
    assert len(set(points)) == count
    assert math.dist(min(points, key=lambda point: bowl(*point)), (1, -2)) < within


def test_a_grid_has_exact_steps_and_ends():
    points = tried(
        search(space("x", "double", min=0.1, max=0.35, step=0.1), space("n", "int", min=1, max=5, step=3)), 99
    )
    assert points == [(0.1, 1), (0.1, 4), (0.2, 1), (0.2, 4), (0.3, 1), (0.3, 4)]


@pytest.mark.parametrize("algorithm", ["random", "tpe", "multivariate-tpe", "cmaes", "sobol"])
def test_a_small_space_is_tried_whole_and_no_point_twice(algorithm):
    dimensions = (
        space("n", "int", min=1, max=4, distribution="logUniform"),
        space("x", "discrete", 3, 1, 1),
        space("label", "categorical", "a", "b"),
    )
    points = tried(search(*dimensions, algorithm=algorithm), 99, lambda n, *_: None if n == 2 else n)
    assert sorted(points) == [(n, x, label) for n in (1, 2, 3, 4) for x in "13" for label in "ab"]


@pytest.mark.parametrize("algorithm", ["random", "tpe", "cmaes", "sobol"])
def test_a_seed_repeats_a_search_also_across_an_interruption(algorithm):
    seeded, other = (search(X, Y, algorithm=algorithm, settings={"random_state": seed}) for seed in (3, 4))
    points = tried(seeded, 16, bowl)
    assert tried(seeded, 16, bowl, earlier=points[:13]) == points
    assert tried(other, 16, bowl) != points
    unseeded = tried(search(X, Y, algorithm=algorithm), 16, bowl, earlier=points[:13])
    assert (unseeded[:13], len(set(unseeded))) == (points[:13], 16)


def test_a_log_scale_tries_each_decade_alike():
    rate = space("x", "double", min=1e-6, max=1, distribution="logUniform")
    points = tried(search(rate, algorithm="random", settings={"seed": 0}), 100)
    assert 35 < sum(x < 1e-3 for (x,) in points) < 65


def spec_for(metadata):
    return spec_of(Pipeline.open("/absent/a.ipynb", content=notebook_json(NOTEBOOK, katib_metadata=metadata)))


def test_listed_values_take_the_types_of_the_parameters():
    listed = {"x": (1, "2.5", ""), "label": ("007", 8), "flag": ("true", "False"), "layers": ("[8, 4]",)}
    spec = spec_for(search(*(space(name, "categorical", *values) for name, values in listed.items())))
    assert (
        repr([each.values for each in spec.dimensions])
        == "[(1.0, 2.5), ('007', '8'), (True, False), ([8, 4],)]"
    )
    assert spec.max_trials == 8


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        (None, "does not say what to search"),
        (search(space("lable", "categorical", "a")), "no parameter 'lable'. Did you mean 'label'"),
        (search(X, metric="los"), "no metric 'los'. Did you mean 'loss'"),
        (search(X, X), "'x' is listed twice"),
        (search(space("n", "double", min=1, max=2)), "'n' is an int in the notebook"),
        (search(space("n", "categorical", "many")), "takes a whole number"),
        (search(space("flag", "int", min=0, max=5)), "takes true or false"),
        (search(space("x", "double", min=2, max=1)), "no smaller"),
        (search(space("x", "double", min="nan", max=1)), "not a number"),
        (search(space("x", "double", min=0, max=1, step=0)), "above 0"),
        (search(space("x", "double", min=0, max=1, distribution="logUniform")), "log scale"),
        (search(space("x", "double", min=0, max=1, step=1e-9)), "at most 10,000"),
        (search(space("x", "double", min=-1e308, max=1e308)), "too wide"),
        (search(X, maxTrialCount=0), "'maxTrialCount' must be"),
        (search(X, objective={"type": "best"}), "minimize or maximize"),
        (search(X, earlyStopping={"algorithmName": "never"}), "Use medianstop"),
        ({"parameters": ["x"]}, "must be a JSON object"),
    ],
    ids=range(17),
)
def test_a_search_that_cannot_work_is_refused_with_the_cause(metadata, cause):
    with pytest.raises(UsageError, match=cause):
        spec_for(metadata)


def test_a_metric_is_one_under_both_its_names():
    strategies = [{"name": "val_loss", "value": "latest"}]
    stated = {"additionalMetricNames": ["val_loss", "f_1", "f-1"], "metricStrategies": strategies}
    objective = read_spec(search(X, metric="val-loss", objective=stated)).objective
    assert (objective.strategy_of("val-loss"), objective.additional) == ("latest", ("f_1",))


@pytest.mark.parametrize(
    ("algorithm", "name", "value"), [("tpe", "n_ei_candidates", 0), ("cmaes", "sigma", "inf")]
)
def test_a_setting_that_the_algorithm_would_fail_on_is_refused(algorithm, name, value):
    with pytest.raises(UsageError, match=f"'{name}' must be"):
        samplers.check_algorithm(read_spec(search(X, algorithm=algorithm, settings={name: value})))


def test_an_algorithm_that_is_not_there_says_what_to_install_or_use(monkeypatch):
    monkeypatch.setattr(samplers, "find_spec", lambda name: name != "torch")
    for algorithm, told in (
        ("bayesianoptimization", "pip install torch. Or use: grid, random"),
        ("hyperband", "medianstop"),
    ):
        with pytest.raises(UsageError, match=told):
            samplers.check_algorithm(read_spec(search(X, algorithm=algorithm)))
    with pytest.raises(UsageError, match="A grid needs a 'step' for 'x'"):
        tried(search(X), 1)
