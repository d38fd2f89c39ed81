"""Keeps pandas objects apart when they are saved.

pandas shares memory between objects that behave as if they did not. Such sharing must not be saved.
"""

from typing import Any

from kale_ext.worker.serialization.functions import Reduced


def reduce_index(index: Any) -> Reduced:
    """Reduce a copy of an index. That is as good, as it cannot change, and ties no frame to another."""
    reduced: Reduced = index.copy(deep=True).__reduce__()
    return reduced


def detach_blocks(manager: Any, pandas: Any) -> None:
    """Make the copies that copy-on-write has put off, since its bookkeeping is not saved."""
    if (
        int(pandas.__version__.partition(".")[0]) >= 3
        or getattr(pandas.options.mode, "copy_on_write", 0) is True
    ):
        manager.blocks = tuple(
            _copy(block) if block.refs.has_reference() else block for block in manager.blocks
        )


def _copy(block: Any) -> Any:
    values = block.values
    # The order in memory decides the last digits of a sum.
    return block.make_block_same_class(values.copy() if block.is_extension else values.copy("K"))
