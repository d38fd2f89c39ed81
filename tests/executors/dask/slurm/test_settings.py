"""What a job asks for, from the user's configuration and the steps' limits."""

import shlex
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from kale_ext import UsageError
from kale_ext.executors.dask.slurm.job_script import job_script, worker_python
from kale_ext.executors.dask.slurm.settings import read_settings
from kale_ext.executors.kernel import Kernel
from kale_ext.model.resources import ResourceOptions
from kale_ext.resources.worker_needs import WorkerNeeds, worker_needs
from support.notebooks import plan_of
from support.slurm import configure_dask

GIB = 2**30


@pytest.fixture
def script(tmp_path, monkeypatch):
    def script(section, name="mine", credentials="/keys", **needs):
        configure_dask(tmp_path, monkeypatch, slurm={"account": "lab"}, mine=section)
        settings = read_settings(name, WorkerNeeds(**needs))
        python = worker_python(settings, Kernel(sys.executable))
        return job_script(settings, python, "tls://127.0.0.1:1", "w", Path(credentials)).splitlines()

    return script


def test_the_needs_are_those_of_the_largest_job_on_its_last_attempt():
    plan = plan_of(
        """
        --- step:a limit:cpu:2.5 limit:runtime:1h
        x = 1
        --- step:b limit:nvidia.com/gpu:2 retry:2
        y = 2
        """
    )
    needs = worker_needs(plan, ResourceOptions(defaults={"mem_mib": "1024*attempt"}))
    assert needs == WorkerNeeds(cores=2.5, memory=3 * GIB, gpus=2, seconds=3600)


@pytest.mark.parametrize(
    ("section", "needs", "directives"),
    [
        ({}, {}, ["-A lab", "--cpus-per-task=1", "--mem=1024M", "-t 00:30:00"]),
        ({"account": "own", "queue": "big"}, {}, ["-A own", "-p big"]),
        ({"cores": 4}, {"cores": 2}, ["--cpus-per-task=4"]),
        ({"job_cpu": 2}, {"cores": 2.5}, ["--cpus-per-task=3"]),
        ({}, {"memory": 2 * GIB}, ["--mem=2560M"]),
        ({"job-mem": "8G"}, {"memory": 2 * GIB}, ["--mem=8G"]),
        ({"job-mem": "1G"}, {"memory": 2 * GIB}, ["--mem=2560M"]),
        ({"job-mem": "0"}, {"memory": 2 * GIB}, ["--mem=0"]),
        ({"walltime": "59:00"}, {"seconds": 3600}, ["-t 01:05:00"]),
        ({"walltime": 90}, {"seconds": 3600}, ["-t 90"]),
        ({"walltime": "1-2"}, {"seconds": 25 * 3600}, ["-t 1-2"]),
        ({"walltime": "1-2"}, {"seconds": 26 * 3600}, ["-t 26:05:00"]),
        ({"job-extra": ["--qos=low"]}, {}, ["--qos=low"]),
    ],
)
def test_a_job_asks_for_the_larger_of_the_configuration_and_the_needs(script, section, needs, directives):
    assert {f"#SBATCH {each}" for each in directives} <= set(script(section, **needs))


@pytest.mark.parametrize(
    ("given", "needed", "asked", "declared"),
    [
        ("--qos=low", 2, "--gres=gpu:2", 2),
        ("--gres=gpu:a100:1", 2, "--gres=gpu:a100:2", 2),
        ("--gres=gpu:a100", 0, "--gres=gpu:a100:1", 1),
        ("--gres=gpu:1080ti:3", 2, "--gres=gpu:1080ti:3", 3),
        ("--gres=tmp:5,gpu:4", 1, "--gres=tmp:5,gpu:4", 4),
        ("--gres=tmp:5", 1, "--gres=gpu:1,tmp:5", 1),
        ("--gpus-per-node=v100:1", 2, "--gpus-per-node=v100:2", 2),
        ("-G 1", 2, "-G 2", 2),
    ],
)
def test_gpus_are_asked_for_and_declared_beside_the_users_resources(script, given, needed, asked, declared):
    section = {"job-extra-directives": [given], "worker-extra-args": ["--resources", "'db=1 GPU=9'"]}
    lines = script(section, gpus=needed)
    assert [line for line in lines if "gpu" in line.lower()[:30] or "-G" in line[:12]] == [f"#SBATCH {asked}"]
    assert f"--resources 'db=1 GPU={declared}'" in lines[-1]


def test_a_path_stays_one_word_and_the_memory_is_not_rounded(script):
    words = shlex.split(script({}, credentials="/a b/$(x)'\"", memory=2_000_000_001)[-1])
    assert words[:3] == ["exec", sys.executable, "-P"]
    assert dict(pairwise(words)).items() >= {
        ("--tls-key", "/a b/$(x)'\"/key.pem"),
        ("--memory-limit", "2000000001"),
    }


def test_a_variable_defines_a_cluster(script, monkeypatch):
    monkeypatch.setenv("DASK_JOBQUEUE__BIG_ONE__CORES", "6")
    assert "#SBATCH --cpus-per-task=6" in script({}, name="big-one")


@pytest.mark.parametrize(
    ("name", "section", "said"),
    [
        ("other", {}, r"(?s)no cluster 'other'. Choose from: mine, slurm\..*jobqueue.yaml.*  other:"),
        ("pbs", {}, "another kind of queue.*client=cluster"),
        ("mine", {"cores": "many"}, "jobqueue.mine.cores must be a whole number"),
        ("mine", {"max-jobs": 0}, "jobqueue.mine.max-jobs must be a whole number"),
        ("mine", {"memory": 16}, "jobqueue.mine.memory must be a size"),
        ("mine", {"job-script-prologue": "module load x"}, "prologue must be a list"),
    ],
)
def test_a_wrong_name_or_value_is_refused(script, name, section, said):
    with pytest.raises(UsageError, match=said):
        script(section, name)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ("", "lacks Dask.*pip install distributed=="),
        ("3.99 1.0", "which is 3.99"),
        ("{}.{} 1.0", "has Dask 1.0"),
    ],
)
def test_a_kernel_that_cannot_join_the_cluster_is_refused(tmp_path, monkeypatch, answer, said):
    configure_dask(tmp_path, monkeypatch)
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\necho {answer.format(*sys.version_info)}\n")
    python.chmod(0o700)
    with pytest.raises(UsageError, match=said):
        worker_python(read_settings("slurm", WorkerNeeds()), Kernel(str(python)))
