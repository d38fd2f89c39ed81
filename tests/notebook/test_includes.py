"""`notebook:` cells: what the notebooks mean together, and what is refused."""

import json
import os

import pytest

from kale_ext import Pipeline
from kale_ext.analysis.incremental import IncrementalAnalyzer
from kale_ext.analysis.planner import summarize_plan
from kale_ext.cli.main import main
from kale_ext.model.diagnostic import Fix
from kale_ext.model.errors import UsageError
from kale_ext.notebook.edits.quick_fixes import edit_for
from kale_ext.notebook.edits.tag_edits import TagEdit, retag
from kale_ext.notebook.includes import expand
from kale_ext.server.methods.common import NotebookParams
from kale_ext.server.workspace import Workspace
from support.notebooks import write_notebook

A, B = "--- notebook:a @a.ipynb\n", "--- notebook:b @b.ipynb\n"


@pytest.fixture
def compose(tmp_path):
    def write(root, **others):
        for name, text in others.items():
            write_notebook(tmp_path, text, f"{name}.ipynb")
        return Pipeline.open(write_notebook(tmp_path, root))

    return write


def found(pipeline):
    return [(d.code, d.severity, d.cell) for d in pipeline.plan.diagnostics]


def edges(pipeline):
    return {(edge.source, edge.target): edge.variables for edge in pipeline.plan.edges}


def test_variables_cross_both_ways_and_references_run_side_by_side(compose):
    root = f"--- step:load\nrows = [1]\n{A}{B}--- step:end\nprint(x)"
    pipeline = compose(root, a="--- step:s\nx = rows[0]", b="--- step:s\ny = 2")
    assert edges(pipeline) == {
        ("load", "a/s"): ("rows",),
        ("load", "b/s"): (),
        ("a/s", "end"): ("x",),
        ("b/s", "end"): (),
    }
    assert found(pipeline) == []


def test_a_reference_runs_after_a_neighbour_below_that_supplies_it(compose):
    pipeline = compose(A + B, a="--- step:use\nprint(x)", b="--- step:make\nx = 1")
    assert edges(pipeline) == {("b/make", "a/use"): ("x",)}
    assert found(pipeline) == [("defined-below", "note", "c0")]
    assert ("undefined-name", "error", "a/c0") in found(compose(f"{A}--- step:between\npass\n{B}"))


def test_prev_names_and_orders_whole_notebooks(compose):
    two = "--- step:one\npass\n--- step:two prev:one\npass"
    pipeline = compose(f"{A}--- notebook:b prev:a @a.ipynb", a=two)
    assert list(edges(pipeline)) == [("a/one", "a/two"), ("a/two", "b/one"), ("b/one", "b/two")]
    assert found(compose(f"--- step:s prev:a\npass\n{A}")) == [("cyclic-prev", "error", "c0")]
    assert found(compose("--- notebook:a prev:nothing @a.ipynb")) == [("unknown-prev", "error", "c0")]


def test_untagged_code_below_a_reference_joins_the_next_step_or_is_its_own(compose):
    pipeline = compose(f"--- step:s\npass\n{A}---\ny = 1\n--- step:t\ny\n{B}---\ny\n---", a="", b="")
    cells = {step.name: step.cells for step in pipeline.plan.steps}
    assert cells == {"s": ("c0",), "t": ("c2", "c3"), "after_b": ("c5", "c6")}
    assert [s.name for s in compose(f"{A}---\n# the end", a="--- step:s\npass").plan.steps] == ["a/s"]


def test_options_come_from_the_step_the_reference_the_child_and_the_root_in_that_order(tmp_path):
    child = "--- step:own limit:cpu:1 group:g\npass\n--- step:plain\npass"
    write_notebook(tmp_path, child, "a.ipynb", steps_defaults=["limit:cpu:3"], base_image="child")
    root = "--- notebook:a limit:cpu:2 @a.ipynb\n--- notebook:b @a.ipynb"
    settings = {"steps_defaults": ["limit:cpu:4", "retry:1"], "base_image": "root", "enable_caching": False}
    options = Pipeline.open(write_notebook(tmp_path, root, **settings)).plan.options
    cpus = {step: own.limits["cpu"] for step, own in options.items()}
    assert cpus == {"a/own": "1", "a/plain": "2", "b/own": "1", "b/plain": "3"}
    assert {(own.image, own.retries, own.cache) for own in options.values()} == {("child", 1, False)}
    assert options["a/own"].group != options["b/own"].group


