"""What `verify` makes of notebooks that change files, and what it leaves in their folder."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from kale_ext import Pipeline
from kale_ext.verify.verify import EFFECTS_NOTICE
from support.live_server import wait_for
from support.notebooks import write_notebook

pytestmark = pytest.mark.slow

IN_KERNEL = "'kale_ext.worker.part_runner' not in __import__('sys').modules"
"""Code that tells the reference kernel from a pipeline's worker, to make a real difference."""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "in.txt").write_text("input")
    return tmp_path / "work"


def verify(folder, text, **options):
    return Pipeline.open(write_notebook(folder, text)).verify(**options)


def test_both_runs_start_from_the_same_files_and_one_run_s_changes_stay(folder):
    (folder / "log.txt").write_text("old\n")
    (folder / "stale.txt").touch()
    with (folder / "huge.bin").open("wb") as huge:
        huge.truncate(50 << 30)
    text = f"""
    --- step:a
    import gzip, os, shutil, sqlite3, time
    print(os.getcwd(), sorted(os.listdir()))
    with open("log.txt", "a") as log:
        log.write("new\\n")
    os.mkdir("out")
    shutil.move("in.txt", "out/in.txt")
    os.rename("huge.bin", "out/huge.bin")
    os.remove("stale.txt")
    database = sqlite3.connect("runs.db")
    database.executescript("create table t(x); insert into t values (1);")
    database.close()
    !echo shell >> shell.txt
    os.chdir("out")
    with open("../../above.txt", "x"), open({str(folder.parent / "absolute.txt")!r}, "x"):
        pass
    with gzip.GzipFile("a.gz", "wb", mtime=time.time()) as packed:
        packed.write(b"same")
    """
    verdict = verify(folder, text)
    assert (verdict.differences, verdict.caveats, verdict.unsteady) == ((), (), ())
    assert (verdict.same, verdict.kernel_runs) == (True, 1)
    assert [(folder / name).read_text() for name in ("log.txt", "shell.txt", "out/in.txt")] == [
        "old\nnew\n",
        "shell\n",
        "input",
    ]
    with closing(sqlite3.connect(folder / "runs.db")) as database:
        assert database.execute("select * from t").fetchall() == [(1,)]
    assert verdict.effects.programs and verdict.effects.programs[0] in verdict.notices[-1]
    assert not list(folder.glob(".kale/verify/*/*"))


def test_real_differences_are_caught_and_what_varies_anyway_is_not_counted(folder):
    text = f"""
    --- step:a
    import os, pickle, sqlite3, time
    from pathlib import Path
    from IPython.display import HTML
    side = "kernel" if {IN_KERNEL} else "pipeline"
    os.mkdir("out")
    Path("in.txt").rename("out/in.txt")
    Path("pid.txt").write_text(str(os.getpid()))
    Path(f"out/{{side}}.txt").touch()
    Path("model.pkl").write_bytes(pickle.dumps(os.urandom(8)))
    os.makedirs(f"logs/{{time.time_ns()}}")
    Path(f"logs/{{time.time_ns()}}.log").touch()
    with open("log.txt", "a") as log:
        print("at", time.time(), file=log)
    database = sqlite3.connect("runs.db")
    database.executescript(f"create table t(x); insert into t values ('{{side}}');")
    database.close()
    HTML(f"<b>{{side}}</b>")
    """
    verdict = verify(folder, text)
    assert (verdict.same, verdict.caveats, verdict.kernel_runs) == (False, (), 4)
    found = {each.path: each for each in verdict.differences}
    assert list(found) == [None, "out/kernel.txt", "out/pipeline.txt", "pid.txt", "runs.db"]
    assert found[None].pipeline == "text/html: <b>pipeline</b>"
    assert (found["runs.db"].kernel, found["pid.txt"].step) == ("INSERT INTO \"t\" VALUES('kernel');", "a")
    assert {"log.txt", "model.pkl"} <= {each.path for each in verdict.unsteady}
    assert sorted(os.listdir(folder / "out")) == ["in.txt", "pipeline.txt"]
    assert (len(os.listdir(folder / "logs")), (folder / "log.txt").read_text().count("at")) == (2, 1)
    assert (folder / "pid.txt").read_text() == found["pid.txt"].pipeline
    (kept,) = folder.glob(".kale/**/kernel-files/pid.txt")
    assert kept.read_text() == found["pid.txt"].kernel


def test_the_notice_comes_first_and_the_connections_are_named(folder):
    told = []
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        text = f"--- step:a\nimport socket\nsocket.create_connection(('127.0.0.1', {port})).close()"
        verdict = verify(folder, text, tell=told.append)
    assert told[0] == verdict.notices[0] == EFFECTS_NOTICE
    assert (verdict.same, verdict.effects.connections) == (True, (f"127.0.0.1:{port}",))
    assert f"127.0.0.1:{port}" in told[-1]


WAITING = """
--- step:a
import os, time
os.remove("in.txt")
with open("out.txt", "a") as out:
    out.write("run")
time.sleep(1)
open("began", "w").close()
while not os.path.exists("go"):
    time.sleep(0.05)
"""


def test_what_the_user_edits_meanwhile_stays(folder):
    with ThreadPoolExecutor() as pool:
        verifying = pool.submit(verify, folder, WAITING)
        wait_for((folder / "began").exists)
        (folder / "out.txt").write_text("edited, ")
        (folder / "go").write_text("mine")
    verdict = verifying.result()
    assert (verdict.same, verdict.differences) == (False, ())
    assert ("edited-meanwhile", "out.txt") in [
        (each.code, os.path.basename(each.path)) for each in verdict.caveats
    ]
    assert [(folder / name).read_text() for name in ("out.txt", "go")] == ["edited, run", "mine"]


def stop_halfway(folder, number):
    line = [sys.executable, "-m", "kale_ext", "verify", write_notebook(folder, WAITING), "--json"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as runner:
        wait_for((folder / "began").exists)
        runner.send_signal(number)
        return runner.communicate()[0]


def test_an_interrupted_kernel_run_is_undone(folder):
    assert json.loads(stop_halfway(folder, signal.SIGINT)) == {"error": "Interrupted."}
    assert [(path.name, path.read_text()) for path in folder.glob("*.txt")] == [("in.txt", "input")]


def test_after_a_kill_the_next_verify_says_where_the_earlier_files_are(folder):
    stop_halfway(folder, signal.SIGKILL)
    (kept,) = folder.glob(".kale/verify/**/in.txt")
    notice = verify(folder, "--- step:a\nx = 1").notices[1]
    assert kept.read_text() == "input" and str(kept).partition("/before/")[0] in notice


def test_without_system_calls_python_s_writes_are_undone_and_a_program_s_are_reported(folder, monkeypatch):
    monkeypatch.setenv("KALE_EXT_WATCH", "audit")
    text = """
    --- step:a
    import os, sqlite3
    os.mkdir("out")
    os.rename("in.txt", "out/in.txt")
    sqlite3.connect("runs.db").execute("create table t(x)").connection.close()
    os.system("echo shell >> shell.txt")
    """
    verdict = verify(folder, text)
    assert (verdict.same, verdict.differences) == (False, ())
    assert [(each.code, each.path) for each in verdict.caveats] == [
        ("unwatched-change", str(folder / "shell.txt"))
    ]
