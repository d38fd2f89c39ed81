"""The edges that pods need for outside effects."""

import pytest

from kale_ext import Pipeline
from kale_ext.analysis.planner import plan_of
from kale_ext.cli.main import main
from kale_ext.model.plan import LearnedDependency
from support.notebooks import notebook_json, write_notebook

IMPORTS = """--- imports
import json, logging, os, requests, mystery, torch, joblib, numpy as np, pandas as pd, networkx as nx
import matplotlib.pyplot as plt
from pathlib import Path
from sklearn import base, datasets, linear_model, model_selection
"""
THREE = "--- step:a\nx = 1\n--- step:b\nassert x\n--- step:c\ny = 1\n--- step:d {}\nopen('f', 'w').close()"


def pipeline_of(text):
    return Pipeline.open("/absent/notebook.ipynb", content=notebook_json(text))


def waits(code, above=""):
    plan = pipeline_of(f"{IMPORTS}{above}\n--- step:a\nassert False\n--- step:b\n{code}").plan_for_pods()
    return "a" in plan.parts[-1].after


@pytest.mark.parametrize(
    "code",
    [
        "os.remove('f')",
        "os.chmod('f', 0)",
        "Path('f').rename('g')",
        "requests.head('u')",
        "requests.Session().get('u')",
        "mystery.go()",
        "nx.write_gml(nx.Graph(), str(1))",
        "joblib.load('f').publish()",
        "list(map(os.remove, ['f']))",
        "def f(x): mystery.go()\npd.Series([1]).apply(f)",
        "class A:\n    def __exit__(self, *_): open('f', 'a')\nwith A(): pass",
        "class A(base.BaseEstimator):\n    def fit(s): np.save(s)\nmodel_selection.cross_validate(A())",
        "logging.getLogger().addHandler(logging.FileHandler(str(1)))",
    ],
)
def test_may_have_effects(code):
    assert waits(code)


@pytest.mark.parametrize(
    "code",
    [
        "X, y = datasets.load_iris(return_X_y=True)\nlinear_model.Ridge().fit(X.clip(0), y).score(X, y)",
        "model_selection.GridSearchCV(linear_model.Ridge(), {}).fit([], []).best_estimator_.predict([])",
        "pd.read_csv('f').groupby('a').b.transform(np.mean).rename('c').pipe(lambda s: s.clip(0)).to_csv()",
        "(np.random.default_rng(0).normal(size=3) * 2).clip(0).round().tolist()",
        "rows = [line.strip().split(',') for line in open('f').read().splitlines()]\nrows.sort()",
        "json.loads('{}').get('a').casefold()",
        "joblib.Parallel(2)(joblib.delayed(np.sqrt)(n) for n in range(3))",
        "plt.subplots()[1].plot([1]); plt.show()",
        "logging.basicConfig(level=10); logging.getLogger('a').info('b')",
        """
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
    def forward(self, x):
        return self.layer(x).relu()
net = Net().to("cpu")
optimizer = torch.optim.SGD(net.parameters())
for x, y in torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.ones(1), torch.ones(1))):
    net.train()
    loss = torch.nn.MSELoss()(net(x.to("cpu")), y.unsqueeze(0))
    loss.backward()
    optimizer.step()
""",
    ],
)
def test_has_no_effects(code):
    assert not waits(code)


def test_logging_has_effects_once_it_may_go_to_a_file():
    assert waits("logging.info('a')", above="logging.basicConfig(filename='run.log')")


def test_only_the_leaves_get_an_edge_and_only_for_pods():
    pipeline = pipeline_of(THREE.format(""))
    edges = pipeline.describe()["effect_edges"]
    assert [(edge["source"], edge["target"]) for edge in edges] == [("b", "d"), ("c", "d")]
    assert "'f'" in edges[0]["reason"] and "effects:independent" in edges[0]["remedy"]
    assert pipeline.plan_for_pods().jobs[-1].after == ("b", "c")
    assert pipeline.plan.jobs[-1].after == () and len(pipeline.plan.edges) == 1


def test_independent_effects_get_none():
    plan = pipeline_of(THREE.format("effects:independent")).plan_for_pods()
    assert plan.jobs[-1].after == plan.effect_edges == ()


@pytest.mark.parametrize(
    ("first", "after"), [("mystery.export()", ("a",)), ("open('other', 'w').close()", ())]
)
def test_readers_wait_for_unseen_effects_but_not_for_each_other(first, after):
    text = f"{IMPORTS}--- step:a\n{first}\n--- step:b\npd.read_csv('f')\n--- step:c\npd.read_csv('f')"
    assert [part.after for part in pipeline_of(text).plan_for_pods().parts[1:]] == [after, after]


def test_a_shared_cell_waits_too():
    plan = pipeline_of("--- step:a\npass\n--- imports\nopen('f', 'w').close()").plan_for_pods()
    assert plan.parts[-1].after == ("a",)


def test_a_prev_tag_that_points_down_makes_no_cycle():
    plan = pipeline_of("--- step:a prev:b\npass\n--- step:b\nopen('f', 'w').close()").plan_for_pods()
    assert [job.name for job in plan.jobs] == ["b", "a"]


def test_a_librarys_state_joins_only_pods():
    pipeline = pipeline_of("--- step:a\nx = 1\n--- step:b\ny = 2")
    codes = tuple(part.code for part in pipeline.plan.parts)
    learned = LearnedDependency("library", "a", "b", "mystery", "its state", codes)
    local, pods = (plan_of(pipeline.document, [learned], for_pods=each) for each in (False, True))
    assert [job.parts for job in pods.jobs] == [("a", "b")]
    assert (local.jobs, local.edges, local.learned_dependencies) == (pipeline.plan.jobs, (), (learned,))


@pytest.mark.slow
def test_compiling_shows_the_edges(tmp_path, capsys):
    assert main(["compile", str(write_notebook(tmp_path, THREE.format(""))), "-o", str(tmp_path)]) == 0
    assert "It runs after 'b', 'c'." in " ".join(capsys.readouterr().err.split())
    script = (tmp_path / "notebook.pipeline.py").read_text()
    assert "# After 'b': 'd' changes 'f'" in script and "from_1=b_out, from_2=c_out" in script
