"""`kale-ext debug`, with commands on a pipe and at a terminal."""

import json
import subprocess

import pexpect
import pytest

from kale_ext import Pipeline
from kale_ext.model.errors import UsageError
from support.notebooks import write_notebook
from support.paths import KALE_EXT

TOKEN = "q7Zk29XbLm40PvTs81Wd"
FAILING = """
--- parameters
month = 1
password = "default-password"
--- step:load
import json, random
draw = random.random()
rows = [month, 2]
for turn in range(3):
    print("noise from above")
unsaved = iter(rows)
--- step:score

def parse(text):
    attempt = len(text)
    return json.loads(text)
print("drew", draw)
total = sum(rows) if month == 1 else parse("{")
"""


def debug(notebook, commands, *words):
    command = [KALE_EXT, "debug", notebook, *words]
    return subprocess.run(command, input=commands, capture_output=True, text=True, timeout=90)


def stored(folder):
    files = (path for name in ("cache", "runs", "blobs") for path in (folder / ".kale" / name).rglob("*"))
    return {path: path.read_bytes() for path in files if path.is_file()}


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    pipeline = Pipeline.open(write_notebook(tmp_path_factory.mktemp("failed"), FAILING))
    assert pipeline.run({"month": 7, "password": TOKEN}).status == "failed"
    return pipeline


@pytest.mark.slow
def test_a_failed_step_gets_the_inputs_of_its_run_and_stores_nothing(failed):
    before = stored(failed.path.parent)
    done = debug(failed.path, "p attempt, rows, turn\np unsaved\n!rows.append(3)\ndown\nq\n")
    assert done.returncode == 1
    assert "Parameters: month=7 password='[secret]'" in done.stderr
    assert failed.logs("score").steps[0].stdout in done.stdout  # The unseeded draw is the run's.
    assert "> <cell 3>(4)parse()" in done.stdout
    assert "  4 ->     return json.loads(text)" in done.stdout
    assert "(Pdb) p attempt, rows, turn\n(1, [7, 2], 2)\n" in done.stdout
    assert "'unsaved' is not defined\nA cached step above has not saved" in done.stdout
    assert "json/__init__.py" in done.stdout.partition("(Pdb) down")[2]
    assert "noise" not in done.stdout + done.stderr
    assert stored(failed.path.parent) == before


def test_which_step_and_parameters_are_taken(failed):
    session = failed.prepare_debug()
    assert (session.step, session.run.id, session.parameters["month"]) == ("score", failed.runs()[0].id, 7)
    assert "secret 'password' is not stored" in session.notices[0]
    assert failed.prepare_debug("load", {"month": "3"}).parameters["month"] == 3
    assert failed.prepare_debug("load", run=False).parameters["month"] == 1
    with pytest.raises(UsageError, match="Name a step"):
        failed.prepare_debug(run=False)
    with pytest.raises(UsageError, match=r"no step 'scoer'.*'score'"):
        failed.prepare_debug("scoer")


@pytest.mark.slow
def test_stepping_from_a_breakpoint_with_a_secret_and_json(tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", TOKEN)
    text = """
    --- step:load
    import os
    breakpoint()
    x = 1
    --- step:score
    os.system("echo child $API_TOKEN")
    breakpoint()
    y = x + 1
    ---
    print("y is", y, os.environ["API_TOKEN"])
    """
    done = debug(write_notebook(tmp_path, text), "n\n!x = 41\nn\nc\n", "score", "--json")
    outcome = json.loads(done.stdout)
    assert (done.returncode, outcome["status"], outcome["stops"]) == (0, "succeeded", 3)
    assert "> <cell 3>(1)<module>()" in done.stderr
    assert "child [secret]" in done.stderr
    assert "y is 42 [secret]" in done.stderr


@pytest.mark.slow
def test_ctrl_c_and_ctrl_d_at_a_terminal(tmp_path):
    text = """
    --- step:wait
    import time
    try:
        breakpoint()
    except Exception:
        pass
    print("wait" + "ing")
    while True: time.sleep(0.02)
    """
    arguments = ["debug", str(write_notebook(tmp_path, text)), "wait"]
    session = pexpect.spawn(KALE_EXT, arguments, timeout=90, encoding="utf-8")
    session.expect_exact("(Pdb) ")
    session.sendline("c")
    session.expect_exact("waiting")
    session.sendintr()
    session.expect(r"(?s)KeyboardInterrupt.*\(Pdb\) ")
    session.sendeof()
    session.expect_exact("was interrupted")
    session.expect(pexpect.EOF)
    session.close()
    assert session.exitstatus == 1


def test_the_kernel_is_the_projects_unless_one_is_given(tmp_path):
    pipeline = Pipeline.open(write_notebook(tmp_path, "--- step:only\nn = 1"))
    (tmp_path / "pyproject.toml").write_text('[tool.kale-ext]\nkernel = "of-the-project"\n')
    with pytest.raises(UsageError, match="of-the-project"):
        pipeline.prepare_debug("only")
    assert pipeline.prepare_debug("only", kernel="python3").step == "only"
