"""Reads the columns of the libraries' tables. No library is imported that the value does not come from."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any


class UnfitError(Exception):
    """The value has no form in a format. The message is a clause that says why."""


@dataclass(frozen=True, slots=True)
class Table:
    """Named columns of one length."""

    names: list[str]
    columns: list[Sequence[Any]]

    def rows(self) -> Iterator[tuple[Any, ...]]:
        return zip(*self.columns, strict=True)


def is_a(value: object, module: str, *classes: str) -> bool:
    """Whether the value is an instance of one of a module's classes."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(attrgetter(name)(loaded) for name in classes))


def pandas_frame(value: Any, name: str) -> Any:
    """A pandas frame or series as a frame, and None for any other value. `name` is for an unnamed series."""
    if is_a(value, "pandas", "Series"):
        frame = value.to_frame(name if value.name is None else value.name)
        # In `value_counts()` or a ranking, the numbers out of order say which value is whose.
        is_ranked = not has_labels(frame) and not frame.index.is_monotonic_increasing
        return frame.rename_axis("index") if is_ranked else frame
    if is_a(value, "pandas.io.formats.style", "Styler"):
        return value.data
    return value if is_a(value, "pandas", "DataFrame") else None


def polars_frame(value: Any, name: str) -> Any:
    """The same for Polars."""
    if is_a(value, "polars", "LazyFrame"):
        raise UnfitError("it is a query, which the notebook must collect")
    if is_a(value, "polars", "Series"):
        return value.to_frame(value.name or name)
    return value if is_a(value, "polars", "DataFrame") else None


def has_labels(frame: Any) -> bool:
    """Whether a pandas frame's index says more than the numbers of its rows, in any order."""
    index = frame.index
    if index.nlevels > 1 or index.name is not None:
        return True
    is_numbering = index.dtype.kind in "iu" and index.is_unique
    return len(index) > 0 and not (is_numbering and (index.min(), index.max()) == (0, len(index) - 1))


def flattened(frame: Any) -> Any:
    """A pandas frame with one row of column names, and the index in its first columns if that has labels."""
    names = [_label_text(label) for label in frame.columns]
    flat = frame.set_axis(names, axis="columns")
    if not has_labels(frame):
        return flat
    levels: list[str] = []
    for number, label in enumerate(frame.index.names):
        unnamed = "index" if frame.index.nlevels == 1 else f"level_{number}"
        level = unnamed if label is None else _label_text(label)
        while level in (*names, *levels):
            level += "_index"
        levels.append(level)
    return flat.rename_axis(index=levels).reset_index()


def _label_text(label: object) -> str:
    return "_".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)


def library_table(value: Any, name: str) -> Table | None:
    """The columns of a table of pandas, Polars or Arrow, or of a structured array. None for other values."""
    if (frame := pandas_frame(value, name)) is not None:
        flat = flattened(frame)
        return Table(list(flat.columns), [column.tolist() for _, column in flat.items()])
    if (frame := polars_frame(value, name)) is not None:
        return Table(frame.columns, [column.to_list() for column in frame.get_columns()])
    if is_a(value, "pyarrow", "Table", "RecordBatch"):
        return Table(value.schema.names, [column.to_pylist() for column in value.columns])
    if is_a(value, "numpy", "ndarray") and value.dtype.names and value.ndim == 1:
        return Table(list(value.dtype.names), [value[field] for field in value.dtype.names])
    return None
