"""How papermill's notebook is planned, and when it is left to papermill's own engine. No kernel starts."""

import json
import math

import nbformat
import papermill
import pytest
from papermill.engines import NBClientEngine
from papermill.translators import PythonTranslator

from kale_ext.papermill_engine.injected import split_values
from kale_ext.papermill_engine.location import path_for
from kale_ext.papermill_engine.notebook import plan_notebook
from support.notebooks import notebook_json


def test_the_injected_cell_keeps_only_the_types_of_its_values():
    values = {"a": -1.5, "b": 'x"\n\\é', "c": [math.inf, {"k": None}], "d": True, "e": None}
    source, found = split_values(PythonTranslator.codify(values))
    assert found == values
    assert source == "a = 0.0\nb = ''\nc = []\nd = False\ne = None"


@pytest.mark.parametrize("source", ["a.b = 1", "a = f()", "a-b = 1", "a = {1}", "print(1)"])
def test_other_code_in_the_injected_cell_is_not_taken_apart(source):
    assert split_values(source) is None


def test_an_injected_cell_inside_a_step_leaves_the_step_its_cells_and_only_its_cache_tags(tmp_path):
    text = (
        "--- step:a cache:disabled retry:3 limit:cpu:1\nx = 1\n--- injected-parameters\nn = 2\n---\nprint(n)"
    )
    pipeline, values = plan_notebook(notebook_json(text), tmp_path / "notebook.ipynb")
    assert values == {"n": 2}
    assert [cell.step for cell in pipeline.document.cells] == ["a", None, "a"]
    options = pipeline.plan.options["a"]
    assert (options.cache, options.retries, options.limits) == (False, None, {})


def test_a_value_that_kales_parameters_cell_overwrites_gets_a_warning(tmp_path, caplog):
    text = (
        "--- injected-parameters\nn = 2\n--- pipeline-parameters\nn = 1\n---\nfrom sys import exit\nexit(n)"
    )
    plan_notebook(notebook_json(text), tmp_path / "notebook.ipynb")
    assert "overwrites the injected n" in caplog.text


def test_each_input_has_its_own_path_in_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sub").mkdir()
    for name in ("a.ipynb", "sub/a.ipynb"):
        (tmp_path / name).touch()
    cells = notebook_json("--- injected-parameters\nn = 1\n---\nx = 1")["cells"]
    inputs = ("a.ipynb", "sub/a.ipynb", "s3://bucket/a.ipynb", "-")
    paths = [path_for(each, cells) for each in inputs]
    assert paths[0] == tmp_path / "a.ipynb"
    assert len(set(paths)) == 4 and {path.parent for path in paths} == {tmp_path}
    assert path_for("s3://me:pw@bucket/a.ipynb?sig=1", cells) == paths[2]
    assert path_for({"cells": cells}, cells[1:]) == path_for("{" * 5000, cells) == paths[3]


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        ("---\nprint(1)\n---\nif", {}, "Syntax error"),
        ("---\nprint(1)\n---\nprint(nowhere)", {}, "'nowhere' is not defined"),
        ("--- step:a prev:absent\nx = 1", {}, "absent"),
        (
            "--- step:a\nprint(math.pi)\n--- imports\nimport math\n--- step:b\nx = 1",
            {},
            "above the cell that defines it",
        ),
        ("--- step:a\nx = 1\n--- notebook:b@b.ipynb\n", {}, "`notebook:` cell"),
        ("--- injected-parameters\nn = 1\n---\nprint(In[1])", {}, "input history"),
        ("---\nif 1: exit()", {}, "IPython's exit()"),
        ("--- markdown\nNo code", {}, "no code"),
        ("---\nx = 1", {"kernel_name": "absent"}, "'absent' is not installed"),
        ("---\nx = 1", {"allow_errors": True}, "'allow_errors'"),
        ("R", {}, "written in R"),
    ],
)
def test_papermills_engine_gets_what_we_would_not_run_alike(
    text, options, reason, tmp_path, monkeypatch, caplog
):
    content = notebook_json(text)
    if text == "R":
        content["metadata"]["kernelspec"].update(name="ir", language="R")
    calls = []
    monkeypatch.setattr(NBClientEngine, "execute_managed_notebook", lambda *_, **given: calls.append(given))
    monkeypatch.chdir(tmp_path)
    notebook = nbformat.reads(json.dumps(content), 4)
    papermill.execute_notebook(notebook, None, engine_name="kale", progress_bar=False, **options)
    assert len(calls) == 1 and calls[0].get("allow_errors") == options.get("allow_errors")
    assert "papermill's own engine" in caplog.text and reason in caplog.text
    assert not (tmp_path / ".kale").exists()
