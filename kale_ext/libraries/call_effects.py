"""The vocabulary of the library table."""

from dataclasses import dataclass
from typing import Literal

OPEN_FILE = "an open file"
"""The `unsaveable` of a file object, which can be pickled once it is closed."""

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
    "pairs",  # those things in pairs, and it follows its receiver
    "holder",  # keeps what it was given
    "linked",  # new, and if it is unpacked, the parts belong together
    "path",  # its arguments joined as a file name
    "anything",
]


@dataclass(frozen=True, slots=True)
class CallEffect:
    """What a call does. For a method, the receiver is its first argument."""

    result: Result = "new"
    changes: Literal["nothing", "first", "first deeply", "second", "everything"] = "nothing"
    stores: Literal["nothing", "arguments", "elements"] = "nothing"
    """What the changed argument keeps of the others."""
    calls: bool = True
    """Whether it may call the functions that it is given."""
    file: Literal["read", "write", "open", "move", "folder"] | None = None
    file_at: int = 0
    outside: Literal["read", "write"] | None = None
    """Uses a database or the network."""
    process: str | None = None
    """The process state that it sets."""
    seeds: tuple[str, ...] = ()
    draws: tuple[str, ...] = ()
    """The global generators that it may draw from, unless it is given a seed of its own."""
    unsaveable: str | None = None
    volatile: bool = False
    """Its result changes by being used, as an iterator does."""
    sees: Literal["shell", "changes all", "everything", "definitions", "@names", "names"] | None = None
    """What it reaches without being given it."""
    configures: Literal["setting", "state"] | None = None
    """Sets something inside its library that cannot be handed on. A "setting" can be made again."""
    declarative: bool = False
    """Part of a definition, and safe to repeat: `@dataclass`, `namedtuple(...)`."""
