"""Which Dask cluster a run uses. This module does not import Dask, which takes a second."""

from dataclasses import dataclass, field
from pathlib import Path

from kale_ext.executors.kernel import Kernel
from kale_ext.resources.worker_needs import WorkerNeeds


@dataclass(frozen=True)
class SlurmRequest:
    """A cluster in the user's Dask configuration, and what a run needs of its workers."""

    name: str
    notebook: Path
    kernel: Kernel = field(hash=False, repr=False)
    needs: WorkerNeeds = field(default_factory=WorkerNeeds)


@dataclass(frozen=True)
class ClusterSource:
    """What the user chose. With nothing set, the cluster is this machine."""

    address: str | None = None
    """The address of a Dask scheduler."""
    client: object = field(default=None, hash=False)
    """The user's own `distributed.Client`, or a cluster object such as Dask Gateway's."""
    slurm: SlurmRequest | None = None
    """A cluster that is started for the run, in Slurm jobs."""

    @property
    def is_own(self) -> bool:
        """Whether the workers are threads of this process, on this machine."""
        return self.address is None and self.client is None and self.slurm is None
