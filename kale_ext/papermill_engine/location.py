"""The path under which a notebook that papermill was given is run.

A run's working directory, its `.kale/` and its cache all go by the folder of the notebook's path. papermill's
kernel starts in the process's working directory. So a notebook from any other place is run as an unsaved
notebook of that directory, and no result is taken from a run in another directory.
"""

import os
import re
from pathlib import Path, PurePosixPath

from papermill.iorw import papermill_io
from xxhash import xxh32_hexdigest

from kale_ext.notebook.normalize import Json
from kale_ext.papermill_engine.notebook import is_injected

_MAX_STEM = 40


def path_for(input_path: object, cells: list[Json]) -> Path:
    """A path in the working directory. `input_path` is papermill's: a file, a URL, "-" or a notebook."""
    folder = Path.cwd()
    text = input_path if isinstance(input_path, str) else ""
    # With --cwd, papermill has changed directory since it read the input. Its file handler knows from where.
    file = Path(getattr(papermill_io.get_handler("local"), "_cwd", None) or folder, text)
    if os.path.isfile(file):
        if file.parent.samefile(folder):
            return folder / file.name
        origin = os.path.relpath(file, folder)
        stem = file.stem
    elif url := re.match(r"\w+://(?:[^/]*@)?([^?#]*)", text):  # The rest may hold credentials.
        origin = url[1]
        stem = PurePosixPath(origin).stem
    else:  # It has no name. Its first code tells it from other notebooks, and outlasts most edits.
        code = (cell["source"] for cell in cells if cell["cell_type"] == "code" and not is_injected(cell))
        origin = next(filter(None, code), "")
        stem = "notebook"
    return folder / f"{stem[:_MAX_STEM]}-{xxh32_hexdigest(origin.encode(errors='replace'))}.ipynb"
