"""The records of a diagnosis: why a run failed, or was slow."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, slots=True)
class ChainLink:
    """One link of a cause's chain."""

    code: str
    step: str | None
    message: str


@dataclass(frozen=True, slots=True)
class Cause:
    """A root cause: the rule's code, where the fault is, and what to do about it."""

    code: str
    step: str | None
    cell: str | None
    line: int | None
    message: str
    remedy: str
    evidence: tuple[str, ...] = ()
    chain: tuple[ChainLink, ...] = ()
    """The links from this cause to the failure that showed."""
    place: str = ""
    """The cell as a message names it, such as "cell 3"."""
    source: str = ""
    """The text of the line."""


@dataclass(frozen=True, slots=True)
class Unexplained:
    """A failure that no rule fits."""

    step: str | None
    cell: str | None
    line: int | None
    message: str
    traceback: str
    place: str = ""


@dataclass(frozen=True, slots=True)
class Change:
    """One difference from the last good run."""

    kind: Literal["code", "parameter", "data", "package"]
    name: str
    message: str


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """The result of `kale-ext diagnose`."""

    run: str | None
    status: str
    causes: list[Cause]
    """The root causes. The one with which the trouble began is first."""
    affected: list[str]
    """The steps that failed or did not run as a result."""
    unexplained: list[Unexplained] = field(default_factory=list)
    last_good_run: str | None = None
    changes: list[Change] = field(default_factory=list)
    """What has changed since the last good run."""
    notices: list[str] = field(default_factory=list)
