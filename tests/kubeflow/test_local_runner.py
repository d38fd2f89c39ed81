"""Runs of the compiled package. Each takes seconds, so each checks several things."""

import json
import os
import subprocess
import sys
import time

import pytest

from kale_ext import Pipeline
from support.notebooks import cell_texts, write_notebook

pytestmark = pytest.mark.slow

AWKWARD = "a '''\"\"\" \\\\ {{$.pipeline_job_name}} $(HOME) python3 /kfp-workspace é"
# More than the first task has room for
LONG_FUNCTIONS = "".join(f"def long_{n}():\n    '{'x' * 20_000}'\n    return {n}\n" for n in range(3))
NOTEBOOK = f"""
--- pipeline-parameters
_hidden, Output, worker, größe, python3_step = 1, 0.5, "", True, "x"
layers, nothing, limit, huge = [1, 2.5], None, 1.0, 1
text = {AWKWARD!r}
--- functions
{LONG_FUNCTIONS}
--- step:python3
print(repr([_hidden, Output, worker, größe, python3_step, layers, nothing, limit, huge, text]))
--- step:1.Über
import os
kept = '''{{{{$}}}} $$
  indented\t
end'''
exact, undefined = 2**60 + long_0() + long_1(), float("nan")
print(repr([kept, os.listdir().count("json.py"), os.environ["PYTHONHASHSEED"], "_KFP_RUNTIME" in os.environ]))
--- pipeline-metrics
print(exact)
print(undefined)
--- file:json.py
raise SystemExit("Kubeflow's executor imported the user's module")
"""


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


def test_parameters_text_and_metrics_are_exact(tmp_path):
    path = write_notebook(tmp_path, NOTEBOOK, name="python3 notebook.ipynb")
    given = ["_hidden=2", "layers=[3, 4.0, {'k': 1}]", "limit=inf", f"huge={2**53 + 1}", "python3_step={{$}}"]
    options = ["--engine", "kfp-local", "--json", "--output", tmp_path / "out.ipynb"]
    command = [sys.executable, "-m", "kale_ext", "run", path, *options, *(f"-p{each}" for each in given)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONHASHSEED": "5"})
    assert done.returncode == 0, done.stderr
    record = json.loads(done.stdout)
    assert [step["status"] for step in record["steps"]] == ["succeeded", "succeeded"]
    assert record["metrics"] == {"exact": 2**60 + 1, "undefined": None}
    assert record["metric_flags"] == {"undefined": "nan"}
    texts = cell_texts(json.loads((tmp_path / "out.ipynb").read_text()))
    values = [2, 0.5, "", True, "{{$}}", [3, 4.0, {"k": 1}], None, float("inf"), 2**53 + 1, AWKWARD]
    assert texts["c2"] == f"{values!r}\n"
    assert texts["c3"] == repr(["{{$}} $$\n  indented\t\nend", 1, "5", False]) + "\n"
    assert texts["c4"] == f"{2**60 + 1}\nnan\n"
    (script,) = tmp_path.glob(".kale/runs/*/*.pipeline.py")
    assert "def publish_2_worker(" not in script.read_text()  # The worker is copied, and so needs one task.


def test_a_retry_a_failure_and_its_dependents_are_reported(tmp_path):
    text = """
        --- step:flaky retry:1
        import os
        if not os.path.exists("tried"):
            os.mkdir("tried")
            raise OSError("not this time")
        divisor = 0
        --- step:broken
        print("dividing")
        result = 1 / divisor
        --- step:later
        print(result)
        """
    run = Pipeline.open(write_notebook(tmp_path, text)).prepare(engine="kfp-local")
    record = run.execute()
    assert (record.status, record.error) == ("failed", None)
    assert [step.status for step in record.steps] == ["succeeded", "failed", "skipped"]
    broken = record.steps[1]
    assert (broken.error.cell, broken.error.line) == ("c1", 2)
    assert broken.error.exception == "ZeroDivisionError"
    assert "ZeroDivisionError" in broken.error.message
    assert (run.folder / broken.logs[0] / "stdout.log").read_text() == "dividing\n"


def test_cancelling_leaves_no_process(tmp_path):
    text = """
        --- step:slow
        import os, subprocess, sys
        helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"])
        with open("draft", "w") as file:
            print(os.getppid(), os.getpid(), helper.pid, file=file)
        os.rename("draft", "pids")
        helper.wait()
        """
    run = Pipeline.open(write_notebook(tmp_path, text)).prepare(engine="kfp-local")

    def wait_until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def cancel_once_it_works(event):
        if event.step and event.step.status == "running":
            wait_until((tmp_path / "pids").exists)
            run.cancel()

    record = run.execute(cancel_once_it_works)
    assert (record.status, record.steps[0].status) == ("cancelled", "cancelled")
    wait_until(lambda: not any(map(is_alive, (tmp_path / "pids").read_text().split())))


@pytest.mark.slow
def test_the_metrics_need_no_state_that_stays_in_a_steps_pod(tmp_path):
    text = """
    --- step:only
    import threading, time
    threading.Thread(target=time.sleep, args=(5,), daemon=True).start()
    score = 3
    --- pipeline-metrics
    print(score)
    """
    record = Pipeline.open(write_notebook(tmp_path, text)).run(engine="kfp-local")
    assert (record.status, record.metrics) == ("succeeded", {"score": 3})
