"""The manifest: what one run of a part took and gave. This is how values pass between processes.

Values live in *segments*. A segment is one saved object graph, whose objects are numbered, so that another
segment can point into it. A *reference* to an object is the text "SEGMENT#NUMBER", and a variable is a name
bound to a reference. So two variables that share a list in a kernel still share it in a later process:

    rows = [1, 2]            # saved as segment A; "rows" is A#0
    table = {"rows": rows}   # saved as segment B, which holds a pointer to A#0 and no copy

Saved segments never change. A part that changes objects in place, as `rows.append(3)` does, saves them anew
and leaves a *move*, which says where each of them went. Older pointers follow the move.

On the main line, a value that costs too much to save has a segment without blobs. It stays in its process,
and a later run that needs it runs the parts that made it again.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from kale_ext.model.run import Failure, MetricValue, StatementNote
from kale_ext.model.traces import Traces
from kale_ext.util.json_codec import stored_as

MANIFEST_FORMAT = 1

UNSAVED = ""
"""Stands in place of a reference when a name is bound, but no later part was expected to read it."""

SAME_NUMBERS = "="
"""The table of a move that takes all objects to one segment, under the same numbers. It is the empty blob."""

SUMMARIZED_TYPES = ("DataFrame", "Series", "ndarray", "float64", "float", "list")
"""The types of saved value in which a failed step looks for missing numbers."""

# Process state travels under names that no Python variable can have.
PROCESS_STATE = "@"
"""The prefix of the state that every later part receives, such as "@environment variable: HOME"."""
OWN_MODULE = f"{PROCESS_STATE}module: "
"""The prefix of a variable of one of the user's own modules, as in "@module: plots:COLOUR"."""
GENERATOR = "~"
"""The prefix of a seeded global random generator, which only the parts that draw from it read."""
LIBRARY = "^"
"""The prefix of an unknown library's state, which never leaves its process.

Only the parts that use some unknown library take it.
"""
SHARED_LIBRARY = f"{PROCESS_STATE}library: "
"""The prefix of such state that every later part takes, as it may be reached through a known library."""
SET_UP = f"{PROCESS_STATE}library set-up: "
"""The prefix of a statement that changed a library, and that any other process repeats."""
UNKNOWN_SET_UP = f"{LIBRARY}library set-up: "
"""The prefix of such a statement that changed only unknown libraries."""
RUNNING = f"{PROCESS_STATE}threads and tasks"
"""The name that is bound while threads or asyncio tasks of the notebook's are alive between parts."""


def reference(segment: str, number: int) -> str:
    """The reference to one object of a segment. Object 0 is the value that the segment was saved for."""
    return f"{segment}#{number}"


def split_reference(text: str) -> tuple[str, int]:
    """The segment and the object's number that a reference names."""
    segment, _, number = text.rpartition("#")
    return segment, int(number)


def is_variable(name: str) -> bool:
    """Whether a name is a variable's, and not that of a piece of process state."""
    return not name.startswith((PROCESS_STATE, GENERATOR, LIBRARY))


def is_library_state(name: str) -> bool:
    """Whether a name stands for what a process has in its libraries or its threads, and cannot hand on."""
    return name.startswith((LIBRARY, SHARED_LIBRARY, SET_UP)) or name == RUNNING


def is_set_up(name: str) -> bool:
    """Whether a name stands for a statement that changed a library, and that any other process repeats."""
    return name.startswith((SET_UP, UNKNOWN_SET_UP))


def describe(name: str) -> str:
    """How a message names a variable or an item of process state."""
    if is_set_up(name):
        return "the set-up of a library"
    if name.startswith((LIBRARY, SHARED_LIBRARY)):
        return f"the library {name.removeprefix(LIBRARY).removeprefix(SHARED_LIBRARY)}"
    if name == RUNNING:
        return "the notebook's process"
    if name.startswith(PROCESS_STATE):
        return f"the process state ({name.removeprefix(PROCESS_STATE)})"
    if name.startswith(GENERATOR):
        return f"the seeded random generator of {name.removeprefix(GENERATOR)}"
    return f"'{name}'"


