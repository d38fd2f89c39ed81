"""What the scheduler asks of a worker. The worker answers with a manifest."""

from dataclasses import dataclass, field
from typing import Literal

from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import CodeSpan, Part, ReplayableStatement
from kale_ext.model.statement_cache import StatementCacheOptions

Place = Literal["main", "ahead", "apart"]
"""Where a part runs. "main": on the main line. "ahead": in another process, though it belongs on the main
line, which may still run it instead. "apart": in a process of its own, or of its job."""


@dataclass(frozen=True, slots=True)
class SavingRules:
    """What a worker must know to tell which of a part's large values are worth saving."""

    kept: tuple[str, ...] = ()
    """The variables to save whatever it costs."""
    read_side_by_side: tuple[str, ...] = ()
    """The variables that later parts could read at the same time, in processes of their own."""
    seconds_below: float = 0.0
    """How long the code of the later parts took in an earlier run."""
    version: str = ""
    """If the part runs only to make its large values again, the version that they had."""
    left_unsaved: tuple[str, ...] | None = None
    """If given, exactly these segments are neither saved nor compared, as in a run that is being repeated."""


@dataclass(frozen=True, slots=True)
class ClaimOptions:
    """Where a part of a sweep's trial claims the files and services that it uses. See `store/claims.py`."""

    folder: str
    trial: str
    part: str
    is_independent: bool
    """Whether the user vouches for the part's connections, and for what it adds to files."""


@dataclass(frozen=True, slots=True)
class Task:
    """All that a worker needs to run a part."""

    part: Part
    replayables: tuple[ReplayableStatement, ...]
    """The replayable statements above the part."""
    parameters: dict[str, str]
    """The run's parameter overrides, as Python literals."""
    state: NamespaceState
    """The namespace above the part, as far as it is known when the part starts."""
    blobs: tuple[str, ...]
    """The folders to find blobs in. New blobs go to the first."""
    folder: str
    """The attempt's folder, for the logs, the outputs and the manifest."""
    ordered_random: bool = True
    """Whether steps that may draw from a seeded global generator run in notebook order."""
    dead_variables: tuple[str, ...] = ()
    """Saved names that no later part reads."""
    memory_limit: float | None = None
    """The most memory that the part may use, in bytes."""
    runtime_limit: float | None = None
    """The longest that the part may run, in seconds."""
    traced: bool = False
    """Whether the traces are for the cache, and so must have the digests of the files."""
    export: str | None = None
    """A variable to write to the attempt's folder in a form that needs no kale-ext."""
    place: Place = "apart"
    priority: int = 0
    """Where an executor queues tasks, those with a higher priority start first."""
    hold: bool = False
    """Whether the part must be held before its first outside effect, as one that runs before its turn is."""
    first_unfinished: int = 0
    """For a part that runs ahead, the position above which all has succeeded. Replaying that is not held."""
    claims: ClaimOptions | None = None
    """If given, the part is also held, any number of times, while another trial has what it needs."""
    announces_effect: bool = False
    """Whether the part is also held once it has written `Attempt.effect_file`, as its machine may be lost."""
    statement_cache: StatementCacheOptions | None = None
    """None if the part's statements are neither reused nor saved."""
    sampled: bool = False
    """Whether a sampling profiler is to look inside the part's statements."""
    saved_as: str = ""
    """The name under which the part's results are kept, which stays when its step is renamed.

    No two parts of a run have the same. Empty for the part's id.
    """
    saving: SavingRules | None = None
    """None if all that later parts read must be saved, as they may run in other processes."""
    digest_key: str = ""
    """The key for digests of secrets. Empty in a pod."""
    secret_variables: tuple[str, ...] = ()
    """The environment variables of the notebook's `secret:` tags."""
    moved_code: dict[str, tuple[CodeSpan, ...]] = field(default_factory=dict)
    """The code of cached parts whose comments or layout have changed, by the file name that it had."""
    cached_stopwatches: dict[str, float] = field(default_factory=dict)
    """Those of `Part.clocks.stopwatches` that came from the cache, each with how many seconds ago."""
