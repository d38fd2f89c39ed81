"""Writes the script of a job that runs one Dask worker."""

import importlib.metadata
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import dask.config
from dask_jobqueue.slurm import SLURMJob

from kale_ext.executors.dask.slurm.settings import Settings
from kale_ext.executors.kernel import Kernel
from kale_ext.model.errors import UsageError

_PROBE = (
    "import sys, importlib.metadata as m; print('%d.%d' % sys.version_info[:2], m.version('distributed'))"
)
_PROBE_SECONDS = 30
_NO_PAGES = "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'"
"""A worker always starts an HTTP server, which the other users of its node could read."""


def worker_python(settings: Settings, kernel: Kernel) -> str:
    """The shell's words for the workers' Python: the configured one, or else the kernel's.

    Raises UsageError if the kernel's cannot join the cluster. Ours would not do in its place, as the steps
    would then have other packages than the notebook has.
    """
    if settings.section["python"]:
        return str(settings.section["python"])
    if kernel.python != sys.executable:
        _check_dask_in(kernel)
    # With -P, no file beside the notebook can take the place of a module that the worker imports.
    # A worker may hang on SIGTERM. Without exec it would outlive the shell, and a Slurm without cgroups
    # would lose sight of it before SIGKILL.
    return f"exec {shlex.quote(kernel.python)} -P"


def job_script(settings: Settings, python: str, address: str, worker: str, credentials: Path) -> str:
    """The script for the worker of this name. `credentials` is the folder with its key and certificate."""
    section = settings.section
    cert, key = str(credentials / "cert.pem"), str(credentials / "key.pem")
    ours = ["--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key]
    ours += ["--memory-limit", str(settings.memory)]  # dask-jobqueue rounds it, perhaps below a step's limit.
    ours += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    if settings.gpus:
        ours += ["--resources", " ".join([*_other_resources(settings), f"GPU={settings.gpus}"])]
    changed = {
        "log-directory": None,
        "worker-extra-args": [*section["worker-extra-args"], shlex.join(ours)],
        "job-script-prologue": [*section["job-script-prologue"], _NO_PAGES],
    }
    with dask.config.set({f"jobqueue.{worker}": section | changed}):
        # Steps are processes of their own, so one worker serves the whole job. Without a nanny the job ends
        # with its worker, and Slurm tells why.
        job = SLURMJob(
            shlex.quote(address),
            worker,
            config_name=worker,
            cores=settings.cores,
            memory=settings.memory,
            processes=1,
            nanny=False,
            protocol="tls",
            python=python,
        )
    return str(job.job_script())


def _other_resources(settings: Settings) -> list[str]:
    """What the user's arguments declare beside GPUs. A worker heeds only its last --resources."""
    arguments = " ".join(settings.section["worker-extra-args"])
    found = re.findall(r"""--resources[= ]\s*("[^"]*"|'[^']*'|\S+)""", arguments)
    pairs = re.findall(r"""[^\s,"']+""", found[-1]) if found else []
    return [pair for pair in pairs if not pair.upper().startswith("GPU=")]


def _check_dask_in(kernel: Kernel) -> None:
    try:
        answer = subprocess.run(
            [kernel.python, "-P", "-c", _PROBE],
            env=kernel.environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        answer = b""
    python, _, version = os.fsdecode(answer).strip().rpartition("\n")[2].partition(" ")
    subject = f"Slurm jobs run the Python of the kernel '{kernel.name}'"
    ours = f"{sys.version_info.major}.{sys.version_info.minor}"
    if version and python != ours:
        raise UsageError(
            f"{subject}, which is {python}, and Dask needs the same as here, {ours}. "
            "Install kale-ext in the kernel's environment, and run it from there."
        )
    if version != (wanted := importlib.metadata.version("distributed")):
        has = f"has Dask {version}, not {wanted}" if version else "lacks Dask"
        raise UsageError(
            f"{subject}, which {has}. "
            f"Install it with: {shlex.quote(kernel.python)} -m pip install distributed=={wanted}"
        )
