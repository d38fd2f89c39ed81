"""Summarizes a failed step's data, and its earlier versions: shapes, columns and missing numbers."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kale_ext.model.manifest import SUMMARIZED_TYPES
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.task import Task
from kale_ext.store.blobs import Blobs
from kale_ext.worker.errors.shapes import type_and_shape
from kale_ext.worker.serialization.heap import Heap
from kale_ext.worker.serialization.stable_names import holds_code

Summary = dict[str, Any]

_MAX_BYTES = 1e9
_MAX_COLUMNS = 200


def summarize(name: str, value: Any) -> Summary:
    """A value's type and shape, and for tables and arrays its columns and the count of NaNs."""
    kind, shape = type_and_shape(value)
    found: Summary = {"name": name, "type": kind, "shape": shape}
    library = str(type(value).__module__).partition(".")[0]
    with suppress(Exception):
        if type(value) is dict:
            found["columns"] = [str(key) for key in list(value)[:_MAX_COLUMNS] if type(key) in (str, int)]
        elif kind == "DataFrame" and library in ("pandas", "polars"):
            found["columns"] = [str(column) for column in value.columns[:_MAX_COLUMNS]]
            counts = {str(column): _count_missing(value[column]) for column in value.columns}
            found |= {"nan": sum(counts.values()), "nan_columns": [c for c in counts if counts[c]][:20]}
        elif (library in ("numpy", "pandas") and kind in SUMMARIZED_TYPES) or type(value) in (float, list):
            found["nan"] = _count_missing(value)
    return found


def _count_missing(value: Any) -> int:
    numpy = sys.modules["numpy"]
    if type(value) is list and not all(type(item) in (float, int, list) for item in value):
        return 0
    if hasattr(value, "isna") and value.dtype.kind != "f":
        return int(value.isna().sum())
    array = numpy.asarray(value)
    if array.dtype.kind == "f":
        return int(array.size - numpy.isfinite(array).sum())
    return int(sys.modules["pandas"].isna(array).sum()) if array.dtype.kind in "OM" else 0


def earlier_versions(task: Task, heap: Heap, blobs: Blobs) -> Iterator[Summary]:
    """Summarize the saved values above a part, nearest first.

    Only plain data is loaded, as loading anything else could run the notebook's code.
    """
    segments = task.state.segments
    bytes_left = min(_MAX_BYTES, (task.memory_limit or _MAX_BYTES * 10) / 10)
    # With no moves, each segment loads as it was saved.
    state = NamespaceState({key: f"{key}#0" for key in segments}, segments=segments)
    heap.begin(state, blobs, lambda replayable: [])
    for key, segment in reversed(segments.items()):
        with suppress(Exception):
            if segment.type in SUMMARIZED_TYPES and segment.size <= bytes_left:
                pickles = (bytes(blobs.read(segments[other].blobs[0])) for other in state.reach([key]))
                if not any(map(holds_code, pickles)):
                    bytes_left -= segment.size
                    yield summarize(segment.name, heap.load(f"{key}#0")) | {"part": segment.part}
