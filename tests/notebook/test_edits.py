"""The edits behind the sidebar's tag form and its fixes."""

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.model.diagnostic import Fix
from kale_ext.model.document import Secret, StepOptions
from kale_ext.notebook.edits.quick_fixes import edit_for
from kale_ext.notebook.edits.tag_edits import TagEdit, retag
from support.notebooks import notebook_json

CHAIN = """
    --- step:a
    x = 1
    --- Block:b prev:a label:team:red slow
    y = x
    --- step:c PREV:b
    z = y
    --- step:d prev:b prev:a
    w = z
"""


def opened(content):
    return Pipeline.open("/absent/notebook.ipynb", content=content)


def applied(content, edit):
    for cell in content["cells"]:
        cell["metadata"]["tags"] = edit.tags.get(cell["id"], cell["metadata"]["tags"])
        cell["source"] = edit.sources.get(cell["id"], cell["source"])
    if edit.settings is not None:
        content["metadata"]["kubeflow_notebook"] = edit.settings
    return content


def tags_after(text, cell, tag_edit):
    content = notebook_json(text)
    pipeline = opened(content)
    applied(content, retag(pipeline.content, pipeline.document, cell, tag_edit))
    assert [found.code for found in opened(content).plan.diagnostics if found.code.endswith("-prev")] == []
    return [" ".join(cell["metadata"]["tags"]) for cell in content["cells"]]


def test_renaming_updates_every_prev_and_every_resumption():
    tags = tags_after(CHAIN + "    --- step:b\n    v = 1", "c1", TagEdit("step", " fit ", ["a"]))
    assert tags[1:] == [
        "step:fit prev:a label:team:red slow",
        "step:c prev:fit",
        "step:d prev:fit prev:a",
        "step:fit",
    ]


def test_merging_leaves_no_step_waiting_for_itself():
    assert tags_after(CHAIN, "c1", TagEdit("step", "c"))[2:] == ["step:c", "step:d prev:c prev:a"]


@pytest.mark.parametrize(
    ("kind", "own"),
    [("none", "slow"), ("skip", "skip Block:b prev:a label:team:red slow"), ("functions", "functions slow")],
)
def test_removing_a_step_keeps_the_order_round_it(kind, own):
    assert tags_after(CHAIN, "c1", TagEdit(kind))[1:] == [own, "step:c prev:a", "step:d prev:a"]


def test_removing_one_half_of_a_resumed_step_leaves_prev_alone():
    text = "--- step:a\nx = 1\n--- step:b prev:a\ny = 1\n--- step:a\nz = 1"
    assert tags_after(text, "c2", TagEdit("none")) == ["step:a", "step:b prev:a", ""]


def test_naming_the_lower_half_of_a_split_cell_makes_a_new_step():
    text = "--- step:a\nx = 1\n--- step:a\ny = 1\n--- step:c prev:a\nz = 1"
    assert tags_after(text, "c1", TagEdit("step", "b")) == ["step:a", "step:b", "step:c prev:a"]


def test_what_any_cell_of_a_removed_step_waited_for_is_inherited():
    text = "--- step:z\n1\n--- imports\n--- step:b\n2\n--- prev:z\n3\n--- step:c prev:b\n4"
    assert tags_after(text, "c2", TagEdit("functions"))[-1].split() == ["step:c", "prev:z"]


def test_the_same_kind_again_changes_nothing():
    assert tags_after(
        "--- pipeline-parameters parameters\nn = 1\n--- step:a\nn", "c0", TagEdit("parameters")
    )[0] == ("pipeline-parameters parameters")


@pytest.mark.parametrize("cache", [{"cache": False}, {"cache": True, "cache_age": "1h30m"}])
def test_settings_read_back_as_they_were_requested(cache):
    options = StepOptions(
        {"cpu": "500m"}, secrets=(Secret("s", "k", "V"),), image="r:5000/i:1", retries=0, **cache
    )
    content = notebook_json(CHAIN)
    pipeline = opened(content)
    applied(content, retag(pipeline.content, pipeline.document, "c0", TagEdit("step", "a", (), options)))
    assert opened(content).document.options["a"] == options


