"""The columns and missing numbers of a failed step's values, and of the versions that came before."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kale_ext.model.manifest import SURVEYED
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.task import Task
from kale_ext.store.blobs import Blobs
from kale_ext.worker.errors.shapes import type_and_shape
from kale_ext.worker.serialization.heap import Heap
from kale_ext.worker.serialization.stable_names import holds_code

Described = dict[str, Any]

_MAX_BYTES = 1e9
_MAX_COLUMNS = 200


def described(name: str, value: Any) -> Described:
    kind, shape = type_and_shape(value)
    found: Described = {"name": name, "type": kind, "shape": shape}
    library = str(type(value).__module__).partition(".")[0]
    with suppress(Exception):
        if type(value) is dict:
            found["columns"] = [str(key) for key in list(value)[:_MAX_COLUMNS] if type(key) in (str, int)]
        elif kind == "DataFrame" and library in ("pandas", "polars"):
            found["columns"] = [str(column) for column in value.columns[:_MAX_COLUMNS]]
            counts = {str(column): _missing(value[column]) for column in value.columns}
            found |= {"nan": sum(counts.values()), "nan_columns": [c for c in counts if counts[c]][:20]}
        elif (library in ("numpy", "pandas") and kind in SURVEYED) or type(value) in (float, list):
            found["nan"] = _missing(value)
    return found


def _missing(value: Any) -> int:
    numpy = sys.modules["numpy"]
    if type(value) is list and not all(type(item) in (float, int, list) for item in value):
        return 0
    if hasattr(value, "isna") and value.dtype.kind != "f":
        return int(value.isna().sum())
    array = numpy.asarray(value)
    if array.dtype.kind == "f":
        return int(array.size - numpy.isfinite(array).sum())
    return int(sys.modules["pandas"].isna(array).sum()) if array.dtype.kind in "OM" else 0


def earlier_versions(task: Task, heap: Heap, blobs: Blobs) -> Iterator[Described]:
    """Nearest first, and only plain data: loading anything else could run the notebook's code."""
    segments = task.state.segments
    room = min(_MAX_BYTES, (task.memory_limit or _MAX_BYTES * 10) / 10)
    view = NamespaceState(
        {key: f"{key}#0" for key in segments}, segments=segments
    )  # No moves: each as it was saved
    heap.begin(view, blobs, lambda replayable: [])
    for key, segment in reversed(segments.items()):
        with suppress(Exception):
            if segment.type in SURVEYED and segment.size <= room:
                pickles = (bytes(blobs.read(segments[other].blobs[0])) for other in view.reach([key]))
                if not any(map(holds_code, pickles)):
                    room -= segment.size
                    yield described(segment.name, heap.load(f"{key}#0")) | {"part": segment.part}
