"""Steps wait for each other where they must, and only there."""

import pytest

from support.notebooks import plan_of

START = """--- imports
import os, random, warnings, json, joblib
import numpy as np, pandas as pd, matplotlib.pyplot as plt
from pathlib import Path
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from mystery import process
--- functions
def describe(frame):
    frame = frame.copy()
    frame["n"] = 1
    return frame
def tidy(frame):
    frame["n"] = 1
--- step:load
df, rows, grid = pd.read_csv("in.csv"), [[1]], np.zeros(3)
both = [df, rows]
name = input()
"""


def edge_between(first, second, seed="", **settings):
    plan = plan_of(f"{START}{seed}\n--- step:first\n{first}\n--- step:second\n{second}", **settings)
    assert not plan.has_errors, plan.diagnostics
    return next((edge for edge in plan.edges if (edge.source, edge.target) == ("first", "second")), None)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("m = RandomForestClassifier()\nm.fit(df, grid)\nm.score(df, grid)", "df.head(), grid"),
        ("d = describe(df)", "df"),
        ("d = df[df.a > 0]\nd['z'] = 1\ne = df[['a']]\ne['z'] = 1", "df"),
        ("RandomForestClassifier(class_weight=rows).fit(df, grid)", "rows"),
        ("d = df.dropna()\nd['x'] = 1", "df"),
        ("d = df.copy()\nd.drop(columns='a', inplace=True)", "df"),
        ("g = grid * 2\ng += 1\ng.sort()", "grid"),
        ("n = df.shape[0]\nn += 1", "df"),
        ("r = list(rows)\nr.append(1)", "rows"),
        ("np.append(grid, 1), sorted(rows), json.dumps(rows)", "grid, rows"),
        ("plt.plot(grid)\nplt.title('a')", "plt.plot(grid)"),
        ("len(rows)", "rows.append(1)"),
        ("np.random.rand()", "np.random.rand()"),
        ("df.to_csv('a.csv')", "pd.read_csv('b.csv')"),
        ("pd.read_csv('a.csv')", "open('a.csv').read()"),
        ("df.to_csv(f'{name}.csv')", "joblib.load('model.pkl')"),
        (
            "os.makedirs('m', exist_ok=True)\njoblib.dump(1, 'm/a')",
            "os.makedirs('m', exist_ok=True)\njoblib.dump(1, 'm/b')",
        ),
    ],
)
def test_steps_stay_side_by_side(first, second):
    assert edge_between(first, second) is None


@pytest.mark.parametrize(
    ("first", "second", "cause", "because"),
    [
        ("tidy(df)", "df", "changed", "change 'df' in place"),
        ("for part in both:\n    part[0] = 1", "df", "changed", "change 'df' in place"),
        ("for key, part in {'a': rows}.items():\n    part.clear()", "rows", "changed", "change 'rows'"),
        ("rows[0].append(2)", "both", "changed", "change 'both'"),
        ("df.fillna(0, inplace=True)", "df", "changed", "change 'df'"),
        ("grid.reshape(3, 1)[0] = 1", "grid", "changed", "change 'grid'"),
        ("np.random.shuffle(grid)", "grid", "changed", "change 'grid'"),
        ("process(rows)", "rows", "changed", "change 'rows'"),
        ("os.environ['A'] = '1'", "pass", "process", "environment variables"),
        ("warnings.simplefilter('ignore')", "pass", "process", "warning filters"),
        ("plt.rcParams.update({})", "pass", "process", "matplotlib's settings"),
        ("df.to_csv('a.csv')", "pd.read_csv('./a.csv')", "file", "writes the file a.csv"),
        ("np.save('a', grid)", "np.load('a.npy')", "file", "writes the file"),
        ("(Path('out') / 'a').write_text('')", "os.listdir('out')", "file", "writes the file"),
        ("df.to_parquet(name)", "pd.read_parquet('x.parquet')", "file", "writes the file x.parquet"),
        ("open('a').read()", "open('a', 'w')", "file", "reads the file a"),
        ("df.to_sql('t', name)", "pd.read_sql('t', name)", "file", "database"),
        ("!touch a", "pass", "barrier", "shell command in 'first'"),
        ("pass", "os.system('ls')", "barrier", "os.system() in 'second'"),
    ],
)
def test_an_inferred_edge_says_why_and_how_to_remove_it(first, second, cause, because):
    edge = edge_between(first, second)
    assert not edge.declared
    assert cause in edge.causes
    assert because in edge.reason
    assert edge.remedy


def test_a_seed_orders_only_the_steps_that_may_draw():
    seed = "np.random.seed(0)"
    edge = edge_between("np.random.rand()", "train_test_split(rows)", seed)
    assert edge.causes == ("random",)
    assert "generator of numpy" in edge.reason
    assert edge_between("np.random.rand()", "random.random()", seed) is None
    assert (
        edge_between("np.random.rand()", "RandomForestClassifier(random_state=1).fit(df, grid)", seed) is None
    )
    assert edge_between("np.random.rand()", "np.random.rand()", seed, ordered_random=False) is None


def test_an_order_that_other_edges_imply_is_not_shown():
    plan = plan_of("--- step:a\nimport os\nos.chdir('x')\nx = 1\n--- step:b\ny = x\n--- step:c\ny")
    assert [(edge.source, edge.target) for edge in plan.edges] == [("a", "b"), ("b", "c")]


def test_a_value_that_cannot_be_saved_is_named():
    plan = plan_of(
        "--- step:a\nlog = open('l', 'w')\ntext = open('t').read()\n--- step:b\ntext\n--- step:c\nlog.close()"
    )
    assert [job.parts for job in plan.jobs] == [("a", "c"), ("b",)]
    assert plan.diagnostics[0].code == "shared-process"
    assert "'log' holds an open file" in plan.diagnostics[0].message
