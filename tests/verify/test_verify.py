"""Comparing a pipeline with Run All in a real kernel."""

import json

import pytest

from kale_ext import Pipeline
from kale_ext.cli.main import main
from support.notebooks import write_notebook


def verify(folder, text):
    return Pipeline.open(write_notebook(folder, text)).verify()


pytestmark = pytest.mark.slow


def test_a_faithful_pipeline_needs_one_kernel_run(tmp_path):
    text = """
    --- imports
    import matplotlib.pyplot as plt
    import pandas as pd
    --- step:a
    wide = pd.DataFrame({f"column_{n}": [n] for n in range(15)})
    %time lost = float("nan")
    object()
    --- step:b
    plt.plot([1, 3, 2])
    wide
    --- pipeline-metrics
    lost
    """
    verdict = verify(tmp_path, text)
    assert (verdict.same, verdict.unsteady, verdict.kernel_runs) == (True, (), 1)


def test_what_varies_anyway_is_told_apart(tmp_path):
    text = "--- step:a\nimport random, time\nluck = random.random()\nprint('steady')\nprint(time.time())"
    verdict = verify(tmp_path, f"{text}\n--- pipeline-metrics\nluck")
    assert (verdict.same, verdict.differences) == (True, ())
    assert [(found.kind, found.cell) for found in verdict.unsteady] == [
        ("output", "c0"),
        ("output", "c1"),
        ("metric", None),
    ]


def test_the_first_real_difference_is_named_even_beside_a_clock(tmp_path, capfd):
    text = """
    --- step:a
    import sys, time
    --- step:b
    together = int("kale_ext.worker.part_runner" not in sys.modules)
    print("training")
    print("together", together, "at", time.time())
    --- pipeline-metrics
    together
    """
    assert main(["verify", str(write_notebook(tmp_path, text)), "--json"]) == 1
    out, err = capfd.readouterr()
    differences = json.loads(out)["differences"]
    assert [(found["kind"], found["step"]) for found in differences] == [
        ("output", "b"),
        ("output", None),
        ("metric", "b"),
    ]
    assert "Different in step 'b'. Line 2 of this cell's output differs." in err
    assert "kernel:   together 1 at" in err
    assert "pipeline: together 0 at" in err


def test_a_notebook_that_fails_under_run_all_is_not_called_the_same(tmp_path):
    (found,) = verify(tmp_path, "--- step:a\nprint(1)\n--- step:b\n1 / 0").differences
    assert (found.kind, found.cell, found.message) == (
        "failure",
        "c1",
        "The notebook itself fails under Run All.",
    )


def test_expected_errors_and_widgets_are_compared_and_skipped_cells_are_not_run(tmp_path):
    pytest.importorskip("ipywidgets")
    text = """
    --- step:a
    import sys, ipywidgets
    number = int("kale_ext.worker.part_runner" in sys.modules)
    out = ipywidgets.Output()
    with out:
        print("same")
    ipywidgets.VBox([ipywidgets.IntSlider(3), out])
    --- skip-execution
    1 / 0
    --- raises-exception
    raise KeyError("same")
    --- raises-exception
    raise KeyError(number)
    --- step:b
    slider = ipywidgets.IntSlider()
    display(slider)
    slider.value = number
    """
    verdict = verify(tmp_path, text)
    assert verdict.unsteady == ()
    error, widget = verdict.differences
    assert (error.cell, error.kernel, error.pipeline) == ("c3", "KeyError: 0", "KeyError: 1")
    assert widget.cell == "c4" and '"value": 1' in widget.pipeline
