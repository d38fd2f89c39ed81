"""What a run may use, and what one job is given of it.

Amounts are plain numbers: cores for "cpu", bytes for "memory" and "disk", seconds for "runtime",
and a count for "gpu" and any other name.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class ResourceOptions:
    """A run's resource options as the user wrote them, each by resource name.

    `kale_ext.resources.options` parses and checks them.
    """

    budget: dict[str, str] = field(default_factory=dict)
    """`--resources`: the most that the run may use."""
    defaults: dict[str, str] = field(default_factory=dict)
    """`--default-resources`: what a step asks for if its own tags do not say."""
    scopes: dict[str, str] = field(default_factory=dict)
    """`--resource-scopes`: whether a cluster's jobs share a budget ("global") or not ("local")."""


@dataclass(frozen=True, slots=True)
class Capacity:
    """The resources that an executor has to offer."""

    machines: tuple[dict[str, float], ...]
    """The amounts that each machine, or each worker of a cluster, has."""
    is_cluster: bool = False
    gpus: tuple[str, ...] = ()
    """The values for CUDA_VISIBLE_DEVICES, if the executor is not a cluster."""
    backlog: int = 1
    """How many times the machines' amounts the executor takes on at once. It queues what cannot start."""


@dataclass(frozen=True, slots=True)
class Allocation:
    """The resources that one job is given, and the limits at which its running part is stopped."""

    amounts: dict[str, float] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    """Environment variables for the job's process: thread counts, visible GPUs, the temporary folder."""
    threads: int | None = None
    """How many threads libraries may use. None leaves thread counts as a kernel has them."""
    memory_limit: float | None = None
    runtime_limit: float | None = None


@dataclass(frozen=True, slots=True)
class Estimate:
    """How long a run is expected to take, and the most of each resource that it will hold at once."""

    seconds: float
    peak: dict[str, float]
    untimed: tuple[str, ...] = ()
    """Steps that no earlier run has timed, and that `seconds` may therefore leave out."""
    steps: dict[str, float] = field(default_factory=dict, compare=False)
    """The expected seconds of each step that has to run."""
