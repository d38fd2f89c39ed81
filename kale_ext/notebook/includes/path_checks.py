"""A referenced notebook runs in the pipeline's folder, and so does not find what lies beside it."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.document import Cell
from kale_ext.model.errors import KaleError
from kale_ext.notebook.document import modules_in

Confine = Callable[[Path], object]
"""Raises KaleError for a path that may not be looked at."""

_IMPORT = re.compile(r"\s*(?:from\s+(\w+)[\w.]*\s+import\b|import\s+([^#;]+))")
# A bare word is taken for a folder only as a call's argument: `Path("data")`, not `row["data"]`.
_PATH = re.compile(r"""["']([^"'{}*]*[./][^"'{}*]*)["'{*]|\(["'](\w+)["']""")


def left_behind(cells: Sequence[Cell], home: Path, folder: Path, confine: Confine) -> Iterator[Diagnostic]:
    """`cells` are those of a notebook in `home`, which will run in `folder`."""
    if os.path.realpath(home) == os.path.realpath(folder):
        return
    modules, seen = modules_in(home), set()
    remedy = "Move it beside the notebook that is run, or keep the two notebooks in one folder."
    for cell in (cell for cell in cells if cell.role != "skip"):
        for number, line in enumerate(cell.source.splitlines(), 1):
            if line.lstrip().startswith("#"):
                continue
            names = [(f"The module '{name}'", name) for name in _imported(line) if name in modules]
            paths = (found[1] or found[2] for found in _PATH.finditer(line))
            names += [(repr(path), path) for path in paths if _is_only_in(home, folder, path, confine)]
            for subject, name in names:
                if name not in seen:
                    seen.add(name)
                    message = (
                        f"{subject} is found from this notebook's folder, but its cells run in the "
                        "folder of the notebook that is run."
                    )
                    yield Diagnostic("other-folder", "warning", message, remedy, cell.id, number)


def _imported(line: str) -> list[str]:
    found = _IMPORT.match(line)
    return re.findall(r"(?:^|,)\s*(\w+)", found[1] or found[2]) if found else []


def _is_only_in(home: Path, folder: Path, path: str, confine: Confine) -> bool:
    if not path.strip("./ "):
        return False
    try:
        confine(home / path)
    except KaleError:
        return False
    return os.path.exists(home / path) and os.path.realpath(home / path) != os.path.realpath(folder / path)
