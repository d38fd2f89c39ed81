"""The commands that need no cluster: their output, their exit statuses, and how they stop."""

import json
import os
import signal
import subprocess
import sys

import pytest

from kale_ext.cli.main import main, parse_arguments
from kale_ext.cli.run_options import run_options
from kale_ext.cli.tracebacks import short_traceback
from kale_ext.runs.options import option_fields
from support.live_server import wait_for
from support.notebooks import write_notebook

GOOD = """
--- pipeline-parameters
rate = 0.5
--- step:load
rows = [1, 2]
print("noise")
--- step:score
test_score = sum(rows) * rate
--- pipeline-metrics
print(test_score)
"""


@pytest.fixture
def command(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(name, text, *words):
        status = main([name, write_notebook(tmp_path, text).name, *words])
        out, err = capfd.readouterr()
        return status, json.loads(out) if "--json" in words else out, err

    return call


def test_a_traceback_keeps_the_users_lines_and_the_last_of_a_librarys():
    def frame(file):
        return f'  File "{file}", line 1, in f\n    f()\n'

    library = [frame(f"/env/site-packages/{name}/core.py") for name in ["pandas"] * 30 + ["numpy"] * 2]
    text = "".join(
        ["Traceback:\n", frame("<cell a>"), *library, frame("own.py"), "TypeError: two\n  lines\n"]
    )
    kept = [
        "Traceback:\n",
        frame("<cell a>"),
        "  ... 31 calls in pandas, numpy\n",
        library[-1],
        frame("own.py"),
    ]

    assert short_traceback(text) == [*"".join(kept).splitlines(), "TypeError: two", "  lines"]


def test_check(command):
    status, text, _ = command("check", GOOD)
    assert status == 0
    assert "after       load  (inferred) 'score' reads 'rows'" in text
    _, document, _ = command("check", GOOD, "--json")
    expected = {
        "name": "score",
        "cells": ["c2"],
        "ins": ["rows"],
        "outs": [],
        "parameters": ["rate"],
        "metrics": ["test-score"],
    }
    assert document["steps"][1].items() >= expected.items()


def test_run_prints_only_the_record_on_stdout(command):
    status, record, err = command("run", GOOD, "-p", "rate=2", "--json")
    assert (status, record["status"], record["parameters"], record["metrics"]) == (
        0,
        "succeeded",
        {"rate": 2.0},
        {"test-score": 6.0},
    )
    assert [(step["name"], step["status"]) for step in record["steps"]] == [
        ("load", "succeeded"),
        ("score", "succeeded"),
    ]
    assert "succeeded  score" in err


def test_a_failed_run_shows_the_line(command):
    status, record, err = command("run", "--- step:a\nx = {}\nx['key']", "--json")
    assert (status, record["status"]) == (1, "failed")
    assert record["steps"][0]["error"]["exception"] == "KeyError"
    assert "Step 'a' failed: KeyError: 'key'\n  cell 1, line 2: x['key']" in err


@pytest.mark.parametrize("name", ["check", "run", "compile"])
def test_a_notebook_with_errors_gives_status_one(command, name, tmp_path):
    status, document, _ = command(name, "--- step:a\nprint(nope)", "--json")
    assert (status, [found["code"] for found in document["diagnostics"]]) == (1, ["undefined-name"])
    assert not (tmp_path / ".kale").exists()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["-p", "rte=1"], "Did you mean 'rate'?"),
        (["-p", "rate=fast"], "takes a number"),
        (["-p", "rate"], "NAME=VALUE"),
        (["--engine", "steam"], "no engine 'steam'"),
        (["--output", "."], "is a folder"),
        (["--bogus"], "unrecognized"),
    ],
)
def test_wrong_usage_gives_status_two(command, words, said):
    status, document, err = command("run", GOOD, *words, "--json")
    assert status == 2
    assert said in document["error"]
    assert said in err


@pytest.mark.parametrize(
    ("words", "operation"),
    [(["run"], "run"), (["run", "--dry-run"], "preview"), (["sweep"], "sweep"), (["verify"], "verify")],
)
def test_every_run_option_has_a_flag_that_sets_it(words, operation):
    defaults = run_options(parse_arguments([*words, "nb.ipynb"]), operation)
    for field in option_fields(operation):
        assert (defaults[field.name] or None) == (field.option.default or None)
        value = [] if field.type is bool else ["a=2" if field.option.example else "2"]
        for flag in field.flags:
            spelled = flag.replace("--", "--no-") if field.option.default is True else flag
            options = run_options(parse_arguments([*words, "nb.ipynb", spelled, *value]), operation)
            assert [name for name in options if options[name] != defaults[name]] == [field.name], flag


