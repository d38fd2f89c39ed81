"""The records of a restore, which brings a notebook's own kernel to the state after one of its cells."""

from dataclasses import dataclass
from typing import Literal

from kale_ext.model.manifest import Manifest
from kale_ext.model.plan import Part, ReplayableStatement
from kale_ext.model.statement_cache import StatementCacheOptions

RUN_IS_UNDER_WAY = "A run or a restore of this notebook is under way. Restore when it has ended."
KERNEL_IS_NOT_NEW = (
    "Code has run in this kernel, and what it left would be mixed with the notebook's state. "
    "Restart the kernel, and restore before you run anything else."
)


@dataclass(frozen=True, slots=True)
class RestoreCell:
    """A cell that the kernel is to be sent."""

    id: str
    title: str
    """What messages call the cell, such as "cell 3"."""
    source: str
    may_raise: bool
    """Whether the restore goes on after an exception in the cell."""


@dataclass(frozen=True, slots=True)
class RepeatedEffects:
    """What one step will or may do outside the kernel again."""

    title: str
    """What messages call the step, such as "step 'load'"."""
    seen: list[str]
    """What the same code did when it last ran, each as a clause such as "writes model.joblib"."""
    unknown: str
    """What analysis expects, and why `seen` may not be all, as a clause. Empty if nothing is in doubt."""
    is_cut: bool
    """Whether the restore ends inside the step, so that some of the effects may not happen."""


@dataclass(frozen=True, slots=True)
class Restore:
    """What a front end needs for a restore.

    It has a new kernel run `begin` silently, then each of `cells`, and lastly evaluate `end`, which gives a
    `RestoreOutcome` as JSON.
    """

    title: str
    """What messages call the cell after which the restore ends."""
    cells: list[RestoreCell]
    effects: list[RepeatedEffects]
    has_results: bool
    """Whether the cache has anything of this notebook's. If not, every cell runs in full."""
    begin: str
    end: str


@dataclass(frozen=True, slots=True)
class RestoreOutcome:
    """How a restore ended."""

    status: Literal["restored", "failed", "interrupted"]
    message: str
    cell: str = ""
    """The id of the cell at which it stopped early."""
    steps: int = 0
    """How many steps were taken whole from the cache."""
    statements: int = 0
    """How many slow statements were."""


@dataclass(frozen=True, slots=True)
class CachedPart:
    """The cache entry of a part that the kernel may load in place of running it."""

    folder: str
    """The entry's, which has its outputs."""
    cells: list[str]
    """The ids that the part's cells with code had when the entry was made."""


@dataclass(frozen=True, slots=True)
class RestoreTask:
    """All that the kernel needs for a restore."""

    notebook: str
    python: str
    """The interpreter of the notebook's runs."""
    hash_seed: str
    """That of the notebook's runs."""
    cells: list[RestoreCell]
    parts: list[Part]
    replayables: list[ReplayableStatement]
    parameters: dict[str, str]
    """The parameter overrides, as Python literals."""
    statement_caches: dict[str, StatementCacheOptions]
    """By part. One that is not here reuses no statement."""
    manifests: list[Manifest]
    """Those of the first parts, which a run would all take from the cache."""
    cached_parts: dict[str, CachedPart]
    """Those of these parts whose entries hold all that they left."""
