"""Which results an edit makes stale. One real run is compared with many versions of its notebook."""

import random
import shutil

import pytest

from kale_ext import Pipeline
from kale_ext.store.project import ProjectStore
from store.test_released_store import RUNS, enter, unpack
from support.edit_programs import Editor
from support.freshness import staleness, statuses
from support.memory_executor import Script, Simulation
from support.notebooks import code_cell, notebook_json, write_notebook

NOTEBOOK = """
--- imports
import json, random
--- pipeline-parameters
k = 1
unused = 0
api_token = "first-secret"
--- functions
def inner(x):
    return x + 1
def outer(x):
    return inner(x) * 2
--- step:load
rows = [1, 2]
---
rows.append(k)
--- markdown
Some text
--- step:total
total = outer(sum(rows))
--- step:write
with open("note.txt", "w") as note:
    note.write("one")
--- step:read
text = getattr(__builtins__, "op" + "en")("note.txt").read()
--- step:seed
random.seed(1)
--- step:draw
drawn = random.random()
--- step:alone
size = len(api_token)
--- pipeline-metrics
print(total)
"""
ORDER = [f"c{number}" for number in range(13)]


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    path = write_notebook(tmp_path_factory.mktemp("stale"), NOTEBOOK)
    record = Pipeline.open(path).run(workers=1)
    assert record.status == "succeeded"
    return path, record


def edited(old="", new=""):
    assert old in NOTEBOOK
    return notebook_json(NOTEBOOK.replace(old, new, 1))


def check_against_dry_run(path, found, content, parameters):
    for step in Pipeline.open(path, content=content).preview(parameters).steps:
        if step.status == "runs" and step.reason_code in ("code", "parameter", "definition", "no-entry"):
            assert step.name in found.steps, step


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "parameters", "steps", "cells"),
    [
        ("", "", {}, "", ""),
        ("rows = [1, 2]", "# The data\nrows = [\n  1,\n  2,\n]", {}, "", ""),
        ("Some text", "Other text", {}, "", ""),
        ("step:total", "step:summed", {}, "", ""),
        ("step:alone", "step:alone prev:load", {}, "", ""),
        ("--- functions", "--- imports", {}, "", ""),
        ("", "", {"k": "1", "api_token": "first-secret", "absent": 3}, "", ""),
        ("k = 1", "k = 2", {"k": "1"}, "", ""),
        ("k = 1", "k = 2", {}, "load total", "c1 c3 c4 c6 c12"),
        ("", "", {"k": "2"}, "load total", "c1 c3 c4 c6 c12"),
        ("", "", {"k": "half typed"}, "load total", "c1 c3 c4 c6 c12"),
        ("unused = 0", "unused = 1", {}, "", "c1"),
        ("first-secret", "other-secret", {}, "alone", "c1 c11"),
        ("x + 1", "x + 2", {}, "total", "c2 c6 c12"),
        ("def outer", "def spare(): pass\ndef outer", {}, "", "c2"),
        ("json, random", "json, math, random", {}, "", "c0"),
        ("append(k)", "append(-k)", {}, "load total", "c3 c4 c6 c12"),
        ("---\nrows.append", "--- skip\nrows.append", {}, "load total", "c3 c6 c12"),
        ('"one"', '"two"', {}, "write read", "c7 c8"),
        ("seed(1)", "seed(2)", {}, "seed draw", "c9 c10"),
        ("random.seed(1)", "pass", {}, "seed draw", "c9 c10"),
    ],
)
def test_an_edit_makes_stale_what_it_affects_and_no_more(ran, old, new, parameters, steps, cells):
    content = edited(old, new)
    found = staleness(*ran, content, **parameters)
    assert list(found.steps) == steps.split()
    assert sorted(found.cells, key=ORDER.index) == cells.split()
    assert found.is_stale == bool(cells)
    if not {"absent", "half typed"} & {*parameters, *parameters.values()}:
        check_against_dry_run(ran[0], found, content, parameters)


@pytest.mark.slow
def test_each_reason_names_the_cause(ran):
    assert staleness(*ran, edited("x + 1", "x + 2")).steps == {"total": "the definition of 'inner' changed"}
    assert staleness(*ran, k=2).cells == {
        **dict.fromkeys(["c1", "c3", "c4"], "the parameter 'k' changed"),
        "c6": "it depends on step 'load', which is stale",
        "c12": "it depends on step 'total', which is stale",
    }
    cells = staleness(*ran, edited("append(k)", "append(-k)")).cells
    assert (cells["c3"], cells["c4"]) == ("other code that runs with it changed", "its code changed")
    assert staleness(*ran, edited("step:total", "step:summed")).step_names == {"summed": "total"}
    assert "total" in staleness(*ran, edited("return x + 1", "return x +")).steps


@pytest.mark.slow
def test_inserted_deleted_and_moved_cells(ran):
    def stale_steps(order, *new_cells):
        content = edited()
        cells = {cell["id"]: cell for cell in (*content["cells"], *new_cells)}
        found = staleness(*ran, content := {**content, "cells": [cells[each] for each in order]})
        check_against_dry_run(ran[0], found, content, {})
        return " ".join(found.steps), found.is_stale

    def moved(cell, before):
        order = [each for each in ORDER if each != cell]
        order.insert(order.index(before), cell)
        return order

    assert stale_steps(moved("new", "c6"), code_cell("new", "# Nothing")) == ("", False)
    assert stale_steps(moved("new", "c6"), code_cell("new", "y = 1", tags=["step:y"])) == ("y", True)
    assert stale_steps(moved("new", "c6"), code_cell("new", "rows.pop()", tags=["step:y"]))[0] == "y total"
    assert stale_steps(moved("c11", "c3")) == ("", False)
    assert stale_steps(moved("c10", "c9"))[0] == "draw"
    assert stale_steps(moved("c8", "c7"))[0] == "read write"
    for cell, expected in {"c4": "load total", "c7": "read", "c9": "draw", "c11": ""}.items():
        assert stale_steps([each for each in ORDER if each != cell]) == (expected, True)