@pytest.mark.parametrize(
    ("tag_edit", "cause"),
    [
        (TagEdit("step", " "), "needs a name"),
        (TagEdit("step", "imports"), "kind of cell"),
        (TagEdit("step", "a/b"), "cannot be the name"),
        (TagEdit("step", "a", ["a"]), "after itself"),
        (TagEdit("step", "a", (), StepOptions({"memory": "lots"})), "'lots'"),
        (TagEdit("step", "a", (), StepOptions(secrets=(Secret("s", "", "V"),))), "malformed"),
    ],
)
def test_what_would_not_read_back_is_refused(tag_edit, cause):
    with pytest.raises(UsageError, match=cause):
        tags_after(CHAIN, "c0", tag_edit)


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("--- step:a\nnumbers = 1\nprint(numbrs)", {}),
        ("--- step:a\nnumbers = 1\n%time numbrs", {}),
        ("--- imports\nimport os\n--- step:a\nnp.ones(os.getpid())", {}),
        ("--- step:a\nx = 1\n--- step:b\n%%time\nmath.sqrt(x)", {}),
        ("--- step:load\nx = 1\n--- step:b Prev:lod\ny = 1", {}),
        ("--- step:a prev:nowhere\nx = 1", {}),
        ("--- step:a prev:b\nx = 1\n--- step:b\ny = x", {}),
        ("--- imports prev:a\nimport os\n--- step:a\nx = 1", {}),
        ("--- step:a\nx = 1\n--- setp:b\ny = 1", {}),
        ("--- import\nimport os\n--- step:a\nx = 1", {}),
        ("--- step:a/b\nx = 1", {}),
        ("--- step:a retry:often\nx = 1", {}),
        ("--- step:a step:b\nx = 1", {}),
        ("--- step:a\nx = 1\n--- skip\ny = 1\n--- step:b\nprint(y)", {}),
        ("--- step:a\nscore = 1\n--- pipeline-metrics\nprint(scor)", {}),
        ("---\nimport os\n--- step:a\nx = 1", {}),
        ("--- step:a\nx = 1", {"timeout": "soon"}),
        ("--- step:a\nimport random\nrandom.seed(1)", {"ordered_random": False}),
    ],
)
def test_the_first_fix_leaves_no_problem(text, settings):
    content = notebook_json(text, **settings)
    pipeline = opened(content)
    fix = next(found.fix for found in pipeline.plan.diagnostics if found.fix)
    assert (
        opened(applied(content, edit_for(pipeline.original_content, pipeline.document, fix))).plan.diagnostics
        == ()
    )


def test_an_import_goes_above_the_first_use_whichever_is_fixed():
    pipeline = opened(notebook_json("--- step:a\nx = 1\n--- step:b\nnp.ones(1)\n--- step:c\nnp.ones(2)"))
    edit = edit_for(pipeline.original_content, pipeline.document, pipeline.plan.diagnostics[-1].fix)
    assert edit.sources == {"c1": "import numpy as np\nnp.ones(1)"}


def test_a_name_is_changed_only_where_it_is_the_variable():
    pipeline = opened(notebook_json("--- step:a\n%precision 2\ndata = 1\nprint('é dat', dict(dat=dat).dat)"))
    edit = edit_for(pipeline.original_content, pipeline.document, pipeline.plan.diagnostics[0].fix)
    assert edit.sources == {"c0": "%precision 2\ndata = 1\nprint('é dat', dict(dat=data).dat)"}


@pytest.mark.parametrize(
    "fix", [Fix("", "name", "c0", 9, "x", "y"), Fix("", "tag", "c0", old="skip"), Fix("", "tag", "gone")]
)
def test_a_fix_that_no_longer_fits_is_refused(fix):
    pipeline = opened(notebook_json(CHAIN))
    with pytest.raises(UsageError, match="no longer fits"):
        edit_for(pipeline.original_content, pipeline.document, fix)
