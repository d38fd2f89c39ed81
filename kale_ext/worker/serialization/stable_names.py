"""The names by which saved values refer to the worker's own functions."""

import mmap


def holds_function(pickled: bytes | mmap.mmap) -> bool:
    """Whether a pickle has a function's bytecode in it. A pod asks this before it has our dependencies."""
    return pickled.find(b"worker.serialization.functions") >= 0
