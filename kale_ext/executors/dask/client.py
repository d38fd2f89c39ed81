"""Connects to a Dask cluster, or starts one on this machine."""

import io
import logging
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import cloudpickle
import dask.config
from distributed import Client, LocalCluster, Security

from kale_ext.executors.dask import worker_hooks
from kale_ext.model.errors import UsageError
from kale_ext.store.blobs import digest_of

_LOG = logging.getLogger(__name__)
_PACKAGE = Path(__file__).parent.parent.parent
_SHIPPED_PACKAGES = ("util", "masking", "libraries", "model", "resources", "store", "worker", "executors")
_CONNECT_SECONDS = 10
_OWN_SLOTS = 1024
"""The threads of our own cluster's worker.

They exceed any budget, so our scheduler alone decides how much runs at once.
"""
_OWN_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}

cloudpickle.register_pickle_by_value(worker_hooks)


class DaskCluster:
    """A client of the Dask cluster at `address`, or of one that it starts if there is no address."""

    def __init__(self, address: str | None, timeout: float) -> None:
        self.is_own = address is None
        self._timeout = timeout
        self._opened = ExitStack()
        self._security = None if address else _temporary_credentials()
        try:
            with dask.config.set({} if address else _OWN_SETTINGS):
                self.address = address or self._start()
            self.client = self._connect(self.address)
        except BaseException:
            self.close()
            raise

    def _start(self) -> str:
        """Start a cluster in this process, which is quickest.

        Steps have processes of their own all the same. A cluster runs any code that it is sent, so it
        admits only those who have the credentials, which stay in this process.
        """
        cluster = LocalCluster(
            host="127.0.0.1",
            protocol="tls",
            security=self._security,
            processes=False,
            n_workers=1,
            threads_per_worker=_OWN_SLOTS,
            memory_limit=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
            local_directory=self._opened.enter_context(
                tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            ),
        )
        _LOG.debug("Started a Dask cluster in this process")
        self._opened.callback(cluster.close)
        nodes: list[Any] = [cluster.scheduler, *cluster.workers.values()]
        for node in nodes:
            node.loop.add_callback(node.http_server.stop)  # No setting keeps Dask from starting these.
        return str(cluster.scheduler_address)

    def _connect(self, address: str) -> Client:
        try:
            with warnings.catch_warnings():
                # Dask compares the versions of numpy, say, which only steps use.
                warnings.filterwarnings("ignore", "Mismatched versions")
                timeout = min(self._timeout, _CONNECT_SECONDS)
                client = Client(address, timeout=timeout, set_as_default=False, security=self._security)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise UsageError(
                f"No Dask scheduler answers at {address} ({error}). "
                "Check the address, or leave it out to run on this machine."
            ) from None
        _LOG.debug("Connected to the Dask scheduler at %s", address.rpartition("@")[2])
        self._opened.callback(client.close, timeout=2)
        return client

    def workers(self) -> dict[str, dict[str, Any]]:
        """What the Dask scheduler knows of each worker, by address."""
        # Not `scheduler_info`, which names only the first five.
        scheduler: Any = self.client.scheduler
        identity = self.client.sync(scheduler.identity, callback_timeout=self._timeout)
        return dict(identity["workers"])

    def call(self, worker: str, function: Callable[..., Any], *arguments: object) -> Any:
        """Call a function on a worker, beside its tasks, so that no free slot is needed."""
        answers = self.client.run(function, *arguments, workers=[worker], callback_timeout=self._timeout)
        return answers[worker]

    def start_agent(self, worker: str, name: str, config: str) -> None:
        if self.is_own:
            self.call(worker, worker_hooks.start_agent, name, str(_PACKAGE.parent), None, config)
            return
        # A function that travels by value would crash another version of Python.
        theirs = self.call(worker, eval, "'%d.%d' % __import__('sys').version_info[:2]")
        ours = f"{sys.version_info.major}.{sys.version_info.minor}"
        if theirs != ours:
            raise UsageError(f"It runs Python {theirs}, and Dask needs the same as here, {ours}.")
        package = f"kale-ext-{digest_of(self._archive)}"
        self.call(worker, worker_hooks.start_agent, name, package, self._archive, config)

    @cached_property
    def _archive(self) -> bytes:
        """Our source as a zip file.

        Workers get this very code, so they need no kale-ext, and one that they have does not matter.
        """
        paths = (path for name in _SHIPPED_PACKAGES for path in sorted((_PACKAGE / name).rglob("*.py")))
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as archive:
            for path in (_PACKAGE / "__init__.py", *paths):
                entry = zipfile.ZipInfo(path.relative_to(_PACKAGE.parent).as_posix())
                archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)
        return data.getvalue()

    def close(self) -> None:
        try:
            self._opened.close()
        except TimeoutError:
            return  # The Dask scheduler is gone.


def _temporary_credentials() -> Security:
    """A new TLS key and certificate, which both ends of each connection must have."""
    try:
        credentials: Security = Security.temporary()
    except ImportError:
        raise UsageError(
            "A Dask cluster on this machine gets TLS credentials, which need the cryptography package. "
            f"Install it with: {sys.executable} -m pip install cryptography"
        ) from None
    return credentials
