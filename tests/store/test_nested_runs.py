"""A step that runs its own notebook fails at once, and other runs still take turns."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.store.nested_runs import LOCKS_VARIABLE
from kale_ext.store.run_lock import RunLock
from support.notebooks import write_notebook
from support.sweeping import search, space

COMMAND = [sys.executable, "-m", "kale_ext", "run"]
ITSELF = {
    "shell": f"!{' '.join(COMMAND)} a.ipynb",
    "no environment": f"import subprocess; subprocess.run({[*COMMAND, 'a.ipynb']}, env={{}})",
    "sweep": "import kale_ext; kale_ext.Pipeline.open('a.ipynb').prepare_sweep().execute()",
    "chain": f"!{' '.join(COMMAND)} b.ipynb",
}


def write(folder, code):
    write_notebook(folder, "--- step:b\nimport kale_ext; kale_ext.Pipeline.open('a.ipynb').run()", "b.ipynb")
    text = f"--- parameters\nn = 1\n--- step:a\n{code}\n--- step:z\ny = n\n--- pipeline-metrics\ny"
    return write_notebook(
        folder, text, "a.ipynb", katib_metadata=search(space("n", "discrete", 3), metric="y")
    )


@pytest.mark.slow
@pytest.mark.parametrize("case", ITSELF)
def test_a_step_that_runs_its_own_notebook_fails(tmp_path, case):
    if case == "no environment" and sys.platform != "linux":
        pytest.skip("Only Linux shows the environment of a parent.")
    record = Pipeline.open(write(tmp_path, ITSELF[case])).run()
    error = record.steps[0].error
    assert (record.status, error.code, error.cell) == ("failed", "runs-itself", "c1")
    assert ("a.ipynb -> b.ipynb -> a.ipynb" if case == "chain" else "(a.ipynb -> a.ipynb)") in error.message


def test_runs_that_wait_for_each_other_stop_and_others_queue(tmp_path, monkeypatch):
    a, b, c = (RunLock(tmp_path / f"{name}.ipynb") for name in "abc")
    in_a, in_b, in_c = a.for_steps(), b.for_steps(), c.for_steps()
    assert len(json.loads(in_a)) == 1

    def wait_for_lock(lock, variable):
        queued = Event()

        def take():
            with lock.hold(lambda _: queued.set(), lambda: False):
                return "ran"

        monkeypatch.setenv(LOCKS_VARIABLE, variable)
        future = pool.submit(take)
        future.add_done_callback(lambda _: queued.set())
        queued.wait()
        return future

    with ThreadPoolExecutor() as pool, a.hold(print, lambda: False), b.hold(print, lambda: False):
        waiting = [wait_for_lock(b, in_a), wait_for_lock(a, in_c), wait_for_lock(a, "")]
        with pytest.raises(UsageError, match=r"b\.ipynb -> a\.ipynb"):
            wait_for_lock(a, in_b).result(timeout=30)
    assert [future.result() for future in waiting] == ["ran"] * 3
