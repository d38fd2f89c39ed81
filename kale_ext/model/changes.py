"""Checks whether the files and the installed packages are still as a `Traces` record has them.

The driver does that for a step, and a worker for a statement.
"""

import glob
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from kale_ext.model.traces import Traces
from kale_ext.util.file_state import ABSENT, holds, implies
from kale_ext.util.installed_files import modules_in, packed_state_holds
from kale_ext.util.module_source import module_source


@dataclass(frozen=True, slots=True)
class Change:
    """One way in which things are no longer as recorded code found them, or left them."""

    code: str
    """One of "input-file", "output-file", "package" and "library-setting"."""
    reason: str
    """For the user, as a clause about the code."""
    path: str = ""
    """The input or output, as the traces name it, if writing that file could undo the change."""


def first_change(traces: Traces, folder: Path) -> Change | None:
    """The first reason why running the code again could differ from the record; None if there is none.

    `folder` is the notebook's. Environment variables and `uncacheable_reason` are left to the caller.
    """
    return library_change(traces) or next(file_changes(traces, folder), None)


def library_change(traces: Traces) -> Change | None:
    """The first change to what is installed. Call it on the machine whose Python ran the code."""
    for package, state in traces.installed_files.items():
        if not packed_state_holds(package, state):
            return Change("package", f"an installed file changed, in {package}")
    for path, state in traces.library_settings.items():
        if not holds(state, path):
            return Change("library-setting", _input_change(path, state, Path(path)))
    for path, state in traces.program_files.items():
        if not holds(state, path):
            return Change("input-file", _input_change(path, state, Path(path)))
    found = {folder: names for folder, names in traces.modules_found.items() if os.path.isabs(folder)}
    return next(_search_changes(traces.modules, found, Path()), None)


def file_changes(traces: Traces, folder: Path, expected: Mapping[str, str] | None = None) -> Iterator[Change]:
    """Each change to the code's own files: outputs first, then inputs.

    `expected` has the state in which earlier code is yet to leave some of the paths.
    """

    def will_hold(recorded: str, path: str) -> bool:
        if expected and path in expected and not holds(expected[path], folder / path):
            return implies(expected[path], recorded)
        return holds(recorded, folder / path)

    for path in traces.edited_files:
        yield Change("output-file", f"it appends to {path}, or changes it in place")
    for path, recorded in traces.output_files.items():
        if not will_hold(recorded, path):
            yield Change("output-file", _output_change(path, recorded, folder / path), path)
    for path, recorded in traces.input_files.items():
        if not will_hold(recorded, path) and not is_same_source(traces, path, folder):
            yield Change("input-file", _input_change(path, recorded, folder / path), path)
    found = {name: names for name, names in traces.modules_found.items() if not os.path.isabs(name)}
    yield from _search_changes(traces.modules, found, folder)


def is_same_source(traces: Traces, path: str, folder: Path) -> bool:
    """Whether an input is a module that has changed only in ways that cannot matter to the code."""
    aspect, _, digest = traces.sources.get(path, "").partition(" ")
    try:
        source = module_source((folder / path).read_bytes()) if digest else None
    except OSError:
        return False
    return source is not None and digest == (source.effects if aspect == "effects" else source.code)


def _search_changes(modules: list[str], found: dict[str, str], folder: Path) -> Iterator[Change]:
    for name, recorded in found.items():
        now = modules_in(str(folder / name)).intersection(modules)
        for module in sorted(now.symmetric_difference(recorded.split())):
            yield Change("package", f"an import of {module} would now find another file")


def _output_change(name: str, recorded: str, path: Path) -> str:
    if recorded == ABSENT:
        return f"{name} is back"
    return f"its output {name} is gone" if holds(ABSENT, path) else f"its output {name} changed"


def _input_change(name: str, recorded: str, path: Path) -> str:
    if recorded.startswith("tree") and glob.has_magic(name):
        return f"the files that match {name} changed"
    if name.endswith(".py"):
        kind = "module"
    else:
        kind = "folder" if path.is_dir() or "listing" in recorded else "file"
    if ABSENT in recorded:
        return f"the {kind} {name} has appeared"
    return f"the {kind} {name} changed" if path.exists() else f"the {kind} {name} is gone"
