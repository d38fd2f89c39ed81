"""Lists a folder that may not be there."""

from os import listdir  # Bound now, as the notebook may replace `os.listdir`.
from pathlib import Path


def names_in_folder(folder: Path) -> list[str]:
    """The names in a folder. Empty if it cannot be listed."""
    try:
        return listdir(folder)
    except (OSError, ValueError):
        return []
