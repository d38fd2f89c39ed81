"""Reading a notebook drops and changes no code: a cell is read as it is, or refused with the cause."""

import json

import pytest

from kale_ext import Pipeline, UnreadableNotebookError
from support.notebooks import notebook_json, plan_of

ABSENT = object()


def with_second_cell(**fields):
    content = notebook_json("--- step:a\nx = 1\n---\nx = 2")
    changed = content["cells"][1] | fields
    content["cells"][1] = {key: value for key, value in changed.items() if value is not ABSENT}
    return content


def code_of(path):
    return [cell.source for cell in Pipeline.open(path).document.cells]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"cell_type": "Code"}, "cell 2 has the unknown cell_type 'Code'"),
        ({"cell_type": ""}, "cell 2 has the unknown cell_type ''"),
        ({"cell_type": ["code"]}, "cell 2 has the unknown cell_type"),
        ({"cell_type": ABSENT}, "cell 2 has no cell_type"),
        ({"source": ABSENT, "input": "x = 2"}, 'cell 2 is a code cell, and has no "source"'),
        ({"source": 0}, "cell 2 has no text, as its source is 0"),
        ({"source": [["x = 2"]]}, "cell 2 has no text"),
        ({"metadata": '{"tags": ["skip"]}'}, "metadata on cell 2"),
        ({"metadata": {"tags": "slow, skip"}}, "tags on cell 2"),
        ({"metadata": {"tags": "step:b skip"}}, "tags on cell 2"),
        ({"metadata": {"tags": [["skip"]]}}, "tags on cell 2"),
        ({"metadata": {"tags": {"skip": True}}}, "tags on cell 2"),
    ],
)
def test_a_malformed_cell_is_named(fields, cause):
    with pytest.raises(UnreadableNotebookError, match=cause):
        Pipeline.open("n.ipynb", content=with_second_cell(**fields))


def test_one_tag_may_be_a_string():
    plan = Pipeline.open("n.ipynb", content=with_second_cell(metadata={"tags": "step: b"})).plan
    assert [step.name for step in plan.steps] == ["a", "b"]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ({"cell_type": "Code", "input": "1"}, "unknown cell_type"),
        ({"cell_type": "code", "source": "1"}, "input"),
    ],
)
def test_format_three_is_checked_before_it_is_converted(cell, cause):
    with pytest.raises(UnreadableNotebookError, match=f"cell 1 .*{cause}"):
        Pipeline.open("n.ipynb", content={"worksheets": [{"cells": [cell]}]})


def test_worksheets_are_not_hidden_by_cells():
    sheets = [{"cells": [{"cell_type": "code", "input": "x = 3"}]}]
    assert Pipeline.open("n.ipynb", content={"cells": [], "worksheets": sheets}).document.cells[0].source
    with pytest.raises(UnreadableNotebookError, match="both"):
        Pipeline.open("n.ipynb", content=with_second_cell() | {"worksheets": sheets})


@pytest.mark.parametrize(
    ("fields", "found"),
    [
        (
            {"cell_type": "raw", "metadata": {"tags": ["notebook:b"], "notebook_path": "b"}},
            "invalid-reference",
        ),
        ({"metadata": {"tags": ["notbook:b"], "notebook_path": "b"}}, "invalid-reference"),
        ({"cell_type": "markdown", "metadata": {"tags": ["step:b"]}}, "leftover-tag"),
    ],
)
def test_a_tag_that_has_no_effect_is_reported(fields, found):
    plan = Pipeline.open("n.ipynb", content=with_second_cell(**fields)).plan
    assert found in [each.code for each in plan.diagnostics]


def test_a_malformed_cell_of_an_included_notebook_is_named(tmp_path):
    (tmp_path / "b.ipynb").write_text(json.dumps(with_second_cell(cell_type="Code")))
    plan = Pipeline.open(tmp_path / "a.ipynb", content=notebook_json("--- notebook:b @b.ipynb")).plan
    assert any("b.ipynb is not a notebook: cell 2" in each.message for each in plan.diagnostics)


def test_conflict_markers_in_a_string_beside_a_magic_are_code():
    assert not plan_of("--- step:a\n%time x = 1\ny = '''\n<<<<<<< HEAD\n'''").has_errors


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# %%\nx = 1\n# %% [markdown]\n# Words\nx = 2\n", "code in cell 2, which is a markdown cell.*x = 2"),
        ("# %%\nx = 1\n# %% [raw]\nx = 1\n", "code in cell 2"),
        ('# %%\nx = 1\n# %% active="py"\nx = 2\n', "code in cell 2"),
        ('# %% cell_type="Code"\nx = 1\n', "cell"),
        ('# %%\nx = "\\\\"; y = """\n"""\n# %% tags=["skip"]\nx = 2\n', "a line in cell 1"),
        ('# %%\nx = "\ufdd0"\n', "U.FDD0"),
    ],
)
def test_a_percent_file_whose_code_would_be_lost_is_refused(tmp_path, text, cause):
    (tmp_path / "n.py").write_text(text, encoding="utf-8")
    with pytest.raises(UnreadableNotebookError, match=cause):
        Pipeline.open(tmp_path / "n.py")


def test_a_percent_file_keeps_its_strings(tmp_path):
    code = "x = '''a\fb\u2028c\x85\n# %% tags=[]\n'''"
    text = f'# %% [markdown]\n"""\nWords\n"""\n\f\n# %% [markdown]\n# y = 1\n# %%\n{code}\n# %%\ny = 1\n'
    (tmp_path / "n.py").write_text(text, encoding="utf-8")
    assert code_of(tmp_path / "n.py") == [code, "y = 1"]
