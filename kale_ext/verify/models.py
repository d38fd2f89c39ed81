"""The records of `verify`: what a kernel or a pipeline made of a notebook, and how the two differ."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class WrittenFile:
    """What a run left at a path that it, or the run that it is compared with, changed."""

    location: Path
    """Where that is now. Nothing is there if the run left nothing."""
    step: str | None = None
    """The last step that wrote it, if that is known."""


@dataclass(slots=True)
class NotebookOutcome:
    """What one run of the notebook gave, in a kernel or as a pipeline."""

    outputs: dict[str, list[dict[str, Any]]]
    """nbformat outputs by cell id, in notebook order."""
    metrics: dict[str, str] = field(default_factory=dict)
    """The metrics' values as text, so that NaN equals NaN."""
    failure: str | None = None
    """Why the run stopped, or None if it ran to the end."""
    failed_cell: str | None = None
    widgets: dict[str, Any] = field(default_factory=dict)
    """Each widget's last state, by model id."""
    files: dict[str, WrittenFile] = field(default_factory=dict)
    """By path, which is relative to the notebook's folder if it is in it."""
    pid: int | None = None
    """The kernel's process id."""


@dataclass(frozen=True, slots=True)
class Difference:
    """One place where the pipeline and the kernel disagree, with what each of them gave there."""

    kind: Literal["output", "metric", "failure", "file"]
    cell: str | None
    step: str | None
    message: str
    kernel: str
    pipeline: str
    path: str | None = None
    """The file that differs, relative to the notebook's folder if it is in it."""


@dataclass(frozen=True, slots=True)
class Caveat:
    """A reason why the two runs may not have started from the same files, or could not be compared."""

    code: Literal["not-restored", "edited-meanwhile", "unwatched-change", "files-elsewhere"]
    path: str | None
    message: str


@dataclass(frozen=True, slots=True)
class OutsideEffects:
    """What the runs were seen to do that cannot be undone, and so happened once in each run."""

    connections: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Verdict:
    """Whether the pipeline computes what Run All computes, and where it does not."""

    same: bool
    """True if there is neither a difference nor a caveat."""
    differences: tuple[Difference, ...]
    """The differences that count, in notebook order, so the first is where the trouble starts."""
    unsteady: tuple[Difference, ...]
    """The differences that do not count, as they show from one kernel run to the next anyway."""
    kernel_runs: int
    run: str
    """The id of the pipeline's run."""
    caveats: tuple[Caveat, ...]
    """If there are any, the differences may come from `verify` itself, and their absence proves nothing."""
    effects: OutsideEffects
    notices: tuple[str, ...]
    """What the user should know: first of all, that outside effects happen in each run."""
