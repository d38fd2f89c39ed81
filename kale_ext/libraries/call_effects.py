"""`CallEffect`, the record in which the library table says what a call does."""

from dataclasses import dataclass
from typing import Literal

OPEN_FILE = "an open file"
"""The `unpicklable` of a file object, which can be pickled once it is closed."""
OPEN_STORE = "an open data store"
"""The same for an object such as a shelf, which a pickle would copy as if it held no file."""
CONNECTION = "a database connection"
CURSOR = "a database cursor"
SEEN_WHEN_SAVED = frozenset({OPEN_FILE, CONNECTION, CURSOR})
"""What a worker can save in some states, and refuses in the others, so that a local run need not guess."""

ADDRESS = "an object's address"
"""The `unpicklable` of what `id()` gives, which means nothing in another process."""
WEAK_REFERENCE = "a weak reference"
COROUTINE = "a coroutine"

ENVIRONMENT = "environment variables"
IMPORT_PATH = "the import path"
WORKING_DIRECTORY = "the working directory"
IMPORT_STATE = frozenset({ENVIRONMENT, IMPORT_PATH, WORKING_DIRECTORY})
"""The process state that the result of an import may depend on."""

Result = Literal[
    "new",  # shares nothing with what the call was given
    "plain",  # a number, a string or the like, which nothing can change
    "view",  # may be its first argument (for a method, the receiver), or share memory with it
    "element",  # one of the things inside what it was given
    "elements",  # a new container of those things
    "pairs",  # those things in pairs, and it depends on its receiver
    "holder",  # keeps what it was given
    "linked",  # new, and if it is unpacked, the items belong together
    "path",  # its arguments joined as a file name
    "anything",  # unknown: it may keep what it was given, unless that is unpicklable
]


@dataclass(frozen=True, slots=True)
class CallEffect:
    """What a call does. For a method, the receiver is its first argument."""

    result: Result = "new"
    """How the call's result relates to its arguments."""
    changes: Literal["nothing", "first", "first deeply", "second", "everything"] = "nothing"
    """The arguments that the call may mutate."""
    stores: Literal["nothing", "arguments", "elements"] = "nothing"
    """What the changed argument keeps of the others."""
    calls: bool = True
    """Whether it may call the functions that it is given."""
    file: Literal["read", "write", "open", "move", "folder"] | None = None
    """What the call does with the file whose path it is given."""
    file_at: int = 0
    """The position of that path among the arguments."""
    external: Literal["read", "write"] | None = None
    """Whether the call reads or writes a database or the network."""
    process: str | None = None
    """The process state that the call sets, as messages name it."""
    seeds: tuple[str, ...] = ()
    """The global random generators that the call seeds."""
    draws: tuple[str, ...] = ()
    """The global generators that it may draw from, unless it is given a seed of its own."""
    unpicklable: str | None = None
    """What the result is, as messages name it, if it cannot be pickled."""
    stateful: bool = False
    """Whether the result changes by being used, as an iterator does."""
    accesses: Literal["shell", "changes all", "everything", "definitions", "@names", "names"] | None = None
    """What the call can access without being given it.

    "shell": anything outside Python. "changes all": it may read and mutate every global. "everything": it may
    bind any global too. "definitions": the notebook's classes and functions. "names": the globals that its
    string arguments name. "@names": only those written after an `@`.
    """
    configures: Literal["setting", "state"] | None = None
    """What the call sets inside its library that cannot be handed to another process.

    A "setting" can be made again there; "state" cannot.
    """
    declarative: bool = False
    """Whether the call is part of a definition, and safe to repeat: `@dataclass`, `namedtuple(...)`."""
