"""Where analysis is wrong, the run finds out, mends it, says so and remembers."""

import pytest

from kale_ext import Pipeline

UNSEEN_CHANGE = """
--- imports
import collections, time
--- step:a
groups = collections.defaultdict(list)
--- step:b
time.sleep(0.5)
groups["new"]
--- step:c
size = len(groups)
--- pipeline-metrics
size
"""


def test_an_unseen_change_is_corrected_told_and_remembered(run, tmp_path):
    first = run(UNSEEN_CHANGE, isolated=True)
    assert first.metrics == {"size": 1}
    assert first.notices == [
        "Step 'b' and step 'c' must run in order, because of 'groups'. "
        "Step 'c' runs again; the order is remembered."
    ]
    (learned,) = [
        edge for edge in Pipeline.open(tmp_path / "notebook.ipynb").plan.edges if edge.source == "b"
    ]
    assert "An earlier run found" in learned.reason
    second = run(UNSEEN_CHANGE, isolated=True)
    assert (second.metrics, second.notices) == ({"size": 1}, [])


@pytest.mark.slow
def test_an_order_that_held_by_luck_is_remembered_until_the_step_is_edited(run, tmp_path):
    assert run(UNSEEN_CHANGE, workers=1).notices == []
    assert len(Pipeline.open(tmp_path / "notebook.ipynb").plan.edges) == 3
    run(UNSEEN_CHANGE.replace('groups["new"]', "len(groups)"))
    assert len(Pipeline.open(tmp_path / "notebook.ipynb").plan.edges) == 2


def test_a_value_found_to_be_unsaveable_is_named_and_nothing_runs_twice(run, tmp_path):
    record = run(
        "--- step:a\nimport zlib\nkit = [zlib.compressobj()]\n--- step:b\nkit[0].flush()", isolated=True
    )
    assert record.notices == [
        "Step 'b' shares a process with step 'a', because 'kit' holds a zlib.Compress, which cannot be saved."
    ]
    assert [job.parts for job in Pipeline.open(tmp_path / "notebook.ipynb").plan.jobs] == [("a", "b")]


def test_unordered_random_is_repeatable_and_differs_between_steps(run):
    text = (
        "--- imports\nimport random\nrandom.seed(1)\n--- step:a\nx = random.random()\n"
        "--- step:b\ny = random.random()\n--- pipeline-metrics\nx\ny"
    )
    first, second = (run(text, settings={"ordered_random": False}, cache=False) for _ in range(2))
    assert first.metrics == second.metrics
    assert first.metrics["x"] != first.metrics["y"]
    assert first.notices == []
