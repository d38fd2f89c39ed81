import json

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.runs.history import list_runs, read_log
from kale_ext.util.json_codec import encode
from support.notebooks import write_notebook


def statuses(record):
    return {step.name: step.status for step in record.steps}


@pytest.mark.slow
def test_steps_with_independent_effects_run_side_by_side(run, start_method):
    record = run("""
        --- file:meeting.py
        import os, time
        def wait():
            for _ in range(3000):
                if os.path.exists("signal"):
                    return
                time.sleep(0.01)
            raise TimeoutError
        def send():
            os.mkdir("signal")
        --- imports
        import meeting
        --- step:a
        meeting.wait()
        --- step:b effects:independent
        meeting.send()
        """)
    assert statuses(record) == {"a": "succeeded", "b": "succeeded"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "kind", "said"),
    [
        ("1 / 0", "exception", "ZeroDivisionError"),
        ("raise KeyboardInterrupt", "exception", "KeyboardInterrupt"),
        ("import sys; sys.exit(0)", "exit", "exit(0)"),
        ("exit()", "exit", "exit()"),
        ("import os; os._exit(0)", "exit", "exited early, with status 0"),
        ("import os; os.kill(os.getpid(), 9)", "signal", "SIGKILL"),
        ("import ctypes; ctypes.string_at(0)", "signal", "SIGSEGV"),
        ("input()", "exception", "StdinNotImplementedError"),
    ],
)
def test_a_step_that_does_not_reach_its_end_fails(run, start_method, code, kind, said):
    record = run(
        f"--- step:ok\nm = 1\n--- step:bad\nx = 1\n---\n{code}\n"
        "--- step:after\ny = x\n--- step:last\ny\n--- pipeline-metrics\nm"
    )
    assert record.status == "failed"
    assert statuses(record) == {"ok": "succeeded", "bad": "failed", "after": "skipped", "last": "skipped"}
    assert record.metrics == {"m": 1}
    error = record.steps[1].error
    assert (error.kind, error.cell) == (kind, "c2")
    assert said in error.message


def test_a_failure_names_the_notebooks_own_line(run):
    error = run("--- step:a\n\nx = 0\ndef f():\n    return 1 / x\n--- step:b\n\n\nf()").steps[1].error
    assert (error.cell, error.line) == ("c0", 4)
    assert [
        line.strip()
        for line in error.traceback.splitlines()
        if "cell" in line or "f()" in line or "return" in line
    ] == [
        'File "<cell c1>", line 3, in <module>',
        "f()",
        'File "<cell c0>", line 4, in f',
        "return 1 / x",
    ]


def test_a_missing_package_points_at_its_import(run):
    error = run("--- imports\nimport os\nimport not_installed\n--- step:a\n1").steps[0].error
    assert (error.cell, error.line, "not_installed" in error.message) == ("c0", 2, True)


def test_a_failure_in_a_shared_cell_skips_the_steps(run):
    record = run("--- imports\nimport os\nos.stat('absent')\n--- step:a\n1")
    assert (record.status, statuses(record), record.setup[0].error.line) == ("failed", {"a": "skipped"}, 2)


def test_metrics_keep_their_exact_value(run):
    values = {
        "third": "0.1 + 0.2",
        "huge": "2**70 + 1",
        "single": "np.float32(0.1)",
        "count": "np.array([3]).sum()",
        "passed": "np.True_",
        "lost": "float('nan')",
        "endless": "-np.inf",
        "word": "'high'",
    }
    assigned = "\n".join(f"{name} = {code}" for name, code in values.items())
    record = run(f"--- step:a\nimport numpy as np\n{assigned}\n--- pipeline-metrics\n" + "\n".join(values))
    assert record.status == "succeeded"
    written = json.loads(json.dumps(encode(record), allow_nan=False))
    assert repr(list(written["metrics"].values())) == repr(
        [0.1 + 0.2, 2**70 + 1, 0.10000000149011612, 3, True, None, None, None]
    )
    assert written["metric_flags"] == {"lost": "nan", "endless": "-inf", "word": "not a number (str)"}


def test_a_computed_parameter_follows_an_override(run):
    text = (
        "--- parameters\nepochs = 3\nlabel = 'a'\nsteps = epochs * 10\n"
        "--- step:a\nm = steps + len(label)\n--- pipeline-metrics\nm"
    )
    record = run(text, {"epochs": "5", "label": "'\"\n\\"})
    assert record.metrics == {"m": 54}
    assert record.parameters == {"epochs": 5, "label": "'\"\n\\", "steps": 50}


def test_an_override_that_no_step_reads_is_pointed_out(run):
    record = run("--- parameters\nrate = 1\n--- step:a\nrate = 2\nprint(rate)", {"rate": 3})
    assert record.notices == ["No step reads the parameter 'rate'."]


def test_record_and_logs_are_on_disk(run, tmp_path):
    record = run(
        "--- step:a\nimport os, sys\nprint('python')\n"
        "os.write(1, b'native')\nprint('warned', file=sys.stderr)"
    )
    assert list_runs(tmp_path / "notebook.ipynb") == [record]
    assert list_runs(tmp_path / "other.ipynb") == []
    assert read_log(tmp_path / "notebook.ipynb", record.id, "a") == {
        "stdout": "python\nnative",
        "stderr": "warned\n",
    }


def test_events_follow_each_step(run):
    seen = []
    run(
        "--- step:a\nx = 1\n--- step:b\nx",
        on_event=lambda e: seen.append((e.step.name, e.step.status) if e.step else e.record.status),
    )
    assert seen == [
        "running",
        ("a", "running"),
        ("a", "succeeded"),
        ("b", "running"),
        ("b", "succeeded"),
        "succeeded",
    ]


def test_only_what_a_later_step_needs_is_stored(run, tmp_path):
    run(
        "--- step:a\nimport numpy as np\nneeded, unneeded = np.ones(500_000), np.arange(900_000.0)\n"
        "--- step:b\nholder = [needed]\n--- step:c\nholder[0] += 1"
    )
    assert (
        4_000_000 <= sum(blob.stat().st_size for blob in (tmp_path / ".kale" / "blobs").iterdir()) < 4_100_000
    )


def test_a_kernel_that_is_not_installed_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"'absent' is not installed.*--kernel"):
        Pipeline.open(write_notebook(tmp_path, "--- step:a\n1")).run(kernel="absent")


def test_a_kernel_that_lacks_the_workers_packages_gets_the_remedy(run, tmp_path, monkeypatch):
    import venv

    venv.create(tmp_path / "bare", symlinks=True)
    spec = tmp_path / "jupyter" / "kernels" / "bare" / "kernel.json"
    spec.parent.mkdir(parents=True)
    spec.write_text(json.dumps({"argv": [str(tmp_path / "bare" / "bin" / "python"), "-m", "ipykernel"]}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    with pytest.raises(UsageError, match=r"-m pip install ipykernel$"):
        run("--- step:a\n1", kernel="bare")
