"""What is shown of a variable without loading it. The worker writes it as text when a part ends."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Excerpt:
    """The start of a value, as text: one line for a scalar, and a small table for anything with items."""

    text: str | None = None
    dtype: str = ""
    """The type of all the elements, for an array or a column."""
    length: int | None = None
    """How many rows, items or attributes the value has."""
    width: int | None = None
    """How many columns the value has."""
    columns: list[str] = field(default_factory=list)
    """The titles of the first columns. Empty if the rows have one cell each, and that has no title."""
    dtypes: list[str] = field(default_factory=list)
    """The type of each of those columns, for a frame."""
    index: list[str] = field(default_factory=list)
    """The label, key, position or attribute name of each row."""
    rows: list[list[str]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ValuePreview:
    """A variable as it was at one point of a run."""

    name: str
    type: str | None = None
    """None if the run has no record of the variable there."""
    shape: list[int] | None = None
    excerpt: Excerpt | None = None
    note: str = ""
    """Why there is no excerpt, or what else the user should know."""
