"""`run --log-output`, the status lines and `logs`, with real runs."""

import json
import re
import subprocess

import pexpect
import pytest

from kale_ext import Pipeline
from kale_ext.cli.main import main
from support.notebooks import write_notebook
from support.paths import KALE_EXT

TOKEN = "q7Zk29XbLm40PvTs81Wd"
NOISY = """
--- step:load
import logging
print("out")
logging.warning("logged")
print("no break", end="")
rows = 1
--- step:score retry:1
print("trying")
raise ValueError(rows)
"""
# The step ends only when the test has seen its output.
WAITING = """
--- file:conf/prod.env
API_TOKEN=%s
--- step:load
import os, subprocess, time
os.environ["API_TOKEN"] = open("conf/prod.env").read().strip().partition("=")[2]
subprocess.run("echo child $API_TOKEN", shell=True)
while not os.path.exists(%r):
    time.sleep(0.02)
print("done")
"""


@pytest.fixture
def command(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: (main(words), *capfd.readouterr())


def labelled(text):
    return [line for line in text.splitlines() if line.startswith("[")]


def test_the_lines_of_a_failed_run_and_of_a_cached_step(tmp_path, command):
    write_notebook(tmp_path, NOISY, "my nb.ipynb")
    load = ["[load] out", "[load] WARNING:root:logged", "[load] no break"]
    for _ in range(2):
        status, out, err = command("run", "my nb.ipynb", "--log-output", "--json")
        assert (status, labelled(err)[:4]) == (1, [*load, "[score] trying"])
        assert labelled(err)[-1] == "[score, attempt 2] trying"
    record = json.loads(out)
    assert record["steps"][0]["status"] == "cached"
    for name in ("logs", "debug"):
        assert f"kale-ext {name} 'my nb.ipynb' score --run {record['id']}\n" in err

    status, out, err = command("logs", "my nb.ipynb")
    assert (status, labelled(out)[:3], err) == (0, load, f"Run {record['id']}: failed. ValueError: 1\n")
    assert "[score, attempt 2] ValueError: 1" in labelled(out)
    assert command("logs", "my nb.ipynb", "load", "--follow")[1] == "out\nWARNING:root:logged\nno break\n"
    step = json.loads(command("logs", "my nb.ipynb", "--run", record["id"][-6:], "--json")[1])["steps"][0]
    assert (step["status"], step["stdout"], step["stderr"]) == (
        "cached",
        "out\nno break\n",
        "WARNING:root:logged\n",
    )
    pipeline = Pipeline.open("my nb.ipynb")
    assert pipeline.logs("load").steps[0].text == step["text"]
    assert [line.text for line in pipeline.follow_logs("load")] == step["text"].splitlines()
    status, _, err = command("logs", "my nb.ipynb", "laod")
    assert (status, "'load'" in err) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--engine", "dask", "-j", "1"]], ids=["local", "dask"])
def test_output_is_live_and_masked_in_the_run_and_in_another_process(tmp_path, flags):
    (folder := tmp_path / "project").mkdir()
    notebook = write_notebook(folder, WAITING % (TOKEN, str(tmp_path / "seen")))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([KALE_EXT, "run", notebook, "--log-output", *flags], **pipes) as run:
        try:
            assert next(line for line in run.stderr if line.startswith("[")) == "[load] child [secret]\n"
            follower = subprocess.Popen([KALE_EXT, "logs", notebook, "--follow"], **pipes)
            first = follower.stdout.readline()
        finally:
            (tmp_path / "seen").touch()
        assert (first, follower.communicate()[0]) == ("[load] child [secret]\n", "[load] done\n")
        assert (labelled(run.stderr.read()), run.wait(), follower.returncode) == (["[load] done"], 0, 0)


@pytest.mark.slow
def test_a_narrow_terminal_shows_the_last_line_and_a_widgets_bar(tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    text = """
    --- step:train
    import os, time
    from tqdm.auto import tqdm
    def wait(name):
        while not os.path.exists(name):
            time.sleep(0.02)
    print("\\x1b[2Jepoch 1", "x" * 50)
    wait("one")
    bar = tqdm(total=4, initial=1)
    wait("two")
    """
    run = pexpect.spawn(
        KALE_EXT, ["run", str(write_notebook(tmp_path, text))], dimensions=(24, 40), timeout=90
    )
    run.expect(rb"  train: epoch 1 x{22}\r\n  \[0/1\] running train")
    assert b"\x1b[2J" not in run.before
    (tmp_path / "one").touch()
    run.expect_exact("  train: 25%|##--------| 1/4")
    (tmp_path / "two").touch()
    run.expect(pexpect.EOF)
    run.close()
    assert run.exitstatus == 0
    assert re.search(rb"\x1b\[K[^\n]*succeeded", run.before)


@pytest.mark.slow
def test_failed_setup_code_is_named_once(tmp_path, capsys):
    text = "--- imports\nimport os; os.stat('missing')\n--- step:a\nn = 1\n--- functions\nos.stat('.')\n"
    notebook = write_notebook(tmp_path, f"{text}--- step:b\nm = n")
    assert main(["run", str(notebook)]) == 1
    ends = re.findall(r"^  (failed|skipped) +(\S+)", capsys.readouterr().err, re.MULTILINE)
    assert sorted(ends) == [("failed", "(setup)"), ("skipped", "a"), ("skipped", "b")]
