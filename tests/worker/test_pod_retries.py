"""`retry:` in a pod, and what a failed task leaves in its log."""

import pytest

from support.pods import pods_in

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
    assert "Retry 1 of 1 of step 'flaky', in a new process" in log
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
        assert "No retry of step 'flaky': the failed try may have changed" in capsys.readouterr().err
    else:
        assert pods(text) == {"total": 11}


def test_each_try_has_the_runtime_limit(pods):
    with pytest.raises(SystemExit, match="its runtime limit is 1s"):
        pods("--- step:a retry:1 limit:runtime:1s\nimport signal\nsignal.pause()")