@pytest.mark.slow
def test_cells_with_new_ids_are_recognised(ran):
    content = edited("seed(1)", "seed(2)")
    for cell in content["cells"]:
        cell["id"] = f"new-{cell['id']}"
    found = staleness(*ran, content)
    assert list(found.cells) == ["new-c9", "new-c10"]
    assert found.cell_ids == {each: f"new-{each}" for each in ORDER if each != "c5"}


@pytest.mark.slow
def test_state_that_only_the_run_saw_makes_later_steps_stale(tmp_path):
    text = """
        --- step:first
        a = 1
        --- step:setting
        import os
        getattr(os, "env" + "iron").update(LEVEL="1")
        --- step:user
        import os
        level = os.getenv("LEVEL")
    """
    path = write_notebook(tmp_path, text)
    record = Pipeline.open(path).run(workers=1)
    assert list(staleness(path, record, notebook_json(text.replace('"1"', '"2"'))).steps) == [
        "setting",
        "user",
    ]


def test_an_edit_clears_only_the_failure_that_it_may_have_mended(tmp_path):
    text = "--- step:a\nx = 1\n--- step:b\ny = 2\n--- step:c\nprint(x)\n--- step:d\nz = 3"
    simulation = Simulation(tmp_path).write(text, c=Script(faults=["exception"]))
    simulation.run()

    def mended(old, new):
        content = notebook_json(text.replace(old, new))
        return staleness(tmp_path / "notebook.ipynb", simulation.record, content).mended

    assert mended("x = 1", "x = 2") == mended("print(x)", "print(-x)") == ["c"]
    assert mended("y = 2", "y = 3") == mended("z = 3", "z = 4") == mended("(x)", "(x)  # Why?") == []


def test_setup_code_makes_all_below_stale_unless_it_only_computes_values(tmp_path):
    text = """
        --- pipeline-parameters
        level, port = 1, 80
        --- imports
        import library
        library.configure(level)
        library.start(port)
        --- pipeline-parameters
        k = 1
        size = 2 * k
        --- step:reader
        x = size
        --- step:other
        y = 2
    """
    simulation = Simulation(tmp_path).write(text)
    simulation.run()

    def stale(old, new):
        content = notebook_json(text.replace(old, new))
        return list(staleness(tmp_path / "notebook.ipynb", simulation.record, content).steps)

    assert stale("k = 1", "k = 2") == stale("2 * k", "max(k, 3)") == ["reader"]
    for old, new in [
        ("1, 80", "2, 80"),
        ("1, 80", "1, 81"),
        ("library.start(port)", ""),
        ("2 * k", "library.grow(k)"),
        ("library.configure(level)", ""),
    ]:
        assert stale(old, new) == ["reader", "other"]


def test_without_its_details_a_run_is_stale_after_any_edit(tmp_path):
    text = "--- pipeline-parameters\nk = 1\n--- step:a\nx = k\n--- step:b\ny = 2"
    simulation, path = Simulation(tmp_path).write(text), tmp_path / "notebook.ipynb"
    simulation.run()
    ProjectStore(path).snapshot_file(simulation.record.id).write_text("{")
    assert not staleness(path, simulation.record).is_stale
    assert list(staleness(path, simulation.record, k=2).steps) == ["a", "b"]
    assert list(staleness(path, simulation.record, notebook_json(f"{text}0")).steps) == ["a", "b"]
    assert statuses(path, simulation.record) == {}


@pytest.mark.parametrize("seed", range(6))
def test_no_step_is_fresh_that_a_dry_run_would_run(tmp_path, seed):
    editor, path = Editor(random.Random(seed)), tmp_path / "notebook.ipynb"
    simulation = Simulation(tmp_path)
    for _ in range(4):
        shutil.rmtree(tmp_path / ".kale", ignore_errors=True)
        simulation.write(editor.text()).run()
        assert not staleness(path, simulation.record).is_stale
        editor.edit()
        simulation.write(editor.text().replace("x * 2\ndef note", f"x * {2 + seed % 2}\ndef note"))
        stale = staleness(path, simulation.record).steps
        # A step that only shares a process with a stale one runs again to the same result.
        expected = {name for name, (_, code) in simulation.predict().items() if code not in ("", "job")}
        assert expected <= stale.keys()


def test_a_run_of_the_first_release_is_compared_step_by_step(tmp_path, monkeypatch):
    enter(unpack(tmp_path), monkeypatch)
    pipeline = Pipeline.open("analysis.ipynb")
    path, store = pipeline.path, ProjectStore(pipeline.path)
    record = store.run(RUNS["succeeded"])
    assert staleness(path, record).cells == {}
    assert set(statuses(path, record).values()) == {"succeeded"}
    assert list(staleness(path, record, rate=0.1).steps) == ["train"]
    failed = store.run(RUNS["failed"])
    assert statuses(path, failed)["c11"] == "failed"
    assert (staleness(path, failed, mode="fail").mended, staleness(path, failed).mended) == ([], ["train"])
