"""How the jobs follow the demand, over more time than a test with a real Slurm could take."""

import time

import pytest

from kale_ext import UsageError
from kale_ext.executors.dask.plugin import BYTES, MILLICORES
from kale_ext.executors.dask.slurm.commands import JobStatus, SlurmError
from kale_ext.executors.dask.slurm.demand import Demand, workers_for
from kale_ext.executors.dask.slurm.jobs import MAX_FAILED_STARTS, SlurmJobs
from kale_ext.executors.dask.slurm.settings import Settings

SECTION = {"job-cpu": 1, "job-mem": "1G", "walltime": "30:00", "queue": None}


class Queue:
    """Stands in for Slurm's commands and for the Dask scheduler. Job N runs the worker w-N."""

    name = "w"

    def __init__(self, logs):
        self.logs, self.known, self.refusal = logs, {}, None
        self.wanted, self.tasks, self.now = 0, {}, time.monotonic()
        settings = Settings("mine", SECTION, cores=1, memory=1, gpus=0, max_jobs=3)
        self.jobs = SlurmJobs(settings, self, str, lambda: Demand(self.wanted, self.tasks))

    def submit(self, script):
        if self.refusal:
            raise SlurmError(self.refusal)
        self.known[job := str(len(self.known))] = JobStatus("PENDING", "Priority")
        return job

    def statuses(self):
        return self.known

    def cancel(self, job):
        if not self.known[job].has_ended:
            self.known[job] = JobStatus("CANCELLED")

    def log_of(self, job):
        return self.logs / job

    def after(self, seconds, wanted, **tasks):
        """The jobs that are in the queue after this time. `tasks` are by worker, as in w0=["a"]."""
        self.wanted, self.tasks = wanted, {f"w-{name[1:]}": frozenset(keys) for name, keys in tasks.items()}
        for _ in range(seconds):
            self.now += 1
            self.jobs.adapt(self.now)
        return [job for job, status in self.known.items() if not status.has_ended]


@pytest.fixture
def queue(tmp_path):
    return Queue(tmp_path)


@pytest.mark.parametrize(
    ("tasks", "workers"),
    [
        ([], 0),
        ([{}] * 5, 2),
        ([{MILLICORES: 500}] * 8, 2),
        ([{MILLICORES: 3000}] * 4, 4),
        ([{MILLICORES: 1000, BYTES: 5}] * 3, 2),
        ([{"GPU": 1, "db": 1}] * 2, 2),
    ],
)
def test_the_demand_goes_by_the_scarcest_resource(tasks, workers):
    assert workers_for(tasks, {MILLICORES: 4000, BYTES: 10, "GPU": 1}) == workers


def test_the_cluster_grows_from_zero_to_its_maximum_and_shrinks_again(queue):
    assert queue.after(5, wanted=0) == []
    assert queue.after(5, wanted=1) == ["0"]
    assert queue.after(5, wanted=9, w0=["a"]) == ["0", "1", "2"]
    assert queue.after(30, wanted=1, w0=[], w1=["b"]) == ["0", "1", "2"]
    assert queue.after(40, wanted=1, w0=[], w1=["b"]) == ["1"]
    assert queue.after(70, wanted=0, w1=["keeps a value"]) == ["1"]
    assert queue.after(70, wanted=0, w1=[]) == []
    assert queue.after(1, wanted=1) == ["3"]


def test_each_reason_for_waiting_is_told_once(queue):
    told = []
    for reason in ("Priority", "Priority", "Resources", "None"):
        queue.after(1, wanted=1)
        queue.known["0"] = JobStatus("PENDING", reason)
        queue.after(5, wanted=1)
        queue.jobs.while_waiting(5, told.append)
    assert ["(Priority)" in told[0], "(Resources)" in told[1], len(told)] == [True, True, 2]


def test_a_limit_on_the_number_of_jobs_does_not_stop_the_run(queue):
    queue.after(1, wanted=1)
    queue.refusal = "QOSMaxSubmitJobPerUserLimit"
    assert queue.after(10, wanted=3) == ["0"]
    queue.jobs.while_waiting(10, print)
    queue.refusal = None
    assert queue.after(70, wanted=2) == ["0", "1"]


def test_a_broken_node_is_tried_only_a_few_times_and_a_frozen_worker_loses_its_job(queue):
    queue.after(1, wanted=1)
    queue.after(1, wanted=1, w0=["a"])
    for _ in range(MAX_FAILED_STARTS):
        [job] = queue.after(20, wanted=1)
        queue.known[job] = JobStatus("FAILED")
        queue.log_of(job).write_text("no such module\n")
    assert queue.after(20, wanted=1) == []
    with pytest.raises(UsageError, match=r"job 3 ended \(FAILED\).*\nno such module"):
        queue.jobs.while_waiting(1, print)


def test_a_frozen_worker_that_dask_still_lists_is_replaced(queue):
    queue.after(1, wanted=1)
    queue.after(1, wanted=1, w0=["a"])
    queue.jobs.discard("w-0")
    assert queue.after(20, wanted=1, w0=["a"]) == ["1"]


def test_a_worker_that_cannot_be_used_does_not_keep_the_run_waiting(queue):
    queue.now -= 100
    queue.after(1, wanted=1)
    queue.after(1, wanted=1, w0=[])
    queue.jobs.while_waiting(1, print)
    with pytest.raises(UsageError, match="has joined, and cannot run the step"):
        queue.jobs.while_waiting(90, print)


@pytest.mark.parametrize(
    ("earlier", "status", "log", "code"),
    [
        (1, JobStatus("TIMEOUT"), "", "slurm-time-limit"),
        (1500, JobStatus("TIMEOUT"), "", "dask-worker-lost"),
        (1500, JobStatus("OUT_OF_MEMORY"), "", "slurm-memory-limit"),
        (1, JobStatus("FAILED"), "slurmstepd: error: Detected 1 oom-kill event(s)", "slurm-memory-limit"),
        (1, JobStatus("PREEMPTED"), "", "dask-worker-lost"),
    ],
)
def test_only_a_loss_that_would_happen_again_is_the_steps_failure(queue, earlier, status, log, code):
    queue.after(1, wanted=1)
    queue.after(earlier, wanted=1, w0=["earlier"])
    queue.after(300, wanted=1, w0=["step"])
    queue.known["0"] = status
    queue.log_of("0").write_text(log)
    queue.after(1, wanted=0)
    assert queue.jobs.loss_cause("w-0").code == code
