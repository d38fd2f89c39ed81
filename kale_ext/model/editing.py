"""What an editor shows beside each cell, and the changes that it is asked to make to a notebook."""

from dataclasses import dataclass, field
from typing import Any

from kale_ext.model.document import Role, StepOptions


@dataclass(frozen=True, slots=True)
class Edit:
    """One change to a notebook. The server works it out, and the editor applies it to the open notebook."""

    title: str
    """What the edit does, such as "Rename load to read"."""
    tags: dict[str, list[str]] = field(default_factory=dict)
    """All the tags of each cell whose tags change, by cell id."""
    sources: dict[str, str] = field(default_factory=dict)
    """The whole new source of each cell whose code changes, by cell id."""
    settings: dict[str, Any] | None = None
    """All that `kubeflow_notebook` in the metadata is to hold. None if the settings stay as they are."""
    paths: dict[str, str] = field(default_factory=dict)
    """The new `notebook_path` of each reference whose path changes, by cell id."""


@dataclass(frozen=True, slots=True)
class CellSummary:
    """What the editor shows beside one code cell, and fills its tag form with."""

    id: str
    role: Role
    step: str | None
    """The cell's step. A reference has its own name, and a skipped cell the step it would start otherwise."""
    tagged: bool
    """Whether the cell has a role tag of its own. If not, it joins the tagged cell above it."""
    proposed: bool
    """Whether the cell's tag is only a proposal, and not in the notebook."""
    prev: tuple[str, ...]
    options: StepOptions | None
    """What the cell's own tags ask for, without the notebook's defaults."""
    path: str = ""
    """The `notebook_path` in the cell's metadata."""


@dataclass(frozen=True, slots=True)
class Display:
    """A rich output of a step, such as a plot or a table."""

    data: dict[str, Any]
    """The content by MIME type, as in a notebook's output. It is not to be trusted."""
