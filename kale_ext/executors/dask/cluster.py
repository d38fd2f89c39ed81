"""Gives a run its Dask cluster, wherever that comes from.

Dask is imported only by `connect`, so a run that needs no cluster does not pay for it.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from kale_ext.executors.dask.cluster_source import ClusterSource
from kale_ext.executors.dask.worker_supply import UnknownSupply, WorkerSupply

if TYPE_CHECKING:
    from distributed import Client

__all__ = ["Cluster", "ClusterSource", "connect"]


class Cluster(NamedTuple):
    """A connection to a Dask cluster, with what is known of how its workers come and go."""

    client: "Client"
    is_own: bool
    supply: WorkerSupply


@dataclass(eq=False)
class _Shared:
    """The cluster of one source, and how many use it."""

    users: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)
    opened: ExitStack = field(default_factory=ExitStack)
    cluster: Cluster | None = None


_shared: dict[ClusterSource, _Shared] = {}
_shared_lock = threading.Lock()


@contextmanager
def connect(source: ClusterSource) -> Iterator[Cluster]:
    """The cluster of a source. Those in this process who use it at the same time share it.

    The last to leave stops what was started for it. Raises UsageError if there can be no such cluster.
    """
    with _shared_lock:
        shared = _shared.setdefault(source, _Shared())
        shared.users += 1
    try:
        with shared.lock:
            if not shared.cluster:
                shared.cluster = shared.opened.enter_context(_open(source))
        yield shared.cluster
    finally:
        with _shared_lock:
            shared.users -= 1
            if is_last := not shared.users:
                del _shared[source]
        if is_last:
            shared.opened.close()


@contextmanager
def _open(source: ClusterSource) -> Iterator[Cluster]:
    from kale_ext.executors.dask.clients import client_at, client_of
    from kale_ext.executors.dask.own_cluster import own_cluster, temporary_credentials

    if source.slurm:
        from kale_ext.executors.dask.slurm.start import slurm_cluster

        security = temporary_credentials()
        with slurm_cluster(source.slurm, security) as (address, jobs), client_at(address, security) as client:
            yield Cluster(client, False, jobs)
        return
    supply = UnknownSupply()
    if source.client is not None:
        with client_of(source.client) as client:
            yield Cluster(client, False, supply)
    elif source.address is not None:
        with client_at(source.address) as client:
            yield Cluster(client, False, supply)
    else:
        security = temporary_credentials()
        with own_cluster(security) as address, client_at(address, security) as client:
            yield Cluster(client, True, supply)
