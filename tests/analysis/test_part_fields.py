"""What a plan tells the worker of each part, and the tags that change that."""

import pytest

from support.notebooks import plan_of


def part_of(code, above="pass"):
    return plan_of(f"--- imports\n{above}\n--- step:a\n{code}").parts[-1]


def pairs(plan):
    return {(edge.source, edge.target) for edge in plan.edges}


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("x = 1\nimport os\ndef f(): pass", "f os x"),
        ("del old", "old"),
        ("if old: x = y = 1\nelse: x = 2", "x"),
        ("for i in old: x = 1", ""),
        ("try: x = y = old[0]\nexcept IndexError: x = 0", "x"),
        ("with open('f') as f: old = f.read()", "f"),
        ("old.append(1)", ""),
    ],
)
def test_rebinds(code, names):
    assert part_of(code, "old = []").rebinds == tuple(names.split())


IMPORTS = (
    "import abc, codecs, csv, gc, os, resource, signal, sqlite3, time, mimetypes, loguru, matplotlib, torch\n"
    "import numpy as np, pandas as pd, networkx as nx, matplotlib.pyplot as plt, plotly.io as pio, tqdm"
)


@pytest.mark.parametrize(
    ("code", "package"),
    [
        ("matplotlib.colormaps.register(1)", "matplotlib"),
        ("nx.config.backend_priority = []", "networkx"),
        ("pio.templates['mine'] = 1", "plotly"),
        ("class A(abc.ABC): pass\nA.register(int)", "abc"),
        ("def f(): tqdm.tqdm.pandas()\nf()", "tqdm"),
        ("@pd.api.extensions.register_series_accessor('a')\nclass A: pass", "pandas"),
        ("mimetypes.add_type('a/b', '.b')", "mimetypes"),
        ("with torch.autograd.set_detect_anomaly(True): pass", "torch"),
        ("x = np.setdiff1d([1], [2])\nnp.add(x, x, out=x)", "numpy"),
        ("print(1); np.save('a', 1); time.sleep(1); plt.plot([1]); pd.set_option('a', 1)", ""),
        ("x = np.zeros(3); plt.gca().set_title('a'); np.random.seed(0); s = set()", ""),
        ("loguru.logger.remove()", ""),
    ],
)
def test_sets_up(code, package):
    part = part_of(code, IMPORTS)
    assert (part.sets_up, part.sets_natively) == (tuple(package.split()), ())


@pytest.mark.parametrize(
    "statement",
    [
        *("csv.register_dialect", "codecs.register", "old = signal.signal", "gc.disable", "os.nice"),
        *("sqlite3.register_adapter", "torch.autograd.set_detect_anomaly", "resource.setrlimit"),
    ],
)
def test_sets_natively(statement):
    path = statement.split()[-1]
    part = part_of(f"{statement}(1)", IMPORTS)
    assert (part.sets_up, part.sets_natively) == ((path.partition(".")[0],), (path,))


def test_a_cell_that_may_raise_binds_only_possibly():
    plan = plan_of("--- step:a\nx = 1\n--- step:b raises-exception\nx = absent\n--- step:c\nprint(x)")
    assert not plan.diagnostics
    assert pairs(plan) == {("a", "b"), ("b", "c")}
    assert plan.parts[1].rebinds == ()
    assert plan.parts[1].code_spans[0].may_raise


@pytest.mark.parametrize("code", ["import os\n1 / 0\nX = 1", "def ("])
def test_a_shared_cell_that_may_raise_is_one_span(code):
    plan = plan_of(f"--- imports raises-exception\n{code}\n--- step:a\npass")
    assert not plan.has_errors and not plan.replayables
    assert [(span.source, span.may_raise) for span in plan.parts[0].code_spans] == [(code, True)]


def test_raises_exception_is_part_of_the_digest():
    plain, tagged = (plan_of(f"--- step:a {tag}\n1 / 0").parts[0].code for tag in ("", "raises-exception"))
    assert plain != tagged


def test_the_cells_below_a_cell_that_is_not_executed_keep_its_step():
    plan = plan_of("--- step:a\npass\n--- step:b prev:a retry:2 skip-execution\nabsent\n---\nx = 1")
    assert [(step.name, step.cells) for step in plan.steps] == [("a", ("c0",)), ("b", ("c2",))]
    assert pairs(plan) == {("a", "b")} and plan.options["b"].retries == 2


@pytest.mark.parametrize("code", ["!make", "requests.post('u')", "open(str(id), 'w').close()"])
def test_independent_effects_get_no_edge(code):
    text = "--- imports\nimport requests\n--- step:a\n{0}\n--- step:b {1}\n{0}"
    assert pairs(plan_of(text.format(code, ""))) == {("a", "b")}
    assert not pairs(plan_of(text.format(code, "effects:independent")))
    assert not pairs(plan_of(text.format(code, ""), steps_defaults=["effects:independent"]))


def test_independent_effects_still_wait_for_a_named_file():
    plan = plan_of("--- step:a\nopen('f', 'w').close()\n--- step:b effects:independent\nopen('f').close()")
    assert pairs(plan) == {("a", "b")}


@pytest.mark.parametrize(
    "tag", ["effect:independent", "effects-independent", "raise-exception", "skip_execution"]
)
def test_near_misses(tag):
    assert [found.code for found in plan_of(f"--- step:a {tag}\npass").diagnostics] == ["tag-near-miss"]
