"""The formats in which `get` writes a variable, and its result."""

from dataclasses import dataclass
from typing import NamedTuple

# The files in the folder that `runs/export.py` shares with the kernel's process
COPY_FILE = "copy"
DATA_FILE = "data"
ANSWER_FILE = "answer.json"


class Format(NamedTuple):
    title: str
    suffixes: tuple[str, ...]


FORMATS = {
    "csv": Format("CSV", (".csv",)),
    "parquet": Format("Parquet", (".parquet", ".pq")),
    "json": Format("JSON", (".json",)),
    "pickle": Format("a pickle", (".pkl", ".pickle")),
    "text": Format("text", ()),
}


@dataclass(frozen=True, slots=True)
class Export:
    """A variable that was taken out of a run."""

    name: str
    type: str
    """The name of the value's type."""
    run: str
    status: str
    """The run's status."""
    started: str
    """When the run began, in ISO 8601 and UTC."""
    format: str
    path: str | None
    """The file that was written, if any."""
    size: int
    """In bytes."""
    notices: list[str]
