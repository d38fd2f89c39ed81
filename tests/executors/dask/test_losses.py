"""Dask workers, Dask schedulers and runs that die or freeze."""

import os
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import psutil
import pytest
from distributed import Client

from kale_ext import Pipeline
from support.clusters import Cluster, is_alive, wait_until
from support.notebooks import write_notebook

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("engine", ["dask-folder"], indirect=True)]

# The lock is held by the step and by a grandchild in a session of its own, so a second copy would fail.
LOCKED = """
    --- step:work
    import fcntl, os, subprocess, time
    def work():
        with open("lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.exists("first"):
                return 42
            child = subprocess.Popen(["sleep", "200"], pass_fds=[lock.fileno()], start_new_session=True)
            with open("draft", "w") as file:
                print(os.environ["WORKER"], os.getpid(), child.pid, file=file)
            os.rename("draft", "first")
            time.sleep(200)
    answer = work()
    --- pipeline-metrics
    answer
    """


def first_copy(folder):
    wait_until((folder / "first").exists)
    worker, *pids = (folder / "first").read_text().split()
    return worker, pids


@pytest.mark.parametrize(
    ("signal_number", "lease"), [(signal.SIGKILL, 600), (signal.SIGSTOP, 6)], ids=["killed", "frozen"]
)
def test_a_lost_worker_costs_a_retry_and_never_two_live_copies(
    engine, tmp_path, monkeypatch, signal_number, lease
):
    monkeypatch.setenv("KALE_EXT_DASK_LEASE", str(lease))
    with Cluster(tmp_path) as cluster:
        run = engine.prepare(LOCKED, scheduler=cluster.start(a=["--no-nanny"], b=["--no-nanny"]).address)
        kill_worker = lambda: os.kill(cluster.workers[first_copy(engine.folder)[0]].pid, signal_number)  # noqa: E731
        threading.Thread(target=kill_worker).start()
        record = run.execute()

        assert (record.status, record.metrics) == ("succeeded", {"answer": 42})
        assert record.steps[0].attempts == 2
        assert Pipeline.open(run.request.notebook).diagnose().causes == []
        assert [failure.code for failure in record.steps[0].retried] == ["dask-worker-lost"]
        assert "died or was cut off" in " ".join(record.notices)
        assert not any(map(is_alive, first_copy(engine.folder)[1]))
        assert len(list(run.folder.glob("*-work*/manifest.json"))) == 1


def kill_below_nanny(folder, cluster):
    step = psutil.Process(int(first_copy(folder)[1][0]))
    next(p for p in step.parents() if p.ppid() == cluster.workers["a"].pid).kill()


def run_and_lose(engine, cluster, code, after=""):
    """Run LOCKED with `code` before its work, and kill its worker once."""
    text = LOCKED.replace("step:work", "step:work limit:at-a:1")
    text = text.replace("answer = work()", f"{code}\n    answer = work(){after}")
    threading.Thread(target=kill_below_nanny, args=(engine.folder, cluster)).start()
    record = engine.run(text)
    with Client(cluster.address, set_as_default=False) as client:
        client.wait_for_workers(2)  # For the tests that follow
    return record


def test_a_lost_step_that_has_written_to_a_database_is_not_repeated(engine, cluster):
    (engine.folder / "db.py").write_text("import sqlite3\nrows = sqlite3.connect('rows.db')")
    insert = "create table if not exists t (n); insert into t values (1)"
    record = run_and_lose(engine, cluster, f"import db; db.rows.executescript({insert!r})")

    assert (record.status, record.steps[0].attempts) == ("failed", 1)
    assert "rows.db" in record.steps[0].error.details["effect"]
    with closing(sqlite3.connect(engine.folder / "rows.db")) as rows:
        assert rows.execute("select n from t").fetchall() == [(1,)]


def test_a_lost_step_is_not_repeated_on_a_file_that_it_has_read_and_changed(engine, cluster):
    (count := engine.folder / "count").write_text("1")
    code = "from pathlib import Path; Path('count').write_text(str(int(Path('count').read_text()) + 1))"
    record = run_and_lose(engine, cluster, code)

    assert (record.status, count.read_text()) == ("failed", "2")
    assert "had changed count after reading it" in record.steps[0].error.message


def test_a_step_fails_if_it_reads_what_a_lost_step_has_appended_twice(engine, cluster):
    after = "\n    --- step:read prev:work\n    lines = open('log').read()"
    work, read = run_and_lose(engine, cluster, "print(1, file=open('log', 'a'), flush=True)", after).steps

    assert (work.status, work.attempts) == ("succeeded", 2)
    assert (read.error.code, read.error.details) == ("file-conflict", {"file": "log"})


@pytest.mark.parametrize("victim", ["worker", "scheduler"])
def test_a_cluster_that_is_gone_fails_the_step_instead_of_waiting(engine, tmp_path, monkeypatch, victim):
    monkeypatch.setenv("KALE_EXT_DASK_LEASE", "4")
    monkeypatch.setenv("KALE_EXT_DASK_WAIT", "1")
    with Cluster(tmp_path) as cluster:
        run = engine.prepare(LOCKED, scheduler=cluster.start(a=["--no-nanny"]).address)
        process = cluster.scheduler if victim == "scheduler" else cluster.workers["a"]
        threading.Thread(target=lambda: first_copy(engine.folder) and process.kill()).start()
        record = run.execute()

        assert record.status == "failed"
        assert record.steps[0].error.code == "dask-no-worker"
        (cause,) = Pipeline.open(run.request.notebook).diagnose().causes
        assert (cause.code, cause.step) == ("dask-worker-lost", "work")
        assert "dask-no-worker" in [effect.code for effect in cause.chain]
        assert not any(map(is_alive, first_copy(engine.folder)[1]))


def test_the_death_of_the_runs_process_stops_the_step(engine, tmp_path):
    # Not on the shared cluster, whose workers would serve this run until its long lease ends.
    with Cluster(tmp_path) as cluster:
        options = ["--engine", "dask", "--scheduler", cluster.start(a=["--no-nanny"]).address]
        command = [sys.executable, "-m", "kale_ext", "run", write_notebook(engine.folder, LOCKED), *options]
        with subprocess.Popen(command, env=os.environ | {"KALE_EXT_DASK_LEASE": "100"}) as run_process:
            try:
                _, pids = first_copy(engine.folder)
            finally:
                run_process.kill()

        wait_until(lambda: not any(map(is_alive, pids)))
