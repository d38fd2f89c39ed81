"""Puts a change back into a data frame, such as the columns that a function has added to its argument.

The frame gets new memory for all its columns. That is faithful only if its old memory has not been written
to, as an array that `to_numpy` once gave would show such a write.
"""

import ctypes
import sys
from typing import Any

from kale_ext.util.xxh import xxh3_128
from kale_ext.worker.serialization.library_objects import ATOMS
from kale_ext.worker.serialization.numpy_arrays import address_of, owner_of
from kale_ext.worker.serialization.pandas_frames import copies_on_write

_PANDAS_OWN = frozenset({"_mgr", "_attrs", "_flags"})


class FrameMemory:
    """The arrays of a frame or a series as they were, to tell later whether they have been written to."""

    def __init__(self, frame: Any, inner: set[int]) -> None:
        self.inner = inner
        """The ids of the lists, dicts and other objects that are not pandas' own, and that it holds."""
        self._held = [block.values for block in frame._mgr.blocks]
        self._arrays = [each for values in self._held for each in _arrays_in(values)]
        self._frame, self._axes = frame, frame.axes
        self._was_plain = _has_plain_attributes(frame)
        self._digest = self._digest_now()

    def owners(self) -> list[int]:
        """The ids of the arrays that own the memory, and of pandas' own arrays around those."""
        owners = (owner_of(array, sys.modules["numpy"]) for array in self._arrays if array is not None)
        return list(map(id, (*owners, *self._held)))

    def is_intact(self) -> bool:
        """Whether they have not, and hold no objects that could have changed inside."""
        with_objects = (array for array in self._arrays if array is None or array.dtype.hasobject)
        is_plain = all(
            array is not None and ATOMS.issuperset(map(type, array.ravel("K"))) for array in with_objects
        )
        is_plain = is_plain and self._was_plain and _has_plain_attributes(self._frame)
        return is_plain and copies_on_write(sys.modules["pandas"]) and self._digest_now() == self._digest

    def _digest_now(self) -> bytes:
        hashed = xxh3_128(ascii([axis.names for axis in self._axes]).encode())
        for array in (each for each in self._arrays if each is not None):
            if array.flags.forc:
                hashed.update((ctypes.c_char * array.nbytes).from_address(address_of(array)))
            else:
                hashed.update(array.tobytes())
        return hashed.digest()


def _has_plain_attributes(frame: Any) -> bool:
    """A series has not, as its name is among them."""
    return _PANDAS_OWN.issuperset(vars(frame)) and ATOMS.issuperset(map(type, frame.attrs.values()))


def _arrays_in(values: Any) -> list[Any]:
    """The numpy arrays behind a block's values. None stands for memory that cannot be found."""
    if isinstance(values, sys.modules["numpy"].ndarray):
        return [values]
    if hasattr(values, "_pa_array"):  # Arrow's memory never changes.
        return []
    if hasattr(values, "_mask"):
        return [values._data, values._mask]
    return [getattr(values, "_ndarray", None)]


def has_blocks(value: object) -> bool:
    """Whether a value is a plain frame or series."""
    pandas = getattr(sys.modules.get("pandas"), "__dict__", {})
    return type(value) in (pandas.get("DataFrame"), pandas.get("Series"))


def is_labelled(value: object) -> bool:
    """Whether a value is an index, a series or a frame. Each has a name or labels that can be changed."""
    pandas = sys.modules["pandas"]
    return issubclass(type(value), (pandas.Index, pandas.Series, pandas.DataFrame))


def contents_of(frame: Any) -> tuple[object, ...]:
    """What `fill` needs."""
    return frame._mgr, dict(frame.attrs), frame.flags.allows_duplicate_labels


def fill(frame: Any, saved: Any) -> None:
    vars(frame)["_mgr"], attrs, frame.flags.allows_duplicate_labels = saved
    frame.attrs.clear()
    frame.attrs.update(attrs)
