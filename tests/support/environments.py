"""Real virtual environments that have only ipykernel, made from this one's packages without an index."""

import venv
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement


def make_environment(folder):
    """Make a virtual environment with links to ipykernel and all that it requires. Returns its Python."""
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    pending, seen = ["ipykernel"], set()
    while pending:
        found = distribution(pending.pop())
        if found.name not in seen:
            seen.add(found.name)
            required = map(Requirement, found.requires or ())
            pending += (r.name for r in required if not r.marker or r.marker.evaluate({"extra": ""}))
            listed = found.read_text("RECORD").splitlines()
            for top in {line.split(",")[0].split("/")[0] for line in listed} - {"..", "__pycache__"}:
                (site_packages(python) / top).symlink_to(Path(found.locate_file(top)))
    return python


def site_packages(python):
    return next(python.parents[1].glob("lib/python*/site-packages"))
