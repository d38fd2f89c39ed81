"""What is hard to hand on: the result is right all the same, or the user gets a message."""

import pytest

from kale_ext import Pipeline
from kale_ext.analysis.edge_reasons import APART
from support.notebooks import plan_of, write_notebook

both_ways = pytest.mark.parametrize("isolated", [False, True])


@pytest.mark.slow
@both_ways
@pytest.mark.parametrize("old_file", ["", "--- file:made\nold\n"], ids=["absent", "old"])
def test_a_file_that_native_code_makes_is_seen_by_the_step_below(project, isolated, old_file):
    project.write(
        f"{old_file}--- imports\nimport ctypes, os, time\n"
        "--- step:a\ntime.sleep(0.6)\nctypes.CDLL(None).creat(b'ma' + b'de', 0o600);\n"
        "--- step:b\ntime.sleep(0.2)\nos.stat('made').st_size"
    ).run(workers=2, isolated=isolated)
    assert project.printed == "0"


@pytest.mark.slow
@both_ways
def test_a_file_is_not_overwritten_before_the_step_above_has_read_it(project, isolated):
    project.write("""
    --- file:io_tools.py
    import time
    def measure():
        time.sleep(0.6)
        return len(open("data.txt").read())
    def spoil():
        time.sleep(0.2)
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
    """).run(workers=2, isolated=isolated)
    assert (project.record.metrics, (project.folder / "data.txt").read_text()) == ({"size": 4}, "longer")


@pytest.mark.slow
@both_ways
def test_state_inside_a_library_that_no_name_gives_away_is_kept(tmp_path, isolated):
    text = "--- step:a\nimport ctypes\nctypes.CDLL(None).srand(7);\n--- step:b\nctypes.CDLL(None).rand()"
    assert not Pipeline.open(write_notebook(tmp_path, text)).verify(isolated=isolated).differences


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
