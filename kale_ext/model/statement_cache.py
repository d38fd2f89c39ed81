"""The records of the statement cache, which reuses the slow calls and loops of a part that runs."""

from dataclasses import dataclass, field

from kale_ext.model.origin import Origin  # Not in pods
from kale_ext.model.traces import Traces

STATEMENT_FORMAT = 1


@dataclass(frozen=True, slots=True)
class LoopProgress:
    """How far a loop on a cluster has come."""

    loop: str
    """The name of this execution of the loop, which is the same in any process that runs the part."""
    turn: int
    later_turns: int | None
    """None if the number is not known."""
    is_slow: bool
    has_ended: bool
    """Also true if the loop goes on, and has no more use for prefetchers."""
    lead_seconds: float
    """How long the part's code had run when the loop began."""
    folder: str
    """The notebook's folder where the loop runs."""


@dataclass(frozen=True, slots=True)
class StatementCacheOptions:
    """What a worker needs to reuse a part's statements."""

    folder: str
    run: str
    key: dict[str, str]
    """The aspects of the part's cache key that hold for any code in its process, such as the Python."""
    uses_earlier_runs: bool = True
    spare_cores: int = 0
    """How many prefetchers may run a loop's later turns at the same time."""
    topic: str = ""
    """On a cluster, the topic of the notes between the part and its prefetchers. `folder` is then unused."""
    prefetch: LoopProgress | None = None
    """If given, the process only runs later turns of this loop for another process, and then ends."""
    origin: Origin | None = None  # Not in pods
    """Where the project is. None on a cluster, where no entry outlives its run."""


@dataclass(frozen=True, slots=True)
class StatementEntry:
    """One execution of a slow statement: all that it depended on, and where its result is.

    An entry without `blobs` only remembers that the statement is slow, and what it last read.
    """

    run: str
    seconds: float
    prefetcher: str = ""
    """The prefetcher that made the entry, if one ran the statement ahead."""
    inputs: dict[str, str] = field(default_factory=dict)
    """A digest of each variable that the statement can reach."""
    surroundings: dict[str, str] = field(default_factory=dict)
    """A digest of the settings, of the libraries' state and of the other aspects of the process."""
    generators: dict[str, str] = field(default_factory=dict)
    """A digest of the state in which the statement found each global generator that it drew from."""
    unchanged: dict[str, str] = field(default_factory=dict)
    """A digest of each variable that the statement may have bound, and that had its last value before."""
    variables: dict[str, str] = field(default_factory=dict)
    """A digest of each environment variable that was looked up."""
    traces: Traces = field(default_factory=Traces)
    imports: list[str] = field(default_factory=list)
    """The modules that the statement was the first to import."""
    blobs: list[str] = field(default_factory=list)
    origin: Origin | None = None  # Not in pods
    format: int = STATEMENT_FORMAT