@dataclass(frozen=True, slots=True)
class Segment:
    """One saved object graph: the value of a variable, less the objects that other segments hold."""

    part: str
    """The id of the part that saved the segment. Empty if a replayable statement supplies the objects."""
    name: str
    """The variable that the segment was saved for."""
    digest: str
    """Identifies the content. The digest changes whenever the saved value does."""
    blobs: tuple[str, ...] = ()
    """The digests of the blobs that hold the segment: the pickle, then its large buffers."""
    needs: tuple[str, ...] = ()
    """The segments that this one points into."""
    size: int = 0
    """The size of the blobs, in bytes."""
    type: str = ""
    """The name of the value's type."""
    unpicklable_reason: str | None = field(default=None, metadata=stored_as("held"))
    """Why the value cannot be saved. If set, the value exists only in the process that made it."""
    files: tuple[str, ...] = ()
    """The files that the value reads only when it is used, as a lazy frame does."""
    globals_read: tuple[str, ...] = field(default=(), kw_only=True)
    """The notebook's globals that the value's functions and classes refer to."""
    has_secret: bool = field(default=False, kw_only=True)
    """Whether a secret is masked in the blobs."""
    too_large: bool = False
    """Whether the value was left in its process because saving it would have cost too much.

    `digest` then stands for the run of the part that made it, `size` is an estimate, and `needs` has every
    segment that it may share an object with.
    """
    updates: tuple[str, ...] = ()
    """In a namespace state, the segments whose items are put into this dict when it is loaded, in order."""

    def updated(self, key: str, items: "Segment") -> "Segment":
        """This segment of a dict, once a part has stored the items of another segment into it."""
        digest = f"{self.digest}+{items.digest}"
        return replace(
            self, digest=digest, type="dict", needs=(*self.needs, key), updates=(*self.updates, key)
        )


@dataclass(frozen=True, slots=True)
class DictUpdate:
    """What a part stored into a dict that it used in no other way. It holds whatever else the dict has."""

    replayable: str
    """The replayable statement that made the dict. Empty if a part did."""
    items: str = ""
    """The segment of a dict that has just the stored items."""


@dataclass(frozen=True, slots=True)
class Move:
    """Where a segment's objects went after a part changed them in place."""

    part: str
    """The id of the part that changed the objects."""
    table: str | None
    """The blob that lists each object's new reference. None if the changed objects were not saved."""
    into: tuple[str, ...] = ()
    """The segments that hold the objects now."""
    is_assumed: bool = False
    """Whether the part only counts as having changed the objects, as they were too many to compare."""


@dataclass(frozen=True, slots=True)
class MissingInput:
    """Why a part could not go on, in the cases that the scheduler can mend by changing the plan.

    - "name": `part` must save the variable `name`, and the stopped part must load it.
    - "together": `part` holds a value that cannot be saved, so the two parts must share a process.
    - "lost": what `part` saved is gone or damaged.
    - "large": `part` left a value that was too large to save, and its process no longer has it.
    - "turn": the part cannot run ahead of the main line, for the reason in `detail`.
    """

    kind: Literal["name", "together", "lost", "large", "turn"]
    name: str
    part: str | None
    """The id of the part that has the input. None if the worker cannot tell."""
    detail: str = ""