def test_a_dry_run_lists_the_setup_and_the_steps_but_not_the_metrics(command):
    _, text, _ = command(
        "run", f"--- imports\nimport os\nos.makedirs('d', exist_ok=True)\n{GOOD}", "--dry-run"
    )
    assert [line.split()[1] for line in text.splitlines() if line.startswith("  runs")] == [
        "(setup)",
        "load",
        "score",
    ]


def test_an_absent_file_gives_status_two(capfd):
    assert main(["check", "absent.ipynb"]) == 2
    assert capfd.readouterr().err == "kale-ext: Cannot read absent.ipynb: No such file or directory.\n"


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_process(tmp_path, method, number):
    escapes = method == "fork" and sys.platform == "linux"
    text = f"""
    --- step:slow
    import os, signal, subprocess, time
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    child = subprocess.Popen(["sleep", "600"], start_new_session={escapes})
    open("draft", "w").write(f"{{os.getpid()}} {{child.pid}}")
    os.rename("draft", "pids")
    time.sleep(600)
    --- step:after prev:slow
    1
    """
    line = [sys.executable, "-m", "kale_ext", "run", write_notebook(tmp_path, text), "--json"]
    with subprocess.Popen(
        line, stdout=subprocess.PIPE, env={**os.environ, "KALE_EXT_START": method}
    ) as runner:
        wait_for((tmp_path / "pids").exists)
        pids = (tmp_path / "pids").read_text().split()
        assert all(map(is_alive, pids))
        runner.send_signal(number)
        printed = runner.stdout.read()
    wait_for(lambda: not any(map(is_alive, pids)))
    if number == signal.SIGINT:
        record = json.loads(printed)
        assert (runner.returncode, record["status"]) == (1, "cancelled")
        assert [step["status"] for step in record["steps"]] == ["cancelled", "cancelled"]


@pytest.mark.slow
@pytest.mark.parametrize(("number", "in_kernel"), [(signal.SIGINT, True), (signal.SIGTERM, False)])
def test_an_interrupted_verify_says_so_and_leaves_no_process(tmp_path, number, in_kernel):
    text = f"""
    --- step:slow
    import os, subprocess, sys, time
    if {in_kernel} or "kale_ext.worker.part_runner" in sys.modules:
        child = subprocess.Popen(["sleep", "600"])
        open("draft", "w").write(f"{{os.getpid()}} {{child.pid}}")
        os.rename("draft", "pids")
        time.sleep(600)
    """
    line = [sys.executable, "-m", "kale_ext", "verify", write_notebook(tmp_path, text), "--json"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as runner:
        wait_for((tmp_path / "pids").exists)
        pids = (tmp_path / "pids").read_text().split()
        runner.send_signal(number)
        out, err = runner.communicate()
    assert (runner.returncode, json.loads(out)) == (1, {"error": "Interrupted."})
    assert "Traceback" not in err
    wait_for(lambda: not any(map(is_alive, pids)))


def test_the_json_flag_may_be_abbreviated(command):
    assert json.loads(command("check", GOOD, "--js")[1])["steps"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_json_that_cannot_be_written(command, monkeypatch):
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        status, _, err = command("check", GOOD, "--js")
    assert (status, err) == (1, "kale-ext: Cannot write the JSON: No space left on device.\n")


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_closed_stream(command, monkeypatch, stream):
    with monkeypatch.context() as patch:
        patch.setattr(sys, stream, None)
        assert command("check", GOOD, "--js")[0] == 0
        getattr(sys, stream).close()


@pytest.mark.parametrize(("flags", "is_told"), [((), False), (("--isolated",), True)])
def test_shared_processes_are_mentioned_only_where_steps_would_run_apart(command, flags, is_told):
    _, _, told = command("run", "--- step:a\nlog = open('log', 'w')\n--- step:b\nlog.write('')", "-n", *flags)
    assert ("shares a process" in told) == is_told
