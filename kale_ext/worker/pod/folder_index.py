"""What was in and around the notebook's folder when it was compiled.

Compiling cannot carry a file whose name only a run can tell. A pod would find it absent, or list its folder
as empty, and carry on. `missed_files.py` holds a part's traces against this index.
"""

import hashlib
import os
from dataclasses import dataclass, field

INDEX_FILE = "folder.json"
"""The name of the index in the worker's artifact. A pipeline that names all its files has none."""


def key_of(path: str) -> str:
    """What stands in the index for a path, so that the package does not show its name."""
    return hashlib.sha256(os.fsencode(os.path.normpath(path))).hexdigest()[:10]


@dataclass(frozen=True, slots=True)
class FolderIndex:
    """The keys of paths, less the pipeline's own outputs.

    A path starts from the notebook's folder, from `~`, or from the root.
    """

    entries: dict[str, list[str]] = field(default_factory=dict)
    """What each folder had in it."""
    unexplored: list[str] = field(default_factory=list)
    """The folders that were not looked through, and so may have had anything in them."""
    placeholders: list[str] = field(default_factory=list)
    """The paths for which a pod makes an empty file, or an empty folder if they end in a slash.

    Listings then show them as they do under Run All, and only a step that uses one fails.
    """
    passed_over: list[str] = field(default_factory=list)
    """The entries that a listing may lack, as it is a library's search for other files."""
    dotenv_files: list[str] = field(default_factory=list)
    """The `.env` files in the folders above the notebook's, where python-dotenv looks."""
    absent: list[str] = field(default_factory=list)
    """The code's own paths and patterns outside the notebook's folder at which there was no input."""