@dataclass(slots=True)
class Manifest:
    """All that one run of a part took and gave.

    What the part took (`read_names`, `read_segments`, `traces`) is checked against the parts above it.
    What it gave (`names`, `segments`, `moves`) becomes the state for the parts below it.
    """

    part: str
    """The id of the part."""
    position: int
    """The part's place in notebook order."""
    started: float = 0.0
    """When the part began, in Unix time."""
    seconds: float = 0.0
    code: str = ""
    """The digest of the code that ran, as in `Part.code`."""
    code_seconds: float = 0.0
    """How much of `seconds` the part's own code took."""
    working_seconds: float = 0.0
    """How long the worker worked on the part, without the time that it was held. Zero if it did not say."""
    read_names: dict[str, str | None] = field(default_factory=dict)
    """The reference that each name had when the part read it. None where the name was unbound."""
    read_segments: dict[str, str] = field(default_factory=dict)
    """The stamp that each segment had when the part loaded it; see `NamespaceState.stamp`."""
    uses_unknown_libraries: bool = False
    """Whether the part may have called a library of which nothing is known, and so took all their state."""
    packages: list[str] = field(default_factory=list)
    """The top-level packages that the part's code names, or that its inputs come from."""
    uses_addresses: bool = False
    """Whether the code may have called `id`, so that its values mean nothing in another process."""
    read_every_variable: bool = False
    """Whether a library looked at the notebook's variables by itself, so that it may have read any."""
    names: dict[str, str | None] = field(default_factory=dict)
    """The new reference of each name that the part bound. None where it deleted the name."""
    segments: dict[str, Segment] = field(default_factory=dict)
    """The segments that the part saved, by id."""
    moves: dict[str, Move] = field(default_factory=dict)
    """A move for each earlier segment that the part changed in place, by that segment's id."""
    updates: dict[str, DictUpdate] = field(default_factory=dict)
    """By name, the dicts that the part only stored into. It has not read these names."""
    metrics: dict[str, MetricValue] = field(default_factory=dict)
    metric_flags: dict[str, str] = field(default_factory=dict)
    """Why a metric is None, such as "nan", by the metric's name."""
    parameters: dict[str, Any] = field(default_factory=dict)
    """The values that the part gave to parameters with computed defaults, as they may be shown."""
    failure: Failure | None = None
    missing_input: MissingInput | None = field(default=None, metadata=stored_as("need"))
    changed_input: str = ""
    """For a failed part, a variable from above whose value it may have changed in its process."""
    ran: bool = False
    """Whether any of the user's code ran."""
    crashed: bool = False
    """Whether the process ended without saying what it took, so that we wrote this manifest for it."""
    keep_alive: bool = field(default=False, metadata=stored_as("lingers"))
    """Whether the part's process must live until the run ends."""
    left_open: bool = False
    """Whether the part itself left something open, running or to be cleaned up in its process."""
    left_names: list[str] = field(default_factory=list)
    """The names that such a part bound to objects which may clean up when they are freed."""
    timers: list[str] = field(default_factory=list)
    """For a part that may be held, the functions and classes in the user's modules that measure time."""
    submodules: list[str] = field(default_factory=list)
    """The public submodules that the part's code was the first in its process to import."""
    reused: int = 0
    """How many statements were taken from the statement cache. `StepRecord` explains the next two fields."""
    reused_seconds: float = 0.0
    reuse_notes: list[StatementNote] = field(default_factory=list)
    traces: Traces | None = None
    """What the part did outside its process. None if nothing was recorded."""
    environment: dict[str, str] = field(default_factory=dict)
    """A digest of each environment variable in the part's traces, for making its unsaved values again."""
    end_values: str = ""
    """The digest of the file with copies of the part's unsaved values; see `store/end_values.py`."""
    has_secret: bool = False
    """Whether the part's code had a secret, so that the files which it wrote may hold one in any form."""
    saved_as: str = ""
    """The name under which the part's results are kept, as in `Task.saved_as`. Empty for the part's id."""
    format: int = MANIFEST_FORMAT

    def segment_id(self, name: str) -> str:
        """The id of a segment that the part saves. Pickles hold such ids, so a rename leaves them."""
        return f"{self.saved_as or self.part}/{name}"

    def values_given(self) -> dict[str, str]:
        """By name, a reference to each value that the part bound and saved, or to the items it stored."""
        stored = {name: reference(update.items, 0) for name, update in self.updates.items() if update.items}
        return {name: target for name, target in self.names.items() if target} | stored

    @property
    def leaves_large_values(self) -> bool:
        """Whether the part left values in its process that were too large to save."""
        return any(each.too_large for each in self.segments.values())

    @property
    def version_of_large_values(self) -> str:
        """The version that the part's large values keep if it runs again on the same inputs.

        Empty if it has none, or may then give others.
        """
        if not self.traces or self.traces.uncacheable_reason:
            return ""
        return next((each.digest for each in self.segments.values() if each.too_large), "")

    @property
    def is_never_cached(self) -> bool:
        """Whether the result stays out of the cache even under `cache:enabled`."""
        return self.leaves_library_state or bool(self.traces and self.traces.may_be_spoilt)

    @property
    def leaves_library_state(self) -> bool:
        """Whether the part left state in its process's libraries or threads, which only running it makes."""
        return any(is_library_state(each.name) and not each.blobs for each in self.segments.values())
