"""Which edits to the user's own modules make which steps run again."""

import pytest

pytestmark = pytest.mark.slow

NOTEBOOK = """
--- file:proj/__init__.py
--- file:proj/util.py
def twice(x):
    return 2 * x
--- file:proj/scoring.py
from .util import twice
HOOK = None
def score():
    return twice(2)
--- file:proj/plots.py
import os
os.environ["STYLE"] = "plain"
COLOURS = ["red"]
def style(size=1):
    return COLOURS * size
--- imports
import importlib, pickle
from proj import plots, scoring
--- step:train
print(scoring.score())
--- step:draw
print(plots.style())
--- step:by_name
print(importlib.import_module("proj." + "plots").style())
--- step:by_pickle
print(pickle.loads(b"cproj.plots\\nstyle\\n.")())
--- step:as_text
print(len(open("proj/plots.py").read()))
"""
USERS = {"draw", "by_name", "by_pickle", "as_text"}


def edit(project, module, old, new):
    path = project.folder / "proj" / f"{module}.py"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return set(project.run())


def test_an_edit_reruns_the_steps_that_can_reach_it(project):
    project.write(NOTEBOOK).run(isolated=True)

    assert edit(project, "plots", "def style", "# A comment\n\n\ndef style") == {"as_text"}
    assert edit(project, "plots", '["red"]', '["blue"]\nSIZE = 3') == USERS
    assert project.printed.split()[:4] == ["4", "['blue']", "['blue']", "['blue']"]
    assert edit(project, "util", "2 * x", "3 * x") >= {"train"}
    assert project.printed.split()[0] == "6"
    assert edit(project, "plots", "plain", "bold") == {"train", *USERS}


def test_a_function_that_was_handed_to_another_module_is_reached(project):
    project.write(
        f"{NOTEBOOK}--- step:hand\nscoring.HOOK = plots.style\n--- step:call\nprint(scoring.HOOK())"
    ).run()

    assert "call" in edit(project, "plots", "* size", "* 2 * size")
    assert project.printed.endswith("['red', 'red']")


def test_an_unused_module_must_still_import(project):
    project.write(NOTEBOOK.partition("--- step:draw")[0]).run()
    (project.folder / "proj/plots.py").write_text('import os\nos.environ["STYLE"] = "plain"\nA = missing')

    project.run(status="failed")
    assert project.record.setup[0].error.exception == "NameError"
