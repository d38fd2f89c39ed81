"""A cached result of a part, and a dry run's prediction of what the cache will supply."""

from dataclasses import dataclass, field
from typing import Literal

from kale_ext.model.manifest import Manifest
from kale_ext.model.origin import Origin
from kale_ext.model.resources import Estimate
from kale_ext.model.run import PartKind

ENTRY_FORMAT = 1


@dataclass(slots=True)
class CacheEntry:
    """The cached result of one run of a part, with all that must be unchanged for it to be reused.

    The manifest says which values and files the part took. The other fields add the code, the environment and
    the packages.
    """

    name: str
    """The name of the entry's folder: a digest of `key`, then a digest of all that the part took."""
    run: str
    """The id of the run that made the entry."""
    manifest: Manifest
    key: dict[str, str]
    """What is known before a part runs, by aspect, so that a miss can name the aspect that differs."""
    imports: list[str]
    metrics: dict[str, str]
    """The variable of each metric that the part measured, by the metric's name."""
    cells: list[list[str]]
    """The id and the execution count of each cell that has code."""
    variables: dict[str, str] = field(default_factory=dict)
    """A digest of each environment variable that the part looked up."""
    packages: dict[str, str] = field(default_factory=dict)
    """The releases that supplied each top-level module that the part imported or looked for."""
    blobs: dict[str, int] = field(default_factory=dict)
    """The size in bytes of each blob that holds the part's values, by digest."""
    store: str | None = None
    """The location of the remote store that has the blobs. None if they are in `.kale/`."""
    code_files: list[str] = field(default_factory=list)
    """For each of `cells`, the file name that its code was compiled with, which saved functions have."""
    restorable: dict[str, int] = field(default_factory=dict)
    """The outputs that can be put back as the part left them, each with its mode; 0 for a removed file."""
    outputs_digest: str = ""
    """The SHA-256 digest of the part's rich outputs, so that the entry's signature covers them too."""
    origin: Origin | None = None
    format: int = ENTRY_FORMAT


@dataclass(frozen=True, slots=True)
class StepPrediction:
    """What a run would do with one step, and why."""

    name: str
    status: Literal["cached", "runs", "may run", "skipped"]
    """A step "may run" if that depends on what a step above it will give."""
    reason: str = ""
    seconds: float | None = None
    """How long the step took when it last ran."""
    kind: PartKind = "step"
    reason_code: str = ""
    """A code for `reason`, as in the record of a run."""


@dataclass(frozen=True, slots=True)
class Preview:
    """The result of a dry run: a prediction for each step, and an estimate for the whole run."""

    steps: list[StepPrediction]
    setup: list[StepPrediction]
    """The predictions for the code outside the steps."""
    estimate: Estimate
    notices: list[str]
