"""Keeps pandas objects apart when they are saved.

pandas shares memory between objects that behave as if they did not. Such sharing must not be saved.
"""

import sys
import weakref
from typing import Any

from kale_ext.worker.serialization.functions import Reduced

_saved_as_copies: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()
"""By `id`, the blocks whose memory is in no segment of theirs. A fingerprint must go on reading it, and
not stop at a pointer to the segment that has it."""


def reduce_index(index: Any) -> Reduced:
    """Reduce a copy of an index. That is as good, as it cannot change, and ties no frame to another."""
    # A RangeIndex is reduced to numbers.
    reduced: Reduced = (index if type(index).__name__ == "RangeIndex" else index.copy(deep=True)).__reduce__()
    return reduced


def reduce_series_manager(manager: Any) -> Reduced:
    """Reduce a series' manager to its block. Its own pickle would go straight to the block's memory."""
    return type(manager), (manager.blocks[0], manager.axes[0])


def reduce_block(block: Any, saving: bool) -> Reduced:
    """Reduce a block as if the copy that copy-on-write has put off were made. The block stays as it is."""
    make, (values, *placement) = block.__reduce__()
    if saving:
        _saved_as_copies.pop(id(block), None)
        if copies_on_write(sys.modules["pandas"]) and block.refs.has_reference():
            _saved_as_copies[id(block)] = block
    return make, (_unshared(values) if id(block) in _saved_as_copies else values, *placement)


def clear_cached_properties(array: Any) -> None:
    """Empty the cache that reading a column fills, as `.dt.month` does. It would look like a change."""
    if type(array).__module__.startswith("pandas."):
        vars(array).setdefault("_cache", {}).clear()


def copies_on_write(pandas: Any) -> bool:
    """Whether two pandas objects behave as copies although they share memory."""
    is_default = int(pandas.__version__.partition(".")[0]) >= 3
    return is_default or getattr(pandas.options.mode, "copy_on_write", 0) is True


def _unshared(values: Any) -> Any:
    """An equal array that the pickler takes for the owner of its memory."""
    numpy = sys.modules["numpy"]
    if not isinstance(values, numpy.ndarray):
        return values.copy()
    if values.dtype.kind in "biuf" and values.size and values.flags.forc and values.flags.writeable:
        return numpy.asarray(memoryview(values))
    return values.copy("K")  # The order in memory decides the last digits of a sum.
