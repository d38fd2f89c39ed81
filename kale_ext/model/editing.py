"""Changes to a notebook that an editor is to make, and what it shows beside each cell."""

from dataclasses import dataclass, field
from typing import Any

from kale_ext.model.document import Role, StepOptions


@dataclass(frozen=True, slots=True)
class Edit:
    title: str
    tags: dict[str, list[str]] = field(default_factory=dict)
    """All the tags of each cell whose tags change, by cell id."""
    sources: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] | None = None
    """All that kubeflow_notebook is to hold, if that changes."""
    paths: dict[str, str] = field(default_factory=dict)
    """The new notebook_path of a cell, by its id."""


@dataclass(frozen=True, slots=True)
class CellView:
    id: str
    role: Role
    step: str | None
    """For a reference, its name. For a skipped cell, the one that it would start otherwise."""
    tagged: bool
    """False when the cell only joins the tagged cell above it."""
    proposed: bool
    """Its tag is a proposal, and not in the notebook."""
    prev: tuple[str, ...]
    options: StepOptions | None
    """What its own tags ask for."""
    path: str = ""
    """Its notebook_path."""


@dataclass(frozen=True, slots=True)
class Display:
    data: dict[str, Any]
    """By MIME type, as in a notebook's output. It is not to be trusted."""
