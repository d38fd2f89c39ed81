"""Runs and sweeps through a real Slurm on loopback."""

import fcntl
import json
import re
import signal
import subprocess
import threading
from contextlib import contextmanager

import psutil
import pytest

from kale_ext import Pipeline, UsageError
from support.clusters import is_alive, wait_until
from support.notebooks import write_notebook
from support.paths import KALE_EXT
from support.slurm import configure_dask, running_slurm
from support.sweeping import search, space

pytestmark = pytest.mark.slow

ON_SLURM = ["--engine", "dask", "--cluster", "mine", "--json"]
SLEEPS_ONCE = """
    --- step:work
    import os, time
    if not os.path.exists("started"):
        with open("draft", "w") as file:
            print(os.environ["SLURM_JOB_ID"], os.getpid(), file=file)
        os.rename("draft", "started")
        time.sleep(200)
    """


@pytest.fixture(scope="module")
def daemons():
    with running_slurm() as slurm:
        yield slurm


@pytest.fixture
def slurm(daemons, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", daemons.variables["SLURM_CONF"])
    yield daemons
    left = daemons.queue()
    daemons.cancel_all()
    assert left == []
    wait_until(lambda: not daemons.job_processes())


@pytest.fixture
def folder(tmp_path):
    """The notebook's folder, whose name means something to both the shell and sbatch."""
    (folder := tmp_path / "it's 100%j $(true)").mkdir()
    return folder


@pytest.fixture
def notebook(slurm, tmp_path, folder, monkeypatch):
    def write(text, cluster=None, **settings):
        configure_dask(tmp_path / "dask", monkeypatch, mine=cluster or {})
        return write_notebook(folder, text, **settings)

    return write


@contextmanager
def command(*words):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([KALE_EXT, *words, *ON_SLURM], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def result_of(process):
    out, err = process.communicate(timeout=90)
    assert process.returncode == 0, out + err
    return json.loads(out)


def job_files(folder):
    return sorted(path.name for path in (folder / ".kale/slurm").iterdir())


def started(folder):
    wait_until((folder / "started").exists)
    return (folder / "started").read_text().split()


def test_a_notebook_runs_in_a_job_that_has_what_its_steps_need(notebook, slurm, folder):
    path = notebook(
        """
        --- file:click.py
        raise SystemExit("The Dask worker imported a file beside the notebook.")
        --- step:load limit:memory:2Gi limit:runtime:1h
        numbers = list(range(10))
        --- step:fit limit:cpu:2 limit:nvidia.com/gpu:1
        total = sum(numbers)
        --- pipeline-metrics
        total
        """
    )
    with command("run", path) as process:
        assert result_of(process)["metrics"] == {"total": 45}
    [log] = job_files(folder)
    job = slurm.job(log.removesuffix(".log"))
    asked = [job[field] for field in ("NumCPUs", "MinMemoryNode", "TimeLimit", "TresPerNode")]
    assert asked == ["2", "2.50G", "01:05:00", "gres:gpu:1"]
    assert sorted(each.name for each in folder.iterdir()) == [".kale", "click.py", "notebook.ipynb"]

    again = Pipeline.open(path).run(engine="dask", cluster="mine")
    assert [step.status for step in again.steps] == ["cached", "cached"]
    assert len(job_files(folder)) == 2


def test_a_sweep_spreads_over_the_jobs_of_one_cluster(notebook, folder):
    """A trial takes a whole worker. All but the first, which runs alone, wait until two have started."""
    text = """
        --- pipeline-parameters
        x = 0
        --- step:fit limit:cpu:4 effects:independent
        import fcntl, os
        print(f"in job {os.environ['SLURM_JOB_ID']}", flush=True)
        if x:
            with open("gate") as gate:
                fcntl.flock(gate, fcntl.LOCK_SH)
        loss = (x - 2) ** 2
        --- pipeline-metrics
        loss
        """

    def jobs_with_trials():
        logs = folder.glob(".kale/runs/*/*/stdout.log")
        return sorted({f"{job}.log" for log in logs for job in re.findall(r"job (\d+)", log.read_text())})

    metadata = search(space("x", "int", min=0, max=3), maxTrialCount=4, parallelTrialCount=3)
    path = notebook(text, {"max-jobs": 2}, katib_metadata=metadata)
    with (folder / "gate").open("w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        with command("sweep", path) as process:
            wait_until(lambda: len(jobs_with_trials()) == 2)
            gate.close()
            sweep = result_of(process)
    assert [trial["status"] for trial in sweep["trials"]] == ["Succeeded"] * 4
    assert job_files(folder) == jobs_with_trials()


@pytest.mark.parametrize(
    ("cluster", "said"),
    [
        ({"queue": "absent"}, r"(?s)Slurm refused a job.*sbatch: error: invalid partition specified: absent"),
        ({"queue": "short"}, r"will not start job \d+ \(Partition(TimeLimit|Config)\)"),
        ({"job-script-prologue": ["echo no such module >&2; exit 3"]}, r"\(FAILED\).*\nno such module"),
    ],
    ids=["refused", "never-starts", "dies-at-start"],
)
def test_a_job_that_brings_no_worker_stops_the_run_with_the_reason(notebook, cluster, said):
    pipeline = Pipeline.open(notebook("--- step:a\nx = 1", cluster))
    with pytest.raises(UsageError, match=said):
        pipeline.run(engine="dask", cluster="mine")
    assert [cause.code for cause in pipeline.diagnose().causes] == ["dask-no-worker"]


def test_ctrl_c_ends_a_running_step_and_its_job_and_meanwhile_all_is_private(notebook, slurm, folder):
    with command("run", notebook(SLEEPS_ONCE)) as process:
        job, pid = started(folder)
        assert slurm.queue() == [job]
        [credentials] = (folder / ".kale/slurm").glob("credentials-*")
        assert {path.stat().st_mode & 0o077 for path in (credentials, *credentials.iterdir())} == {0}
        listening = [
            each for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN"
        ]
        script = slurm.command("scontrol", "write", "batch_script", job, "-")
        assert [f"tls://127.0.0.1:{each.laddr.port} " in script for each in listening] == [True]

        process.send_signal(signal.SIGINT)
        assert json.loads(process.communicate(timeout=60)[0])["status"] == "cancelled"
    assert (slurm.queue(), job_files(folder), is_alive(pid)) == ([], [f"{job}.log"], False)


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name
)
def test_a_run_says_why_it_waits_and_a_signal_takes_its_job_from_the_queue(notebook, slurm, folder, number):
    path = notebook("--- step:a\nx = 1", {"job-extra-directives": ["--hold"]})
    with command("run", path) as process:
        assert "(JobHeldUser)" in next(line for line in process.stderr if "waiting in the queue" in line)
        assert len(slurm.queue("pending")) == 1
        process.send_signal(number)
        process.communicate(timeout=60)
    if number == signal.SIGKILL:
        wait_until(lambda: not slurm.queue())
    assert (slurm.queue(), job_files(folder)) == ([], [])


def test_a_step_whose_job_is_cancelled_runs_again_in_a_new_one(notebook, slurm, folder):
    threading.Thread(target=lambda: slurm.command("scancel", started(folder)[0]), daemon=True).start()
    record = Pipeline.open(notebook(SLEEPS_ONCE)).run(engine="dask", cluster="mine")
    assert (record.status, len(job_files(folder))) == ("succeeded", 2)
    assert [failure.code for failure in record.steps[0].retried] == ["dask-worker-lost"]


def test_an_exceeded_wall_time_fails_the_step_and_is_diagnosed(notebook, slurm, folder, monkeypatch):
    monkeypatch.setattr("kale_ext.executors.dask.slurm.jobs._FRESH_SECONDS", 600)  # However slow the start

    def end_its_time():  # Slurm looks at the times twice a minute.
        slurm.command("scontrol", "update", f"job={started(folder)[0]}", "EndTime=now+2")

    threading.Thread(target=end_its_time, daemon=True).start()
    pipeline = Pipeline.open(notebook(SLEEPS_ONCE))
    [step] = pipeline.run(engine="dask", cluster="mine").steps
    assert (step.status, step.attempts, step.error.code) == ("failed", 1, "slurm-time-limit")
    assert "jobqueue.mine.walltime" in step.error.message
    assert [cause.code for cause in pipeline.diagnose().causes] == ["slurm-time-limit"]
