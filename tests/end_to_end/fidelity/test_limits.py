"""Each limit in docs/hand-over.md, with the message that the user gets."""

import pytest

from kale_ext import Pipeline
from kale_ext.analysis.edge_reasons import APART
from support.notebooks import plan_of, write_notebook


@pytest.mark.slow
def test_a_file_that_native_code_makes_is_waited_for_once_it_is_missed(tmp_path):
    text = (
        "--- imports\nimport ctypes, os, time\n"
        "--- step:a\ntime.sleep(1)\nctypes.CDLL(None).creat(b'made', 0o600)\n--- step:b\nos.stat('made')"
    )
    record = Pipeline.open(write_notebook(tmp_path, text)).run(workers=2)
    assert record.status == "succeeded"
    assert record.notices == ["Step 'b' missed a file. It runs again, now that the steps above are done."]


@pytest.mark.slow
def test_a_file_overwritten_out_of_turn_stops_the_run(tmp_path):
    text = """
    --- file:io_tools.py
    import time
    def measure():
        time.sleep(1)
        return len(open("data.txt").read())
    def spoil():
        open("data.txt", "w").write("longer")
    --- file:data.txt
    old
    --- imports
    import io_tools
    --- step:a
    size = io_tools.measure()
    --- step:b
    io_tools.spoil()
    --- pipeline-metrics
    size
    """
    first, second = (Pipeline.open(write_notebook(tmp_path, text)).run(workers=2) for _ in range(2))
    assert first.status == "failed"
    assert first.steps[1].error.code == "out-of-order"
    assert "Step 'b' changed the file data.txt out of turn" in first.steps[1].error.message
    assert (second.status, second.metrics) == ("succeeded", {"size": 4})


@pytest.mark.slow
def test_state_inside_a_library_that_no_name_gives_away_shows_in_verify(tmp_path):
    text = "--- step:a\nimport ctypes\nctypes.CDLL(None).srand(7);\n--- step:b\nctypes.CDLL(None).rand()"
    (found,) = Pipeline.open(write_notebook(tmp_path, text)).verify().differences
    assert (found.step, found.message) == ("b", "Line 1 of this cell's output differs.")


def test_state_inside_a_library_keeps_its_steps_in_one_process():
    plan = plan_of(
        "--- step:a\nimport tensorflow as tf\ntf.random.set_seed(1)\n--- step:b\n1\n--- step:c\ntf.ones(1)"
    )
    assert [job.parts for job in plan.jobs] == [("a", "c"), ("b",)]
    assert plan.diagnostics[0].message == (
        f"{APART} step 'c' shares a process with step 'a', because the library tensorflow holds "
        "what tensorflow.random.set_seed() set up, which cannot be saved."
    )


def test_clean_up_is_deferred():
    (found,) = plan_of(
        "--- step:a\nclass Lease:\n    def __del__(self):\n        print('returned')"
    ).diagnostics
    assert (
        found.message
        == f"Lease.__del__ depends on when an object is freed. {APART} one that is handed on lives longer."
    )


def test_addresses_differ():
    (found,) = plan_of("--- step:a\nkey = id([])").diagnostics
    assert found.message.startswith(f"{APART} id() gives another number for the same object")


def test_code_that_cannot_be_seen_through_runs_alone():
    (found,) = plan_of("--- step:a\n!ls").diagnostics
    assert found.message.endswith(f"so step 'a' waits its turn. {APART} it runs on its own.")


def test_unordered_random_is_not_run_alls():
    (found,) = plan_of("--- step:a\nimport random\nrandom.seed(1)", ordered_random=False).diagnostics
    assert "each step draws its own numbers from this seed, not those of Run All" in found.message
