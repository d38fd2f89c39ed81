"""Starts a Dask cluster in this process."""

import logging
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask.config
from distributed import LocalCluster, Security

from kale_ext.model.errors import UsageError

_LOG = logging.getLogger(__name__)
_THREADS = 1024
"""The worker's threads. They exceed any budget, so our scheduler alone decides how much runs at once."""
_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


@contextmanager
def own_cluster(security: Security) -> Iterator[str]:
    """Start a Dask scheduler and one worker in this process, which is quickest, and yield the address.

    Steps have processes of their own all the same.
    """
    with ExitStack() as opened:
        folder = opened.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        with dask.config.set(_SETTINGS):
            cluster = LocalCluster(
                host="127.0.0.1",
                protocol="tls",
                security=security,
                processes=False,
                n_workers=1,
                threads_per_worker=_THREADS,
                memory_limit=0,
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
                local_directory=folder,
            )
        opened.callback(cluster.close)
        _LOG.debug("Started a Dask cluster in this process")
        nodes: list[Any] = [cluster.scheduler, *cluster.workers.values()]
        for node in nodes:
            node.loop.add_callback(node.http_server.stop)  # No setting keeps Dask from starting these.
        yield str(cluster.scheduler_address)


def temporary_credentials() -> Security:
    """A new TLS key and certificate, which both ends of each connection must have.

    A cluster runs any code that it is sent, so one that we start admits only those who have them.
    """
    try:
        credentials: Security = Security.temporary()
    except ImportError:
        raise UsageError(
            "A Dask cluster that kale-ext starts gets TLS credentials, which need the cryptography package. "
            f"Install it with: {sys.executable} -m pip install cryptography"
        ) from None
    return credentials
