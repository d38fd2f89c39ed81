"""A traceback as one line that a diagnosis rule can match."""

from collections.abc import Iterable

_MAX_CALLS = 20


def calls_of(frames: Iterable[tuple[str, str]]) -> str:
    """The calls from the notebook's innermost frame on, as "FILE:FUNCTION" words.

    `frames` are pairs of file and function, the outermost first. A library's file is given from its package
    on.
    """
    calls: list[str] = []
    for file, function in frames:
        if file.startswith("<cell "):
            calls.clear()
        calls.append(f"{file}:{function}".replace("\\", "/").rpartition("-packages/")[2])
    return " ".join(calls[-_MAX_CALLS:])
