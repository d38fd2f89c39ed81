"""What a part took from outside the notebook, and what it left there. The cache checks both."""

import re
from dataclasses import dataclass, field

from kale_ext.util.json_codec import stored_as

EVERY_VARIABLE = "*"
"""Stands in `Traces.variables` for the whole environment."""
TODAY = "(today)"
"""Stands in `Traces.variables` for the date, which counts as an environment variable."""

WATCH_VARIABLE = "KALE_EXT_WATCH"
"""The environment variable that limits how a worker is watched.

With "audit", system calls are never watched. With "privileged", they are not if that would stop `sudo`.
"""

_DATE_CALL = re.compile(
    r"""\b(now|utcnow|today|localtime|gmtime|ctime|asctime)\(|time\.strftime|\(["'](now|today)["']"""
)


def reads_the_date(source: str) -> bool:
    """Whether code seems, by its text, to ask for the date or the time."""
    return _DATE_CALL.search(re.sub(r"(?m)^\s*#.*", "", source)) is not None


@dataclass(slots=True)
class Traces:
    """The files, environment variables and modules that one run of a part used.

    Paths are relative to the notebook's folder if they are in it. `kale_ext.util.file_state` makes and checks
    the states.
    """

    input_files: dict[str, str] = field(default_factory=dict, metadata=stored_as("found"))
    """The state, at first use, of each file, folder and source module whose state mattered."""
    output_files: dict[str, str] = field(default_factory=dict, metadata=stored_as("left"))
    """The state, at the end, of each path that the part wrote or removed."""
    variables: list[str] = field(default_factory=list)
    """The environment variables that were looked up."""
    modules: list[str] = field(default_factory=list)
    """The top-level modules that were imported or looked for, less the standard library's."""
    search_path: list[str] = field(default_factory=list)
    """The folders in which the worker's Python looks for modules."""
    uncacheable_reason: str = field(default="", metadata=stored_as("doubt"))
    """What the part did whose effect cannot be recorded, such as "uses the network". Empty if nothing."""
    edited_files: list[str] = field(default_factory=list)
    """The `output_files` that the part appended to or changed in place, and did not write anew."""
    connections: list[str] = field(default_factory=list)
    """The addresses that the part connected to, sent to or listened on."""
    programs: list[str] = field(default_factory=list)
    """The programs that the part started, and the processes outside the run that it signalled."""
    unwatched: str = ""
    """What ran that could not be watched, such as "the native code of duckdb". Empty if nothing."""

    @property
    def has_effects(self) -> bool:
        """Whether the part may have changed the outside world, so that it must not run a second time."""
        return bool(self.output_files or self.connections or self.programs or self.unwatched)
