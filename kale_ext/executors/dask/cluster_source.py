"""Which Dask cluster a run uses. This module does not import Dask, which takes a second."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ClusterSource:
    """What the user chose. With nothing set, the cluster is this machine."""

    address: str | None = None
    """The address of a Dask scheduler."""
    client: object = None
    """The user's own `distributed.Client`, or a cluster object such as Dask Gateway's."""
    name: str | None = None
    """A Slurm cluster in the user's Dask configuration, which is started for the run."""

    @property
    def is_own(self) -> bool:
        """Whether the workers are threads of this process, on this machine."""
        return self.address is None and self.client is None and self.name is None