@pytest.mark.slow
def test_parameters_and_metrics_are_each_notebooks_own_and_a_kernel_agrees(compose):
    child = """
        --- parameters
        shared = [
            0]
        epochs, only_{0} = {1}, 1
        twice = epochs * 2
        --- step:fit
        score = shared[0] + twice + only_{0}
        --- pipeline-metrics
        print(score)
        """
    root = f"{A}{B}--- parameters\nshared = [100]"
    pipeline = compose(root, a=child.format("a", 3), b=child.format("b", 5))
    defaults = {parameter.name: parameter.default for parameter in pipeline.plan.parameters}
    assert defaults == {"shared": [100], "only_a": 1, "only_b": 1, "twice": None}
    assert found(pipeline) == [("parameter-clash", "note", "b/c0")]
    assert pipeline.run({"shared": [200], "only_b": 2}).metrics == {"a-score": 207, "b-score": 212}
    assert pipeline.verify().same


@pytest.mark.parametrize(
    ("own", "child", "severity"),
    [
        ("--- functions\ndef f(): return 1", "--- functions\ndef f(): return 2", "warning"),
        ("--- step:make\nf = 1", "--- step:s\nfor f in [2]: pass", "warning"),
        ("--- step:make\nf = 1", "--- step:s\nf = f + 1", "note"),
        ("--- step:make\nf = input()", "--- step:s\nf = input()", "warning"),
        ("--- parameters\nf = 1 + 1", "--- parameters\nf = 3", None),
        ("--- imports\nimport os as f, sys", "--- imports\nimport os as f", None),
        ("--- parameters\nf = 1", "--- parameters\nf = 2", None),
    ],
)
def test_a_name_that_a_referenced_notebook_takes_over_is_pointed_out(compose, own, child, severity):
    pipeline = compose(f"{own}\n{A}--- step:use\nprint(f)", a=child)
    told = [each for each in found(pipeline) if each[0] != "proposed-steps"]
    assert told == ([("shadowed-name", severity, "c2")] if severity else [])


def test_a_notebook_referred_to_twice_hides_the_roots_names_but_not_its_own(compose):
    root = f"--- functions\nK = 1\ndef f(): return K\n{A}--- notebook:b @a.ipynb\n--- step:use\nf(), r"
    (told,) = compose(root, a="--- step:s\nK, r = 2, input()").plan.diagnostics
    assert told.message == "'K' here is the one that 'b' assigns, not that of this notebook."


def test_an_untagged_notebook_gets_proposed_steps_and_split_leaves_it_alone(compose):
    pipeline = compose(A, a="---\nimport math\n---\naccuracy = math.sqrt(2)\nprint(accuracy)")
    assert [step.name.partition("/")[0] for step in pipeline.plan.steps] == ["a"]
    assert found(pipeline) == [("proposed-steps", "note", "c0")]
    assert pipeline.split().content == pipeline.original_content


@pytest.mark.parametrize(
    ("root", "code"),
    [
        ("--- notebook:a", "invalid-reference"),
        ("--- notebook: @a.ipynb", "invalid-reference"),
        (f"--- step:a\npass\n{A}", "invalid-reference"),
        (A + A, "invalid-reference"),
        ("--- notebook:x/y @a.ipynb", "invalid-tag"),
        (f"{A}# why\nx = 1", "code-in-reference"),
        (f"{A}%run other.ipynb", "code-in-reference"),
        ("--- notebook:a @absent.ipynb\n--- step:s\nprint(from_there)", "unreadable-reference"),
        ("--- notebook:a @a\0.ipynb", "unreadable-reference"),
        ("--- notebook:a @.", "unreadable-reference"),
        ("--- notebook:a @pipe", "unreadable-reference"),
        ("--- notebook:a @a.txt\n--- file:a.txt\nhello", "unreadable-reference"),
        ("--- notebook:a @notebook.ipynb", "cyclic-reference"),
        ("--- notebook:a @link.ipynb", "cyclic-reference"),
        (B, "cyclic-reference"),
        (f"{A}# as in a kernel\n%run ./a.ipynb", None),
    ],
)
def test_a_bad_reference_is_one_error(compose, tmp_path, root, code):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link.ipynb").symlink_to("notebook.ipynb")
    pipeline = compose(root, a="--- step:s\npass", b="--- notebook:back @notebook.ipynb")
    errors = [each[0] for each in found(pipeline) if each[1] == "error" and each[0] != "no-steps"]
    assert errors == ([code] if code else [])


