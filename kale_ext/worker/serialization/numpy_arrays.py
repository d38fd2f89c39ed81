"""The reducer for numpy arrays. Memory is saved once, by the array that owns it, and views as views."""

import mmap
from array import ArrayType
from pickle import PickleBuffer
from typing import Any

from kale_ext.worker.serialization.functions import Reduced
from kale_ext.worker.serialization.stdlib import UnpicklableError


def reduce_array(array: Any, numpy: Any) -> Reduced | None:
    """Reduce an array; None if numpy's own pickle will do."""
    owner = owner_of(array, numpy)
    state = (array.flags.writeable, getattr(array, "__dict__", None))
    layout = (type(array), array.shape, array.dtype, array.strides)
    if isinstance(array, numpy.memmap) and isinstance(array.base, mmap.mmap) and array.mode != "c":
        order = "C" if array.flags.c_contiguous else "F"
        mode = "r" if array.mode == "r" else "r+"
        return numpy.memmap, (array.filename, array.dtype, mode, array.offset, array.shape, order)
    if isinstance(array, numpy.memmap):
        state = (state[0], {**vars(array), "_mmap": None})
    if owner is not array and array.size and bytes_of(owner, numpy) is not None:
        return _make_view, (owner, address_of(array) - address_of(owner), *layout), state, None, None, _finish
    if owner is not array and array.size and owner.dtype.hasobject:
        if array.dtype != object or owner.dtype != object or not owner.flags.forc:
            raise UnpicklableError("a view of an array of records or strings")
        start = (address_of(array) - address_of(owner)) // array.itemsize
        return _make_object_view, (owner, start, *layout), state, None, None, _finish
    buffer = array.base.obj if isinstance(array.base, memoryview) else array.base
    if isinstance(buffer, bytearray | ArrayType) and array.size:  # From `frombuffer`
        offset = address_of(array) - address_of(numpy.frombuffer(buffer, numpy.uint8))
        return _make_from_buffer, (buffer, offset, *layout), state, None, None, _finish
    if (raw := bytes_of(array, numpy)) is not None:
        return _make_array, (PickleBuffer(raw), *layout), state, None, None, _finish
    if type(array) is numpy.ndarray and not array.flags.writeable:
        make, arguments, own_state = array.__reduce__()
        return make, arguments, (*state, own_state), None, None, _finish
    return None


def address_of(array: Any) -> int:
    """The memory address of an array's first element."""
    return int(array.__array_interface__["data"][0])


def owner_of(array: Any, numpy: Any) -> Any:
    """The array at the end of the chain of views; the array itself if it is no view."""
    owner, base = array, array.base
    while base is not None:
        if isinstance(base, numpy.ndarray):
            owner, base = base, base.base
        else:  # as_strided leaves a plain object between a view and its array.
            base = base.base if type(base).__name__ == "DummyArray" else None
    return owner


def bytes_of(array: Any, numpy: Any) -> Any:
    """An array's memory as a flat array of bytes; None if it has gaps or holds objects."""
    if array.dtype.hasobject or not array.nbytes:
        return None
    plain = numpy.ndarray.view(array, numpy.ndarray)
    if not plain.flags.c_contiguous:
        plain = plain.transpose(sorted(range(plain.ndim), key=lambda axis: -plain.strides[axis]))
    return plain.reshape(-1).view(numpy.uint8) if plain.flags.c_contiguous else None


def _make_array(buffer: Any, cls: type, shape: tuple[int, ...], dtype: Any, strides: tuple[int, ...]) -> Any:
    import numpy

    source: Any = buffer.obj if isinstance(buffer, memoryview) else buffer  # pickle's read-only wrapper
    if isinstance(source, mmap.mmap):
        return numpy.ndarray.__new__(cls, shape, dtype, source, 0, strides)
    array: Any = numpy.ndarray.__new__(cls, shape, dtype, strides=strides)
    bytes_of(array, numpy)[:] = numpy.frombuffer(source, numpy.uint8)
    return array


def _make_from_buffer(
    buffer: Any, offset: int, cls: type, shape: tuple[int, ...], dtype: Any, strides: Any
) -> Any:
    import numpy

    return numpy.ndarray.__new__(cls, shape, dtype, buffer, offset, strides)


def _make_view(owner: Any, offset: int, cls: type, shape: tuple[int, ...], dtype: Any, strides: Any) -> Any:
    import numpy

    return _make_from_buffer(bytes_of(owner, numpy), offset, cls, shape, dtype, strides)


def _make_object_view(
    owner: Any, start: int, cls: type, shape: tuple[int, ...], dtype: Any, strides: Any
) -> Any:
    import numpy

    flat = numpy.ndarray.view(owner, numpy.ndarray).ravel(order="K")
    return numpy.lib.stride_tricks.as_strided(flat[start:], shape, strides).view(cls)


def _finish(array: Any, state: tuple[Any, ...]) -> None:
    writeable, attributes, *own_state = state
    if own_state:
        array.__setstate__(*own_state)
    if attributes:
        vars(array).update(attributes)
    if not writeable:
        array.flags.writeable = False
