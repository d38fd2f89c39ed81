"""The name and the pin that a user has given a run.

They are in a file of their own, as the run's process rewrites the record for as long as it goes on.
"""

import json
from dataclasses import dataclass
from pathlib import Path

from kale_ext.util.atomic_write import write_record
from kale_ext.util.json_codec import READ_ERRORS

LABEL_FILE = "label.json"
MAX_NAME_LENGTH = 100


@dataclass(frozen=True, slots=True)
class RunLabel:
    name: str = ""
    pinned: bool = False


def one_line(text: str) -> str:
    """Text without line breaks, control characters and surplus spaces."""
    kept = (" " if each.isspace() else each for each in text if each.isspace() or not _is_control(each))
    return " ".join("".join(kept).split())


def _is_control(character: str) -> bool:
    return character < " " or "\x7f" <= character <= "\x9f" or "\ud800" <= character <= "\udfff"


def read_label(run_folder: Path) -> RunLabel:
    try:
        data = json.loads((run_folder / LABEL_FILE).read_bytes())
        return RunLabel(one_line(data["name"][:MAX_NAME_LENGTH]), bool(data["pinned"]))
    except (FileNotFoundError, NotADirectoryError):
        return RunLabel()
    except READ_ERRORS:
        return RunLabel(pinned=True)  # It may have been, and then its values must not go.


def write_label(run_folder: Path, label: RunLabel) -> None:
    write_record(run_folder / LABEL_FILE, label)