def test_depth_and_number_of_references_are_limited(compose):
    def tree(levels, width):
        calls = "--- notebook:r{} @n{}.ipynb\n"
        inner = {f"n{n}": "".join(calls.format(w, n + 1) for w in range(width)) for n in range(1, levels)}
        return compose("--- notebook:r @n1.ipynb", **inner, **{f"n{levels}": "--- step:s\npass"})

    assert found(tree(expand.MAX_LEVELS, 1)) == []
    assert [each[0] for each in found(tree(expand.MAX_LEVELS + 1, 1))] == ["reference-limit"]
    assert {each[0] for each in found(tree(8, 9))} == {"reference-limit"}


def test_what_lies_beside_a_notebook_in_another_folder_is_warned_of(compose, tmp_path):
    child = "--- step:s\nimport os, tools\nopen('rows.csv')\nopen('../common.csv')\nopen('other.csv')"
    files = "--- file:sub/tools.py\n--- file:sub/rows.csv\n--- file:common.csv\n--- file:other.csv"
    (tmp_path / "sub").mkdir()
    pipeline = compose(f"--- notebook:a @sub/a.ipynb\n{files}", **{"sub/a": child})
    assert [(d.code, d.line) for d in pipeline.plan.diagnostics] == [("other-folder", n) for n in (1, 2, 3)]


@pytest.mark.parametrize("path", ["../secret.ipynb", "link.ipynb", "../absent.ipynb", "inner.ipynb"])
def test_under_the_server_no_reference_leads_out_of_its_root(tmp_path, path):
    root = tmp_path / "root"
    root.mkdir()
    (root / "link.ipynb").symlink_to(write_notebook(tmp_path, "--- step:secret\npass", "secret.ipynb"))
    write_notebook(root, f"--- notebook:s @{tmp_path}/secret.ipynb", "inner.ipynb")
    write_notebook(root, f"--- notebook:a @{path}")
    pipeline = Workspace(root).open(NotebookParams(path="notebook.ipynb"))
    for plan in (pipeline.plan, pipeline.split().plan):
        assert not plan.steps
        assert ["outside the server's root" in d.message for d in plan.diagnostics] == [True]


def test_edits_stay_in_the_notebook_that_is_open(compose):
    root = f"{A}--- step:s prev:a\nmath.pi"
    pipeline = compose(root, a="--- imports\nimport os\n--- step:t setp:x\nos.getcwd(), json")
    content, document = pipeline.content, pipeline.document
    inner = [d for d in pipeline.plan.diagnostics if d.cell == "a/c1"]
    assert [(d.message.startswith("a.ipynb: "), d.fix) for d in inner] == [(True, None)] * 2
    (fix,) = (d.fix for d in pipeline.plan.diagnostics if d.cell == "c1")
    assert list(edit_for(content, document, fix).sources) == ["c1"]
    with pytest.raises(UsageError):
        edit_for(content, document, Fix("", "tag", "a/c1", old="setp:x"))
    with pytest.raises(UsageError):
        retag(content, document, "a/c1", TagEdit("skip"))
    edit = retag(content, document, "c0", TagEdit("notebook", "b", path="b.ipynb"))
    assert (edit.tags, edit.paths) == ({"c0": ["notebook:b"], "c1": ["step:s", "prev:b"]}, {"c0": "b.ipynb"})


def test_an_edit_of_the_referenced_file_reaches_the_outline_and_the_cache(compose):
    root, analyzer, statuses = f"--- step:load\nx = 1\n{A}", IncrementalAnalyzer(), []
    for factor in (2, 3):
        pipeline = compose(root, a=f"--- step:s\ny{factor} = x * {factor}\n--- pipeline-metrics\ny{factor}")
        assert analyzer.summary("key", pipeline.document) == summarize_plan(pipeline.document)
        record = pipeline.run()
        statuses.append(([step.status for step in record.steps], record.metrics))
    assert statuses == [(["succeeded"] * 2, {"y2": 2}), (["cached", "succeeded"], {"y3": 3})]


def test_the_terminal_and_the_json_name_the_notebook_and_its_cell(compose, capsys):
    path = str(compose(A, a="--- markdown\n# Title\n--- step:s\nx = 0\n1 / x").path)
    assert main(["run", path]) == 1
    assert "a.ipynb, cell 2, line 2: 1 / x" in capsys.readouterr().err
    main(["check", path, "--json"])
    place = {"notebook": "a.ipynb", "cell": "c1", "number": 2, "reference": "c0"}
    assert json.loads(capsys.readouterr().out)["places"] == {"a/c1": place}
