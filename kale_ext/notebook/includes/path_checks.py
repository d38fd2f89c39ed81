"""Warns of the files and modules that an included notebook will not find.

Its cells run in the folder of the notebook that is run, and not in their own.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.document import Cell
from kale_ext.model.errors import KaleError
from kale_ext.notebook.own_modules import modules_in

PathCheck = Callable[[Path], object]
"""A check that raises KaleError for a path that may not be looked at."""

_IMPORT = re.compile(r"\s*(?:from\s+(\w+)[\w.]*\s+import\b|import\s+([^#;]+))")
# A bare word is taken for a folder only as a call's argument: `Path("data")`, not `row["data"]`.
_PATH = re.compile(r"""["']([^"'{}*]*[./][^"'{}*]*)["'{*]|\(["'](\w+)["']""")


def check_relative_paths(
    cells: Sequence[Cell], own_folder: Path, run_folder: Path, confine: PathCheck
) -> Iterator[Diagnostic]:
    """Warn once of each module and path that the cells find from `own_folder`, but not from `run_folder`."""
    if os.path.realpath(own_folder) == os.path.realpath(run_folder):
        return
    modules = modules_in(own_folder)
    seen = set()
    remedy = "Move it beside the notebook that is run, or keep the two notebooks in one folder."
    for cell in cells:
        if cell.role == "skip":
            continue
        for number, line in enumerate(cell.source.splitlines(), 1):
            if line.lstrip().startswith("#"):
                continue
            names = [(f"The module '{name}'", name) for name in _imported(line) if name in modules]
            paths = (found[1] or found[2] for found in _PATH.finditer(line))
            names += [
                (repr(path), path) for path in paths if _is_only_in(own_folder, run_folder, path, confine)
            ]
            for subject, name in names:
                if name not in seen:
                    seen.add(name)
                    message = (
                        f"{subject} is found from this notebook's folder, but its cells run in the "
                        "folder of the notebook that is run."
                    )
                    yield Diagnostic("other-folder", "warning", message, remedy, cell.id, number)


def _imported(line: str) -> list[str]:
    """The top-level modules that a line imports."""
    found = _IMPORT.match(line)
    return re.findall(r"(?:^|,)\s*(\w+)", found[1] or found[2]) if found else []


def _is_only_in(own_folder: Path, run_folder: Path, path: str, confine: PathCheck) -> bool:
    """Whether a path exists from `own_folder`, and leads elsewhere from `run_folder`."""
    if not path.strip("./ "):
        return False
    beside = own_folder / path
    try:
        confine(beside)
    except KaleError:
        return False
    return os.path.exists(beside) and os.path.realpath(beside) != os.path.realpath(run_folder / path)
