"""What passes between parts.

Values live in *segments*: one saved object graph each, whose objects are numbered, so that another
segment can point into it. A *reference* is "SEGMENT#NUMBER". A part that changes a segment in place
saves its objects anew and leaves a *move*, which says where each of them went.
"""

from dataclasses import dataclass, field
from typing import Literal

from kale_ext.model.run import Failure, MetricValue
from kale_ext.model.traces import Traces
from kale_ext.util.json_codec import stored_as

MANIFEST_FORMAT = 1

UNSAVED = ""
"""In place of a reference: the name is bound, but no later part was expected to read it."""

SURVEYED = ("DataFrame", "Series", "ndarray", "float64", "float", "list")
"""The types of saved value in which a failed step looks for missing numbers."""

# Process state travels under names that no Python variable can have.
PROCESS_STATE = "@"
"""Starts the names that every later part receives, such as "@environment variable: HOME"."""
GENERATOR = "~"
"""Starts the name of a seeded global random generator, which only parts that draw from it read."""
LIBRARY = "^"
"""Starts the name of a library whose inner state never leaves its process."""


def reference(segment: str, number: int) -> str:
    return f"{segment}#{number}"


def split_reference(text: str) -> tuple[str, int]:
    segment, _, number = text.rpartition("#")
    return segment, int(number)


def describe(name: str) -> str:
    """A variable or a piece of process state, as messages name it."""
    if name.startswith(PROCESS_STATE):
        return f"the process state ({name.removeprefix(PROCESS_STATE)})"
    if name.startswith(LIBRARY):
        return f"the library {name.removeprefix(LIBRARY)}"
    if name.startswith(GENERATOR):
        return f"the seeded random generator of {name.removeprefix(GENERATOR)}"
    return f"'{name}'"


@dataclass(frozen=True, slots=True)
class Segment:
    part: str
    name: str
    """The variable that it was saved for."""
    digest: str
    blobs: tuple[str, ...] = ()
    """The pickle, then its large buffers."""
    needs: tuple[str, ...] = ()
    """The segments that it points into."""
    size: int = 0
    type: str = ""
    unpicklable_reason: str | None = field(default=None, metadata=stored_as("held"))
    """Why it cannot be saved. Then it exists only in the process that made it."""
    files: tuple[str, ...] = ()
    """The files that it reads only when it is used, as a lazy frame does."""


@dataclass(frozen=True, slots=True)
class Move:
    part: str
    table: str | None
    """The blob that lists each object's new reference; None if the changed objects were not saved."""
    into: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class MissingInput:
    """Why a part could not go on, where running again in another way will help."""

    kind: Literal["name", "together", "lost"]
    """"name": `part` must save `name`, and this part must load it. "together": they must share a process.
    "lost": what `part` saved is gone or damaged."""
    name: str
    part: str | None
    detail: str = ""


@dataclass(slots=True)
class Manifest:
    """All that one run of a part took and gave."""

    part: str
    position: int
    started: float = 0.0
    seconds: float = 0.0
    read_names: dict[str, str | None] = field(default_factory=dict)
    """None where the name was unbound."""
    read_segments: dict[str, str] = field(default_factory=dict)
    """Each with the stamp that it had then."""
    names: dict[str, str | None] = field(default_factory=dict)
    """None where the name was deleted."""
    segments: dict[str, Segment] = field(default_factory=dict)
    moves: dict[str, Move] = field(default_factory=dict)
    files_read: list[str] = field(default_factory=list)
    """Relative to the notebook's folder if they are in it. A listed folder ends in a separator."""
    files_written: list[str] = field(default_factory=list)
    files_appended: list[str] = field(default_factory=list)
    metrics: dict[str, MetricValue] = field(default_factory=dict)
    metric_flags: dict[str, str] = field(default_factory=dict)
    failure: Failure | None = None
    missing_input: MissingInput | None = field(default=None, metadata=stored_as("need"))
    ran: bool = False
    """Whether any of the user's code ran."""
    crashed: bool = False
    """The process ended without saying what it took, so the engine wrote this."""
    keep_alive: bool = field(default=False, metadata=stored_as("lingers"))
    """Whether its process must live until the run ends."""
    traces: Traces | None = None
    format: int = MANIFEST_FORMAT
