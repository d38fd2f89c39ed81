"""Makes a Dask client for an address or for the user's own object, or says why there can be none."""

import logging
import re
import ssl
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, Security

from kale_ext.executors.dask.user_config import dask_setting
from kale_ext.model.errors import UsageError

_LOG = logging.getLogger(__name__)
_CONNECT_SECONDS = 10
_CONNECT_ERRORS = (OSError, ValueError, TypeError, RuntimeError)
_TLS_SCHEMES = ("tls://", "wss://")


@contextmanager
def client_at(address: str, security: Security | None = None) -> Iterator[Client]:
    """A new client of the Dask scheduler at an address. Without `security`, Dask's configuration holds."""
    shown = re.sub(r"[^/]*@", "", address)
    uses_tls = address.startswith(_TLS_SCHEMES)
    if uses_tls and not security:
        security = _configured_credentials(shown)
    try:
        client = _new_client(address, security)
    except _CONNECT_ERRORS as error:
        cause = str(error).replace(address, shown)
        remedy = (
            "Check the address, and that the scheduler accepts the certificate in distributed.comm.tls."
            if uses_tls
            else "Check the address, which starts with tls:// if the scheduler uses TLS."
        )
        raise UsageError(
            f"No Dask scheduler answers at {shown} ({cause}). {remedy} Leave it out to run on this machine."
        ) from None
    _LOG.debug("Connected to the Dask scheduler at %s", shown)
    with _closing(client):
        yield client


@contextmanager
def client_of(given: Any) -> Iterator[Client]:
    """The user's own client, or a new client of the user's cluster object. What was given stays open."""
    if not isinstance(given, Client) and not hasattr(given, "scheduler_address"):
        raise UsageError(
            f"The client must be a distributed.Client or a Dask cluster, not a {type(given).__name__}."
        )
    if getattr(given, "asynchronous", False):
        raise UsageError("The Dask client or cluster is asynchronous. Make it without asynchronous=True.")
    if isinstance(given, Client):
        if given.status != "running":
            raise UsageError(f"The Dask client is {given.status}. Make a new one.")
        yield given
        return
    try:
        client = _new_client(given, None)
    except _CONNECT_ERRORS as error:
        raise UsageError(f"The {type(given).__name__} does not answer ({error}). Make a new one.") from None
    with _closing(client):
        yield client


def _new_client(target: Any, security: Security | None) -> Client:
    with warnings.catch_warnings():
        # Dask compares the versions of numpy, say, which only steps use.
        warnings.filterwarnings("ignore", "Mismatched versions")
        return Client(target, timeout=_CONNECT_SECONDS, set_as_default=False, security=security)


@contextmanager
def _closing(client: Client) -> Iterator[None]:
    try:
        yield
    finally:
        with suppress(TimeoutError):  # The Dask scheduler is gone.
            client.close(timeout=2)


def _configured_credentials(address: str) -> Security:
    """The client's TLS credentials in Dask's configuration. Raises UsageError if they cannot be used."""
    ca_file, cert, key = (
        dask_setting(f"distributed.comm.tls.{name}") for name in ("ca-file", "client.cert", "client.key")
    )
    if not ca_file or not cert:
        raise UsageError(
            f"{address} needs TLS credentials, and Dask's configuration has none. In "
            "~/.config/dask/distributed.yaml, set ca-file, client.cert and client.key under "
            "distributed.comm.tls to the files that the cluster's owner gave you."
        )
    security = Security(tls_ca_file=ca_file, tls_client_cert=cert, tls_client_key=key)
    try:
        security.get_connection_args("client")
    except (OSError, ssl.SSLError) as error:
        raise UsageError(
            f"The TLS credentials for {address} cannot be loaded ({error}). Check the files that ca-file, "
            "client.cert and client.key name, under distributed.comm.tls in Dask's configuration."
        ) from None
    return security
