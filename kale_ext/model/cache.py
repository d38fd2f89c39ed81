"""What the cache keeps of a part's run, and what a dry run tells."""

from dataclasses import dataclass, field
from typing import Literal

from kale_ext.model.manifest import Manifest
from kale_ext.model.resources import Estimate
from kale_ext.model.run import PartKind

ENTRY_FORMAT = 1


@dataclass(slots=True)
class CacheEntry:
    """The manifest says which values and files the part took; this adds all else that its result rests on."""

    name: str
    run: str
    manifest: Manifest
    key: dict[str, str]
    """What is known before a part runs, by aspect, so that a miss can name the one that differs."""
    imports: list[str]
    metrics: dict[str, str]
    cells: list[list[str]]
    """The id and the execution count of each cell that has code."""
    variables: dict[str, str] = field(default_factory=dict)
    """A digest of each environment variable that it looked up."""
    packages: dict[str, str] = field(default_factory=dict)
    blobs: dict[str, int] = field(default_factory=dict)
    """With their sizes."""
    store: str | None = None
    format: int = ENTRY_FORMAT


@dataclass(frozen=True, slots=True)
class StepPrediction:
    name: str
    status: Literal["cached", "runs", "may run", "skipped"]
    reason: str = ""
    seconds: float | None = None
    """What it took when it last ran."""
    kind: PartKind = "step"


@dataclass(frozen=True, slots=True)
class Preview:
    steps: list[StepPrediction]
    setup: list[StepPrediction]
    estimate: Estimate
    notices: list[str]
