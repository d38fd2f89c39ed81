"""Budgets and limits in real runs."""

import json
import sys

import psutil
import pytest

from kale_ext import Pipeline
from support.notebooks import write_notebook

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def run(tmp_path):
    return lambda text, **options: Pipeline.open(write_notebook(tmp_path, text)).run(cache=False, **options)


@pytest.fixture
def evaluate(run, tmp_path):
    """What each step's expression came to, with the times at which the step began and ended."""

    def run_steps(steps, expression="None", imports="", **options):
        cells = [f"--- imports\nimport json, os, tempfile, time\n{imports}"]
        for name, tags in steps.items():
            printing = f"print(json.dumps([{name}_began, time.time(), {expression}]))"
            cells.append(f"--- step:{name} {tags}\n{name}_began = time.time()\ntime.sleep(0.2)\n{printing}")
        record = run("\n".join(cells), output=tmp_path / "out.ipynb", **options)
        assert record.status == "succeeded", record
        written = json.loads((tmp_path / "out.ipynb").read_text())["cells"][1:]
        return {n: json.loads("".join(c["outputs"][0]["text"])) for n, c in zip(steps, written, strict=True)}

    return run_steps


def most_at_once(spans):
    return max(sum(began <= moment < ended for began, ended, _ in spans) for moment, _, _ in spans)


@pytest.mark.slow
def test_steps_never_overlap_beyond_the_budget(evaluate):
    steps = dict.fromkeys("abc", "limit:db:1") | dict.fromkeys("defg", "limit:memory:400MB")
    spans = evaluate(steps, resources={"cpu": 7, "db": 1, "memory": "1GB"}, isolated=True)
    assert most_at_once([spans[name] for name in "abc"]) == 1
    assert most_at_once([spans[name] for name in "defg"]) <= 2


@pytest.mark.slow
def test_the_step_in_turn_starts_first_and_then_the_critical_path(run):
    started = []
    run(
        "--- step:a\n1\n--- step:b\n2\n--- step:c\n3\n--- step:d prev:c\n4",
        isolated=True,
        resources={"cpu": 2},
        on_event=lambda event: (
            event.step and event.step.status == "running" and started.append(event.step.name)
        ),
    )
    assert started[:2] == ["a", "c"]


@pytest.mark.slow
def test_a_cpu_limit_reaches_numpy_and_other_steps_keep_a_kernels_threads(evaluate, monkeypatch):
    pytest.importorskip("numpy")
    pytest.importorskip("threadpoolctl")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    counts = "[[p['num_threads'] for p in threadpoolctl.threadpool_info()], os.getenv('OMP_NUM_THREADS')]"
    spans = evaluate({"a": "limit:cpu:1", "b": ""}, counts, "import numpy, threadpoolctl")
    assert spans["a"][2] == [[1], "1"]
    assert spans["b"][2][1] is None


@pytest.mark.slow
def test_a_step_sees_only_the_gpu_it_was_given(evaluate, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    spans = evaluate(
        {"a": "limit:gpu:1", "b": "limit:gpu:1", "c": ""}, "os.getenv('CUDA_VISIBLE_DEVICES')", workers=3
    )
    assert [spans[name][2] for name in "abc"] == ["4", "6", "4,6"]


@pytest.mark.slow
def test_tmpdir_is_made_beside_the_notebook(evaluate, tmp_path):
    spans = evaluate({"a": "limit:tmpdir:Scratch/a"}, "tempfile.gettempdir()")
    assert spans["a"][2] == str(tmp_path / "Scratch/a")


def test_a_tmpdir_that_cannot_be_made_fails_its_step(run):
    (step,) = run("--- step:a limit:tmpdir:notebook.ipynb/tmp\n1").steps
    assert step.error.code == "tmpdir-unwritable"
    assert "tmpdir, 'notebook.ipynb/tmp', cannot be written to" in step.error.message


@pytest.mark.slow
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_retry_asks_for_more_memory(run, start, monkeypatch):
    monkeypatch.setenv("KALE_EXT_START", start)
    record = run(
        "--- step:a retry:2 limit:memory:150*attempt**2\nimport time\nx = b'x' * 200_000_000\ntime.sleep(0.3)"
    )
    assert (record.status, record.steps[0].resources["memory"]) == ("succeeded", 600 * 10**6)
    assert [(each.code, each.details["limit"]) for each in record.steps[0].retried] == [
        ("memory-limit", "150MB")
    ]
    assert "its limit is 150MB" in record.notices[0]


def test_a_retry_that_would_pass_the_budget_fails_with_amount_and_limit(run):
    record = run("--- step:a retry:2 limit:memory:1GB*attempt\n1 / 0", resources={"memory": "1.5GB"})
    assert record.steps[0].error.code == "resources-refused"
    assert "on attempt 2, asks for memory 2GB, but the budget is 1.5GB" in record.steps[0].error.message


@on_linux
def test_a_short_peak_of_memory_is_seen(run, monkeypatch):
    monkeypatch.setattr("kale_ext.executors.local.watchdog._POLL_SECONDS", 60)
    (step,) = run("--- step:a limit:memory:50MB\nlen(b'x' * 100_000_000)").steps
    assert (step.status, step.error.kind, step.error.cell) == ("failed", "memory", "c0")


def test_a_childs_memory_counts_and_it_is_stopped_too(run, tmp_path):
    (step,) = run("""
        --- file:child.py
        import os, pathlib, time
        pathlib.Path("pid").write_text(str(os.getpid()))
        x = b"x" * 200_000_000
        time.sleep(60)
        --- step:a limit:memory:100MB
        import subprocess, sys
        subprocess.run([sys.executable, "child.py"], start_new_session=True)
    """).steps
    assert step.error.kind == "memory"
    pid = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.slow
@on_linux
def test_mapped_inputs_shared_pages_and_a_groups_earlier_steps_do_not_count(run):
    pytest.importorskip("numpy")
    record = run("""
        --- imports
        import multiprocessing, time, numpy
        --- step:make
        big = numpy.ones(20_000_000)
        --- step:read limit:memory:100MB
        total = big.sum()
        numpy.save("big.npy", big)
        time.sleep(0.2)
        --- step:first group:g limit:memory:100MB
        one = b"x" * 70_000_000
        --- step:second group:g limit:memory:100MB
        two = b"y" * 70_000_000
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(time.sleep, [0.3, 0.3])
        --- step:glance limit:memory:100MB prev:read prev:second
        float(numpy.load("big.npy", mmap_mode="r")[::512].sum())
    """)
    assert [step.error for step in record.steps] == [None] * 5


@pytest.mark.slow
def test_runtime_is_each_steps_own_from_its_first_cell(run):
    record = run("""
        --- file:slow.py
        import time
        time.sleep(1.2)
        --- imports
        import slow, time
        --- step:a group:g limit:runtime:1s
        x = 1
        --- step:b group:g limit:runtime:500ms
        y = x
        ---
        time.sleep(60)
    """)
    first, second = record.steps
    assert (first.status, second.error.kind, second.error.cell) == ("succeeded", "runtime", "c3")
    assert (second.error.code, second.error.details["limit"]) == ("runtime-limit", "0.5s")
    assert "its runtime limit is 0.5s" in second.error.message
