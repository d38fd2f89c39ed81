"""`retry:` in a pod, and what a failed task leaves in its log."""

import re

import pytest

from kale_ext import Pipeline
from support.notebooks import write_notebook
from support.pods import bundle_for, logged_failure, pods_in

pytestmark = pytest.mark.slow

# Each try adds a mark to a file in the pod, and the first one fails.
FAILS_ONCE = """
    with open("tries", "a") as file:
        file.write("x")
    if open("tries").read() == "x":
        FAIL
"""


@pytest.fixture
def pods(tmp_path):
    return pods_in(tmp_path)


def test_a_retry_has_its_inputs_as_they_were_and_passes_on_the_failed_trys_files(pods, capsys):
    logged = pods("""
        --- step:make group:g
        rows = [1]
        --- step:flaky group:g retry:1
        import os
        rows.append(2)
        if not os.path.exists("download"):
            with open("download", "w") as file:
                file.write("abc")
            os._exit(3)
        --- step:last
        total = 10 * len(rows) + len(open("download").read())
        --- pipeline-metrics
        total
        """)
    assert logged == {"total": 23}
    log = capsys.readouterr().err
    assert re.search(r"Step 'flaky' failed: .* Retry 1 of 1\.\n", log)
    assert log.count("Running step 'make'") == 2


def test_retries_end_and_the_log_has_what_the_report_would_show(pods, capsys):
    with pytest.raises(SystemExit, match=r"Failed: step 'a' in cell c1.*ZeroDivisionError"):
        pods("--- step:a retry:2\n6 * 7\n---\n1 / 0")
    log = capsys.readouterr().err
    assert log.count("Running step 'a'") == 3
    assert log.endswith("Cell c0 displayed:\n| 42\n")


@pytest.mark.parametrize("change", ["", "rows.append(2); "])
def test_an_earlier_steps_outside_effect_is_not_repeated(pods, capsys, change):
    text = f"""
    --- step:send group:g
    with open("sent", "a") as out:
        out.write("x")
    rows = [1]
    --- step:flaky group:g retry:1{FAILS_ONCE.replace("FAIL", change + "raise OSError")}
    total = 10 * len(rows) + len(open("sent").read())
    --- pipeline-metrics
    total
    """
    if change:
        with pytest.raises(SystemExit, match="OSError"):
            pods(text)
        assert "Step 'flaky' is not tried again: it may have changed" in capsys.readouterr().err
    else:
        assert pods(text) == {"total": 11}


def test_a_pod_that_argo_repeats_runs_no_cells(pods, tmp_path, monkeypatch, capsys):
    text = f"--- step:send\nwith open({str(tmp_path / 'sent')!r}, 'a') as out: out.write('x')"
    monkeypatch.setenv("KALE_EXT_NODE", "p-x7k21(0).root(0).send-1-step(0).executor(0)")
    pods(text)
    for node in ("root(0).send-step(0).executor(1)", "root(1).send-step(0).executor(0)"):
        monkeypatch.setenv("KALE_EXT_NODE", f"p-x7k21(0).{node}")
        with pytest.raises(SystemExit, match="Argo has started this task again"):
            pods(text)
        assert logged_failure(capsys)["code"] == "pod-lost"
    assert (tmp_path / "sent").read_text() == "x"


def test_each_try_has_its_own_steps_runtime_limit(pods, capsys):
    text = "--- step:a group:g limit:runtime:8s\nimport signal\n"
    with pytest.raises(SystemExit, match="its runtime limit is 1s"):
        pods(f"{text}--- step:b group:g retry:1 limit:runtime:1s\nsignal.pause()")
    assert capsys.readouterr().err.count("Running step 'b'") == 2


@pytest.mark.parametrize(
    ("tags", "deadline"), [("limit:runtime:20s", "30"), ("limit:runtime:20s retry:2", "90"), ("", None)]
)
def test_a_groups_deadline_leaves_each_step_its_time(tmp_path, tags, deadline):
    text = f"--- step:a group:g limit:runtime:10s\nx = 1\n--- step:b group:g {tags}\ny = 2"
    task, _ = bundle_for(Pipeline.open(write_notebook(tmp_path, text))).tasks
    assert task.options.limits.get("runtime") == deadline
    assert task.job.runtimes[task.job.parts[0].id] == 10
