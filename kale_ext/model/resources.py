"""What a run may use, and what one job is given of it.

Amounts are plain numbers: cores for "cpu", bytes for "memory" and "disk", seconds for "runtime",
and a count for "gpu" and any other name.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class ResourceOptions:
    """As the user wrote them, by resource name."""

    budget: dict[str, str] = field(default_factory=dict)
    defaults: dict[str, str] = field(default_factory=dict)
    scopes: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Capacity:
    """What an engine has to offer."""

    machines: tuple[dict[str, float], ...]
    is_cluster: bool = False
    gpus: tuple[str, ...] = ()
    """The values for CUDA_VISIBLE_DEVICES, on an engine that is not a cluster."""


@dataclass(frozen=True, slots=True)
class Allocation:
    amounts: dict[str, float] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    """For the environment of its process: thread counts, visible GPUs, the temporary folder."""
    threads: int | None = None
    """None leaves thread counts as a kernel has them."""
    memory_limit: float | None = None
    runtime_limit: float | None = None


@dataclass(frozen=True, slots=True)
class Estimate:
    seconds: float
    peak: dict[str, float]
    untimed: tuple[str, ...] = ()
    """Steps that no earlier run has timed, and that `seconds` may therefore leave out."""
