"""A real Slurm of one node, on loopback, with its own configuration, key and ports."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import yaml

from support.clusters import Servers, wait_until
from support.ports import free_port
from support.programs import require_program

CORES, GPUS = 8, 2
_CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
KillWait=2
ReturnToService=2
GresTypes=gpu
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs={cores} RealMemory=32000 Gres=gpu:{gpus}
PartitionName=main Nodes=node Default=YES MaxTime=600
PartitionName=short Nodes=node MaxTime=10
PartitionName=closed Nodes=node State=DOWN
"""
ON_LOOPBACK = {
    "scheduler-options": {"host": "127.0.0.1"},
    "worker-extra-args": ["--host", "127.0.0.1"],
    "memory": "1GiB",
}


class Slurm(Servers):
    def start(self):
        folder = self.folder
        munged, controller, node = (
            require_program(n, f"/usr/sbin/{n}") for n in ("munged", "slurmctld", "slurmd")
        )
        require_program("sbatch")
        self.variables = {"SLURM_CONF": str(folder / "slurm.conf")}
        names = {"host": socket.gethostname().partition(".")[0], "user": getpass.getuser(), "folder": folder}
        ports = free_port(), free_port()
        (folder / "slurm.conf").write_text(_CONFIG.format(ports=ports, cores=CORES, gpus=GPUS, **names))
        # Slurm wants a device file for each GPU, and never opens it.
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        for name in ("state", "spool"):
            (folder / name).mkdir()
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self._start("munged", [munged, "--foreground", f"--socket={folder}/munge.socket", *files], {})
        self._wait_for((folder / "munge.socket").exists)
        self._start("slurmctld", [controller, "-D"], self.variables)
        self._start("slurmd", [node, "-D", "-N", "node"], self.variables)
        self._wait_for(lambda: self.command("sinfo", "-h", "-p", "main", "-o", "%t").strip() == "idle")

    def _wait_for(self, is_ready):
        deadline = time.monotonic() + 60
        while not is_ready():
            if time.monotonic() > deadline or any(each.poll() is not None for each in self._processes):
                logs = " ".join(log.read_text()[-400:] for log in self.folder.glob("*.log"))
                give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
                give_up(f"Slurm cannot start as {getpass.getuser()}: {logs}")
            time.sleep(0.1)

    def command(self, *words):
        return subprocess.run(words, env=os.environ | self.variables, capture_output=True, text=True).stdout

    def queue(self, states="pending,running,suspended"):
        """The ids of the jobs in these states."""
        return self.command("squeue", "--noheader", f"--states={states}", "--format=%i").split()

    def job(self, job):
        """What Slurm knows of a job, by field."""
        words = self.command("scontrol", "--oneliner", "show", "job", job).split()
        return dict(word.split("=", 1) for word in words if "=" in word)

    def cancel_all(self):
        if jobs := self.queue():
            self.command("scancel", *jobs)
        wait_until(lambda: not self.queue("pending,running,completing"))

    def job_processes(self):
        """The live processes that jobs of this Slurm have started."""
        found = ((each, each.info["environ"] or {}) for each in psutil.process_iter(["environ"]))
        return [
            each for each, has in found if "SLURM_JOB_ID" in has and has.items() >= self.variables.items()
        ]


@contextmanager
def running_slurm():
    # Not in pytest's folder: a socket's path must be short, and munged wants every user to reach it.
    folder = Path(tempfile.mkdtemp(prefix="slurm-"))
    folder.chmod(0o755)
    try:
        with Slurm(folder) as slurm:
            slurm.start()
            yield slurm
            slurm.cancel_all()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def configure_dask(folder, monkeypatch, **clusters):
    """Give this process and its children a Dask configuration with these clusters, all on loopback."""
    folder.mkdir(exist_ok=True)
    clusters["slurm"] = ON_LOOPBACK | clusters.get("slurm", {})
    (folder / "jobqueue.yaml").write_text(yaml.safe_dump({"jobqueue": clusters}))
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("DASK_CONFIG", str(folder))
    monkeypatch.setattr("dask.config.PATH", str(folder))
    monkeypatch.setattr("dask.config.collect.__defaults__", ([str(folder)], None))
