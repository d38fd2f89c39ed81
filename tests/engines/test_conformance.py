"""What every engine must do. A run on some takes seconds, so each test checks several things."""

import json
import threading

import pytest

from kale_ext import Pipeline
from support.clusters import is_alive, wait_until
from support.notebooks import cell_texts, write_notebook

ENGINES = ["fork", "spawn", "isolated", "dask-folder", "dask-s3", "kfp-local"]
pytestmark = [pytest.mark.slow, pytest.mark.parametrize("engine", ENGINES, indirect=True)]

CANNOT = {
    "kfp-local": {
        "cache": "it runs every task every time",
        "repair": "a compiled pipeline cannot change its plan, so it stops and says why",
        "limits": "the Kubeflow SDK's local runner ignores them",
    }
}


def can(engine, ability):
    return ability not in CANNOT.get(engine.name, {})


def require(engine, ability):
    if not can(engine, ability):
        pytest.skip(f"{engine.name} has no {ability}: {CANNOT[engine.name][ability]}")


def statuses(record):
    return [step.status for step in record.steps]


def test_values_parameters_modules_files_and_outputs_arrive(engine):
    text = """
        --- pipeline-parameters
        scale = 1
        --- step:make
        import os, helper
        rows = list(range(500))
        alias = rows
        def total():
            return sum(rows) * scale
        with open("input.txt") as source, open("made.txt", "w") as file:
            file.write(source.read().upper())
        first = os.getpid()
        print("made")
        --- step:use
        alias.append(helper.BONUS)
        result, apart = total(), int(os.getpid() != first)
        open("made.txt").read()
        --- pipeline-metrics
        result
        apart
        --- file:helper.py
        BONUS = 7
        --- file:input.txt
        abc
        """
    record = engine.succeed(text, {"scale": 2}, output=engine.folder.parent / "out.ipynb")

    has_main_line = engine.name in ("fork", "spawn")
    assert record.metrics == {"result": 2 * (sum(range(500)) + 7), "apart": int(not has_main_line)}
    texts = cell_texts(json.loads((engine.folder.parent / "out.ipynb").read_text()))
    assert (texts["c1"], texts["c2"]) == ("made\n", "'ABC\\n'")
    assert (engine.folder / "made.txt").read_text() == "ABC\n"
    report = Pipeline.open(engine.folder / "notebook.ipynb").report()
    assert sum(statement.seconds > 0 for statement in report.statements if statement.step == "use") == 3
    assert report.lineage[0].sources.parameters == {"scale": 2}
    assert next(each for each in report.statements if each.files_written).files_read == ["input.txt"]


def test_referenced_notebooks_run_in_place(engine):
    (engine.folder / "parts").mkdir()
    inner = "--- parameters\nscale = 1\n--- step:sum\ntotal = sum(rows) * scale\nprint(total)\n"
    write_notebook(engine.folder, f"{inner}--- pipeline-metrics\ntotal", "parts/inner.ipynb")
    write_notebook(engine.folder, "--- notebook:inner @inner.ipynb", "parts/outer.ipynb")
    text = """
        --- parameters
        scale = 2
        --- step:load
        rows = [1, 2]
        --- notebook:outer @parts/outer.ipynb
        --- step:sum
        total += 1
        --- pipeline-metrics
        total
        """
    record = engine.succeed(text, {"scale": 10}, output=engine.folder.parent / "out.ipynb")

    assert [step.name for step in record.steps] == ["load", "outer/inner/sum", "sum"]
    assert record.metrics == {"outer-inner-total": 30, "total": 31}
    assert cell_texts(json.loads((engine.folder.parent / "out.ipynb").read_text()))["c2"] == "30\n30"


def test_a_retry_is_made_and_a_failure_is_placed(engine, tmp_path):
    text = f"""
        --- step:flaky retry:1
        import os
        if not os.path.exists({str(tmp_path / "tried")!r}):
            os.mkdir({str(tmp_path / "tried")!r})
            raise OSError("not this time")
        divisor = 0
        --- step:broken
        print("dividing")
        result = 1 / divisor
        --- step:later
        print(result)
        """
    run = engine.prepare(text)
    record = run.execute()

    assert (record.status, statuses(record)) == ("failed", ["succeeded", "failed", "skipped"])
    broken = record.steps[1]
    assert (broken.error.kind, broken.error.cell, broken.error.line) == ("exception", "c1", 2)
    assert (run.folder / broken.logs[0] / "stdout.log").read_text() == "dividing\n"


def test_a_process_that_dies_is_a_failure_with_its_last_words(engine):
    record = engine.run("--- step:dies\nimport os\nos.write(2, b'last words')\nos._exit(3)")

    error = record.steps[0].error
    assert (record.status, error.kind, error.cell) == ("failed", "exit", "c0")
    assert (error.code, error.details) == ("exited-early", {"status": "3"})
    assert "status 3" in error.message
    assert "last words" in error.traceback


def test_a_value_that_cannot_be_saved_is_used_in_its_process_or_the_run_stops(engine):
    text = """
        --- step:make
        import helper
        numbers = helper.count()
        --- step:use
        first = next(numbers)
        --- pipeline-metrics
        first
        --- file:helper.py
        def count():
            yield 5
        """
    record = engine.run(text)

    if can(engine, "repair"):
        assert (record.status, record.metrics) == ("succeeded", {"first": 5})
    else:
        assert record.status == "failed"
        error = next(step.error for step in record.steps if step.error)
        assert (error.code, error.details["value"]) == ("unsaveable-value", "'numbers'")
        assert "'numbers'" in error.message


def test_only_what_changed_runs_again(engine):
    require(engine, "cache")
    text = """
        --- step:load
        rows = open("input.txt").read().split() * 100
        --- step:count
        count = len(rows) + {}
        --- pipeline-metrics
        count
        """
    (engine.folder / "input.txt").write_text("a b")
    engine.succeed(text.format(0))
    edited = engine.succeed(text.format(1))
    assert (statuses(edited), edited.metrics) == (["cached", "succeeded"], {"count": 201})

    (engine.folder / "input.txt").write_text("a b c")
    assert engine.succeed(text.format(1)).metrics == {"count": 301}


def test_a_step_is_stopped_at_its_runtime_limit(engine):
    require(engine, "limits")
    record = engine.run("--- step:slow limit:runtime:1s\nimport time\ntime.sleep(100)")

    assert record.status == "failed"
    assert record.steps[0].error.code == "runtime-limit"


def test_cancelling_ends_the_step_and_its_children(engine, tmp_path):
    text = f"""
        --- step:slow
        import os, subprocess
        child = subprocess.Popen(["sleep", "100"])
        with open({str(tmp_path / "draft")!r}, "w") as file:
            print(os.getpid(), child.pid, file=file)
        os.rename(file.name, {str(tmp_path / "pids")!r})
        child.wait()
        """
    run = engine.prepare(text)
    threading.Thread(target=lambda: wait_until((tmp_path / "pids").exists) and run.cancel()).start()
    record = run.execute()

    assert (record.status, statuses(record)) == ("cancelled", ["cancelled"])
    wait_until(lambda: not any(map(is_alive, (tmp_path / "pids").read_text().split())))
