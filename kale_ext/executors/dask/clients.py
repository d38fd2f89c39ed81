"""Makes a Dask client for an address or for the user's own object, or says why there can be none."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from distributed import Client, Security

from kale_ext.model.errors import UsageError

_LOG = logging.getLogger(__name__)
_CONNECT_SECONDS = 10


@contextmanager
def client_at(address: str, security: Security | None = None) -> Iterator[Client]:
    """A new client of the Dask scheduler at an address. Without `security`, Dask's configuration holds."""
    try:
        with warnings.catch_warnings():
            # Dask compares the versions of numpy, say, which only steps use.
            warnings.filterwarnings("ignore", "Mismatched versions")
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, security=security)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise UsageError(
            f"No Dask scheduler answers at {address} ({error}). "
            "Check the address, or leave it out to run on this machine."
        ) from None
    _LOG.debug("Connected to the Dask scheduler at %s", address.rpartition("@")[2])
    try:
        yield client
    finally:
        with suppress(TimeoutError):  # The Dask scheduler is gone.
            client.close(timeout=2)


@contextmanager
def client_of(given: object) -> Iterator[Client]:
    """The user's own client, which stays open, or a new client of the user's cluster object."""
    if isinstance(given, Client):
        yield given
        return
    with closing(Client(given, set_as_default=False)) as client:
        yield client
