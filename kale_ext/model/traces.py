"""What a part took from outside the notebook, and what it left there. The cache checks both."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from kale_ext.util.file_state import content_digest
from kale_ext.util.json_codec import stored_as

EVERY_VARIABLE = "*"
"""Stands in `Traces.variables` for the whole environment."""
TODAY = "(today)"
"""Stands in `Traces.variables` for the date, which counts as an environment variable."""

FINDING_PATH = "/proc/self/kale-ext-finding/"
"""A helper process reports a `Finding` to the monitor by looking for a path in this folder."""
IMPORT_BEGINS, IMPORT_ENDS = "/proc/self/kale-ext-import-begins", "/proc/self/kale-ext-import-ends"
"""By looking for these, a spawned helper tells the monitor that it imports a library."""

PROCESS = "process "
"""Stands in `Traces.programs` before the id of a process that was running already."""
UNKNOWN_STATE = "unknown"
"""The state of a path that is known to have been used, and no more. It never holds."""

WATCH_VARIABLE = "KALE_EXT_WATCH"
"""The environment variable that limits how a worker is watched.

With "audit", system calls are never watched. With "privileged", they are not if that would stop `sudo`.
"""


class Finding(NamedTuple):
    """A use of the clock or of entropy that may reach a result."""

    reason: str
    """A clause about the code, such as "reads the clock". Empty if it only depends on the date."""
    remedy: str = ""
    """How to seed it, if a seed would make it repeatable."""
    place: str = ""
    """The cell or file, and the line. Empty for the statement that is running."""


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
    probed_outputs: list[str] = field(default_factory=list)
    """The `output_files` that a library looked for first. It may leave a file alone that it finds there."""
    written_in_order: list[str] = field(default_factory=list)
    """The `output_files` that have the time at which they were written, the oldest first."""
    read_back_files: list[str] = field(default_factory=list)
    """The paths that the part wrote and also read, even if they are gone again. Appending is not reading."""
    connections: list[str] = field(default_factory=list)
    """The addresses that the part connected to, sent to or listened on."""
    programs: list[str] = field(default_factory=list)
    """The programs that the part started, and the processes outside the run that it signalled."""
    program_files: dict[str, str] = field(default_factory=dict)
    """The state of each file of the system that the programs used or looked for, their own among them."""
    unwatched: str = ""
    """What ran that could not be watched, such as "the native code of duckdb". Empty if nothing."""
    installed_files: dict[str, str] = field(default_factory=dict)
    """By a package's absolute folder, the state of those of its files that the process has imported or read.

    `kale_ext.util.installed_files` makes and checks these states.
    """
    library_settings: dict[str, str] = field(default_factory=dict)
    """The state of each path outside the notebook's folder that a library used while it was imported."""
    sources: dict[str, str] = field(default_factory=dict)
    """The `input_files` that were only imported, and so may change while this stays: "code DIGEST", or
    "effects DIGEST" for one of the `unused_modules`. `kale_ext.util.module_source` makes the digests."""
    unused_modules: list[str] = field(default_factory=list)
    """The user's own modules that were imported, and that the code had no way to reach."""
    modules_found: dict[str, str] = field(default_factory=dict)
    """For each folder of `search_path`, those of `modules` that are in it, with spaces between them."""
    may_be_spoilt: bool = False
    """Whether the part went on after an error such as a failed write. No tag caches such a result."""
    missing_seed: str = ""
    """Where the part drew from an unseeded generator, and how to seed it. Empty if it did not."""
    folder: str = ""  # Not in pods
    """The real path of the notebook's folder, where the part ran."""
    uses_folder: str = ""  # Not in pods
    """How the part may depend on that path, as a clause about it. Empty if nothing of the kind was seen."""
    nearby: list[str] = field(default_factory=list)  # Not in pods
    """The paths outside the folder that were reached by relative names, and so move with the folder."""

    @property
    def has_effects(self) -> bool:
        """Whether the part may have changed the outside world, so that it must not run a second time."""
        return bool(self.output_files or self.connections or self.programs or self.unwatched)

    @property
    def has_signalled(self) -> bool:
        """Whether the part gave a signal or work to a process that it did not start."""
        return any(name.startswith(PROCESS) for name in self.programs)

    def renewable_outputs(self) -> list[str]:
        """Those of `written_in_order` that are known by their content, and so may be given a new time."""
        return [name for name in self.written_in_order if content_digest(self.output_files[name])]

    def paths_read(self) -> set[str]:
        """The inputs, less the folders that were only found to exist. A listed folder ends in a separator."""
        return {
            f"{path}{os.sep}" if "listing" in state else path
            for path, state in self.input_files.items()
            if not is_plain_folder(state)
        }

    def paths_written(self) -> set[str]:
        """The outputs, less the folders that were only made."""
        return {path for path, state in self.output_files.items() if state != "kind folder"}


def variable_state(name: str, environment: Mapping[str, str]) -> object:
    """What one of `Traces.variables` stands for now. Store only a digest of it, as it may be a secret."""
    if name == TODAY:
        return str(date.today())
    return sorted(environment.items()) if name == EVERY_VARIABLE else environment.get(name)


def is_plain_folder(state: str) -> bool:
    """Whether a state says no more than that a path is a folder, or is no link."""
    return set(state.split(";")) <= {"kind folder", "link -"}


def is_in_packages(path: str) -> bool:
    """Whether a path is in a folder into which packages are installed."""
    return "site-packages" in path or "dist-packages" in path


def listing_of(path: str) -> str:
    """How `Traces.paths_read` names the listing in which a path shows."""
    return f"{os.path.dirname(path) or os.curdir}{os.sep}"
