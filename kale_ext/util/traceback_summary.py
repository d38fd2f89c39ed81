"""A traceback as one line that a rule can match."""

from collections.abc import Iterable


def calls_of(frames: Iterable[tuple[str, str]]) -> str:
    """Each file and function, from the notebook's innermost frame on."""
    calls: list[str] = []
    for file, function in frames:
        if file.startswith("<cell "):
            calls.clear()
        calls.append(f"{file}:{function}".replace("\\", "/").rpartition("-packages/")[2])
    return " ".join(calls[-20:])
