"""What an engine asks of a worker."""

from dataclasses import dataclass

from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part, ReplayableStatement


@dataclass(frozen=True, slots=True)
class Task:
    """All that a worker needs to run a part."""

    part: Part
    replayables: tuple[ReplayableStatement, ...]
    """Those above the part."""
    parameters: dict[str, str]
    """Overrides, as Python literals."""
    state: NamespaceState
    blobs: tuple[str, ...]
    """Folders to find blobs in. New ones go to the first."""
    folder: str
    """For the logs, outputs and manifest of this attempt."""
    ordered_random: bool = True
    dead_variables: tuple[str, ...] = ()
    """Saved names that no later part reads."""
    memory_limit: float | None = None
    runtime_limit: float | None = None
    traced: bool = False
    """Whether the manifest is to have traces, for the cache."""
    export: str | None = None
    """A variable to write to the attempt's folder in a form that needs no kale-ext."""
    sampled: bool = False
    """Whether a sampling profiler is to look inside its statements."""
