"""What is slow inside a statement, from pyinstrument."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from kale_ext.worker.errors.failures import is_machinery

if TYPE_CHECKING:
    from pyinstrument.frame import Frame

_LEAST_SHARE = 0.08
_MAX_ROWS = 30


@contextmanager
def sampled(found: dict[str, object]) -> Iterator[None]:
    from pyinstrument import Profiler, processors

    profiler = Profiler(async_mode="disabled")
    profiler.start()
    try:
        yield
    finally:
        root = profiler.stop().root_frame()
    if root := processors.aggregate_repeated_calls(root, {}):
        found["inside"] = list(_rows(root, -1, root.time * _LEAST_SHARE, False))[:_MAX_ROWS]


def _rows(frame: "Frame", depth: int, least: float, in_library: bool) -> Iterator[list[object]]:
    """Depth, function, file, line and seconds. The rows start below the cell's own frame."""
    path = frame.file_path or ""
    if frame.time < least or frame.is_synthetic:
        return
    is_cell, is_library = path.startswith("<cell "), "-packages" in path
    # Within a library, a function that only passes the work on says nothing.
    passes_on = (
        in_library
        and is_library
        and any(c.time > frame.time - least for c in frame.children if not c.is_synthetic)
    )
    is_shown = depth >= 0 and not passes_on and not is_machinery(path)
    if is_shown:
        short = path if is_cell else frame.file_path_short or ""
        yield [depth, frame.function, short, frame.line_no or 0, round(frame.time, 4)]
    for child in frame.children:
        yield from _rows(child, depth + (is_shown or (depth < 0 and is_cell)), least, is_library)
