"""The engine beside papermill's own, on the same notebooks."""

import logging

import pytest
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from papermill import PapermillExecutionError

from support.notebooks import write_notebook
from support.papermill_runs import run_papermill

pytestmark = pytest.mark.slow


@pytest.fixture
def compare(tmp_path, caplog):
    """Runs a notebook on both engines, checks that the results are alike, and returns ours."""

    def compare(text, parameters=None):
        notebook = write_notebook(tmp_path, text)
        expected = run_papermill(notebook, parameters, engine=None)
        ours = run_papermill(notebook, parameters)
        assert ours.comparable() == expected.comparable()
        assert "own engine" not in caplog.text
        return ours

    return compare


def test_every_cell_runs_in_its_place_and_a_cached_run_gives_the_same_notebook(compare, tmp_path, caplog):
    text = """
        --- markdown
        # Title
        --- imports
        import sys
        from datetime import date
        --- parameters
        rate = 1
        day = date(2025, 1, 1)
        double = rate * 2
        --- step:load
        rows = [1, 2]
        print("loaded", file=sys.stderr)
        shown = display("first", display_id=True)
        shown.update("second")
        --- skip
        rows.append(3)
        rows
        ---
        # Only a comment
        ---
        --- step:use
        print(rate, double, rows, unknown, repr(day))
        score = 1
        --- skip-execution
        1 / 0
        --- pipeline-metrics
        print(score)
        --- step:later
        score = 2
        --- functions
        def unused(): pass
        --- markdown
        The end
    """
    parameters = {"rate": "high", "day": "x", "unknown": {"k": [float("nan"), None, 'é"\n']}}
    first = compare(text, parameters)
    assert first.stdout == "high 2 [1, 2, 3] {'k': [nan, None, 'é\"\\n']} 'x'\n1\n"
    with caplog.at_level(logging.INFO, "papermill"):
        again = run_papermill(tmp_path / "notebook.ipynb", parameters)
    assert again.comparable() == first.comparable()
    assert "reused 6 of 6 steps" in caplog.text


def test_a_failure_is_in_the_calling_cell_and_nothing_below_runs(compare, tmp_path):
    text = """
        ---
        def divide():
            return 1 / n
        ---
        print(n)
        divide()
        ---
        open("below", "w").close()
    """
    error = compare(text, {"n": 0}).error
    assert isinstance(error, PapermillExecutionError)
    assert "Cell In[2], line 2, in divide" in str(error)
    assert not (tmp_path / "below").exists()


def test_a_failed_import_is_in_its_own_cell(compare):
    text = "--- imports\nimport not_installed\n--- imports\nimport os\n--- step:a\nprint(1)"
    assert compare(text).error.source == "import not_installed"


def test_exit_with_0_ends_the_notebook_without_an_error(tmp_path):
    text = "--- step:a\nimport sys\nprint(1)\nsys.exit(0)\n--- step:b\nprint(2)"
    ours = run_papermill(write_notebook(tmp_path, text))
    assert (ours.error, ours.stdout) == (None, "1\n")


def test_the_run_goes_on_after_raises_exception_until_the_kernel_dies(compare):
    text = """
        --- step:a raises-exception
        1 / 0
        --- step:b retry:2
        import os
        print("last words", flush=True)
        ---
        import time; time.sleep(0.2); os._exit(3)
        --- step:c
        print("below")
    """
    ours = compare(text)
    assert isinstance(ours.error, DeadKernelError)
    assert ours.stdout == "last words\n"


def test_a_cell_that_takes_too_long_is_stopped(tmp_path):
    notebook = write_notebook(tmp_path, "---\nimport time\n---\nprint(1)\ntime.sleep(600)\n---\nprint(2)")
    ours = run_papermill(notebook, execution_timeout=1)
    assert isinstance(ours.error, CellTimeoutError)
    assert "time.sleep(600)" in str(ours.error)
    assert ours.texts == ["1\n"]
    assert ours.notebook.cells[2].metadata.papermill.status == "completed"  # As papermill leaves it
    assert ours.notebook.cells[2].execution_count is None


def test_scraps_and_widgets_are_in_the_notebook_also_from_the_cache(tmp_path, caplog):
    scrapbook = pytest.importorskip("scrapbook")
    text = """
        --- parameters
        n = 1
        --- step:glue
        import scrapbook as sb
        sb.glue("result", {"n": n})
        --- step:widget
        import ipywidgets
        ipywidgets.IntSlider(7)
    """
    notebook = write_notebook(tmp_path, text)
    for _ in range(2):
        caplog.clear()
        with caplog.at_level(logging.INFO, "papermill"):
            executed = run_papermill(notebook, {"n": 5}).notebook
        read = scrapbook.read_notebook(str(tmp_path / "out.ipynb"))
        assert (read.scraps["result"].data, read.parameters) == ({"n": 5}, {"n": 5})
        view = executed.cells[-1].outputs[0].data["application/vnd.jupyter.widget-view+json"]
        widgets = executed.metadata.widgets["application/vnd.jupyter.widget-state+json"].state
        assert widgets[view.model_id].state.value == 7
    assert "reused 0" not in caplog.text
