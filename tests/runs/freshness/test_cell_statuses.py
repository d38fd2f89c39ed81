"""How far each cell got in a run."""

import pytest

from kale_ext import Pipeline
from support.freshness import staleness, statuses
from support.memory_executor import Simulation
from support.notebooks import notebook_json, write_notebook

NOTEBOOK = """
--- functions
def check(x):
    assert x
--- step:first
a = 1
--- step:second
b = a
---
# No code
---
check(b - 1)
---
c = 3
--- step:third
print(c)
"""


def words(path, record):
    return " ".join(f"{cell}:{status}" for cell, status in sorted(statuses(path, record).items()))


@pytest.mark.slow
def test_the_cells_above_a_failure_are_done_and_those_below_did_not_run(tmp_path):
    path = write_notebook(tmp_path, NOTEBOOK)
    record = Pipeline.open(path).run()
    assert record.steps[1].error.cell == "c0"
    assert words(path, record) == "c0:succeeded c1:succeeded c2:succeeded c4:failed c5:skipped c6:skipped"


@pytest.mark.slow
def test_a_broken_import_fails_its_own_cell(tmp_path):
    text = (
        "--- imports\nimport json\n---\nimport absent_module\n--- functions\ndef f(): pass\n--- step:a\nf()"
    )
    path = write_notebook(tmp_path, text)
    record = Pipeline.open(path).run()
    assert words(path, record) == "c0:succeeded c1:failed c2:skipped c3:skipped"
    assert staleness(path, record, notebook_json(text.replace("absent_module", "math"))).mended == ["a"]


def test_cached_resumed_and_left_out_cells(tmp_path):
    text = "--- functions\ndef f(): pass\n--- step:a\nx = 1\n--- step:b\ny = 2\n--- step:a\nz = 3"
    simulation, path = Simulation(tmp_path).write(text), tmp_path / "notebook.ipynb"
    simulation.run(until="b")
    assert words(path, simulation.record) == "c0:succeeded c1:succeeded c2:succeeded c3:skipped"
    simulation.run()
    simulation.run()
    assert words(path, simulation.record) == "c0:cached c1:cached c2:cached c3:cached"
