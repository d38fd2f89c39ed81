"""Starts a Dask scheduler in this process, with Slurm jobs for its workers."""

import logging
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dask.config
from distributed import Scheduler, Security, SpecCluster

from kale_ext.executors.dask.cluster_source import SlurmRequest
from kale_ext.executors.dask.plugin import BYTES, MILLICORES
from kale_ext.executors.dask.slurm.commands import SlurmCommands, check_installed
from kale_ext.executors.dask.slurm.demand import Demand, demand_of
from kale_ext.executors.dask.slurm.jobs import SlurmJobs
from kale_ext.executors.dask.slurm.settings import Settings, read_settings
from kale_ext.model.errors import UsageError
from kale_ext.store.project import ProjectStore

_LOG = logging.getLogger(__name__)

MAX_LOG_DAYS = 30


@contextmanager
def slurm_cluster(request: SlurmRequest, security: Security) -> Iterator[tuple[str, SlurmJobs]]:
    """Yield the address of a cluster that has no job yet, and its jobs. At the end they are cancelled."""
    if not find_spec("dask_jobqueue"):
        raise UsageError(f"--cluster needs dask-jobqueue: {sys.executable} -m pip install dask-jobqueue")
    # Importing dask-jobqueue also adds its defaults to Dask's configuration.
    from kale_ext.executors.dask.slurm.job_script import job_script, worker_python

    settings = read_settings(request.name, request.needs)
    check_installed()
    python = worker_python(settings, request.kernel)
    with ExitStack() as opened:
        cluster = opened.enter_context(_dask_scheduler(settings, security))
        scheduler: Any = cluster.scheduler
        logs, credentials = _make_folders(request.notebook, settings)
        opened.callback(shutil.rmtree, credentials, ignore_errors=True)
        name = f"kale-ext-{os.urandom(4).hex()}"
        commands = SlurmCommands(
            name, request.notebook.parent, logs, credentials, request.kernel.environment()
        )
        opened.callback(_cancel_all, commands)
        _write_credentials(credentials, security)

        async def demand() -> Demand:
            worker = {MILLICORES: 1000 * settings.cores, BYTES: settings.memory, "GPU": settings.gpus}
            return demand_of(scheduler, worker)

        address = scheduler.contact_address or scheduler.address
        script_for = partial(job_script, settings, python, address, credentials=credentials)
        jobs = SlurmJobs(settings, commands, script_for, partial(cluster.sync, demand))
        jobs.start()
        opened.callback(jobs.stop)
        yield scheduler.address, jobs


def _dask_scheduler(settings: Settings, security: Security) -> SpecCluster:
    """A Dask scheduler that admits only those with the credentials, and serves no page unless told to."""
    given = {key.replace("-", "_"): value for key, value in settings.section["scheduler-options"].items()}
    has_dashboard = bool(given.get("dashboard_address")) and given.get("dashboard", True)
    options = {"port": 0} | given | {"protocol": "tls", "security": security, "dashboard": has_dashboard}
    if "host" not in options:
        options.setdefault("interface", settings.section["interface"])
    if not has_dashboard:
        options["dashboard_address"] = "127.0.0.1:0"
    try:
        with dask.config.set({} if has_dashboard else {"distributed.scheduler.http.routes": []}):
            cluster = SpecCluster(
                scheduler={"cls": Scheduler, "options": options},
                security=security,
                silence_logs=logging.CRITICAL,
            )
    except RuntimeError as error:
        raise UsageError(
            f"The Dask scheduler cannot start ({error.__cause__ or error}). "
            f"Check interface and scheduler-options of jobqueue.{settings.name} in Dask's configuration."
        ) from None
    if not has_dashboard:
        scheduler: Any = cluster.scheduler
        scheduler.loop.add_callback(scheduler.http_server.stop)  # No setting keeps Dask from starting it.
    return cluster


def _make_folders(notebook: Path, settings: Settings) -> tuple[Path, Path]:
    """The folder for the jobs' logs, and a new private one for their credentials."""
    store = ProjectStore(notebook)
    store.create()
    ours = store.folder / "slurm"
    logs, shared = (
        Path(os.path.expanduser(os.path.expandvars(str(given)))).absolute() if given else ours
        for given in (settings.section["log-directory"], settings.section["shared-temp-directory"])
    )
    try:
        for folder in (logs, shared):
            folder.mkdir(parents=True, exist_ok=True)
        credentials = Path(tempfile.mkdtemp(prefix="credentials-", dir=shared))
    except OSError as error:
        raise UsageError(f"The folder for the Slurm jobs' files cannot be made: {error}") from None
    for log in ours.glob("*.log"):
        with suppress(OSError):
            if time.time() - log.stat().st_mtime > MAX_LOG_DAYS * 86400:
                log.unlink()
    return logs, credentials


def _write_credentials(folder: Path, security: Security) -> None:
    if folder.stat().st_mode & 0o077:
        raise UsageError(
            f"The disk of {folder.parent} cannot keep the cluster's key private. Set shared-temp-directory "
            "in Dask's jobqueue configuration to a folder that the compute nodes see, such as your home."
        )
    config = security.get_tls_config_for_role("worker")
    for name in ("cert", "key"):
        (folder / f"{name}.pem").touch(mode=0o600)
        (folder / f"{name}.pem").write_text(config[name])


def _cancel_all(commands: SlurmCommands) -> None:
    if not commands.close():
        _LOG.warning("Slurm does not answer. If jobs are left, run: scancel --name=%s", commands.name)
