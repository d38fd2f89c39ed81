"""Keeps Python's cycle collector out of analysis."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gc_paused() -> Iterator[None]:
    """Turn the cycle collector off meanwhile.

    Analysis makes many objects and few cycles, and a full collection outlasts it. Only the thread that paused
    the collector resumes it, so overlapping analyses cannot keep it off.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
