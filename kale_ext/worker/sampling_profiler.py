"""Finds what is slow inside a statement, with pyinstrument."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from kale_ext.worker.cell_filenames import cell_of, with_cells_named
from kale_ext.worker.errors.failures import is_internal

if TYPE_CHECKING:
    from pyinstrument.frame import Frame

_MIN_SHARE = 0.08
_MAX_ROWS = 30


@contextmanager
def sampled(found: dict[str, object]) -> Iterator[None]:
    """Sample the code in the `with` block, and put its slowest calls into `found["inside"]`."""
    from pyinstrument import Profiler, processors

    profiler = Profiler(async_mode="disabled")
    profiler.start()
    try:
        yield
    finally:
        root = profiler.stop().root_frame()
    if root := processors.aggregate_repeated_calls(root, {}):
        found["inside"] = list(_rows(root, -1, root.time * _MIN_SHARE, False))[:_MAX_ROWS]


def _rows(frame: "Frame", depth: int, min_seconds: float, in_library: bool) -> Iterator[list[object]]:
    """A row for each slow call below the cell's own frame: depth, function, file, line and seconds."""
    path = frame.file_path or ""
    if frame.time < min_seconds or frame.is_synthetic:
        return
    is_cell = cell_of(path) is not None
    is_library = "-packages" in path
    # Within a library, a function that only passes the work on says nothing.
    passes_on = (
        in_library
        and is_library
        and any(c.time > frame.time - min_seconds for c in frame.children if not c.is_synthetic)
    )
    is_shown = depth >= 0 and not passes_on and not is_internal(path)
    if is_shown:
        short = with_cells_named(path) if is_cell else frame.file_path_short or ""
        yield [depth, frame.function, short, frame.line_no or 0, round(frame.time, 4)]
    child_depth = depth + 1 if is_shown or (depth < 0 and is_cell) else depth
    for child in frame.children:
        yield from _rows(child, child_depth, min_seconds, is_library)
