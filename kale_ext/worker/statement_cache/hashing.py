"""A digest of one object that is the same in any process, whether the object was computed or loaded.

A pickle is not: it shows which equal strings are one object, and how pandas has laid out its memory.
"""

import marshal
import sys
from collections.abc import Callable
from pickle import PickleBuffer
from typing import Any

from kale_ext.util.xxh import xxh3_128
from kale_ext.worker.serialization.library_objects import ATOMS, LibraryObjects
from kale_ext.worker.serialization.pickler import GraphPickler
from kale_ext.worker.serialization.stdlib import UnpicklableError, name_of
from kale_ext.worker.statement_cache.unwatched import perf_counter, thread_time

_SECONDS_PER_BYTE = 1e-10
_SECONDS_PER_ATOM = 3e-8
_SECONDS_PER_OBJECT = 1e-6
_MARSHALLED = ATOMS - {type(NotImplemented)}


class TooSlowError(Exception):
    """Going on would take longer than the reuse is worth."""


class Deadline:
    """How much processor time some work may take. A busy machine does not shorten it."""

    def __init__(self, seconds: float) -> None:
        self._end = perf_counter() + seconds
        self._cpu_end = thread_time() + seconds

    def check(self, seconds_needed: float = 0.0) -> None:
        """Raise TooSlowError unless there is this much time left."""
        # The first clock is much quicker to read.
        if perf_counter() + seconds_needed > self._end and thread_time() + seconds_needed > self._cpu_end:
            raise TooSlowError


class _Sink:
    def __init__(self, deadline: Deadline) -> None:
        self.hash = xxh3_128()
        self.deadline = deadline

    def write(self, data: Any) -> None:
        self.deadline.check()
        self.hash.update(data)

    def take_buffer(self, buffer: PickleBuffer) -> bool:
        self.deadline.check(buffer.raw().nbytes * _SECONDS_PER_BYTE)
        self.hash.update(buffer.raw())
        return False


class Hasher(GraphPickler):
    """Hashes what pickle would save. `persistent_id` decides which objects stand in it by a number."""

    def __init__(
        self, library: LibraryObjects, identify: Callable[[Any], object], deadline: Deadline
    ) -> None:
        self._sink = _Sink(deadline)
        self._identify = identify
        self.flattens_arrays = False
        """Whether an array counts by its elements, and not by the memory that it is a view of."""
        super().__init__(self._sink, self._sink.take_buffer, {}, library, "", saving=False)
        self.fast = True  # No memo

    def _locator(self, *_: Any, **__: Any) -> Any:
        return self._identify

    def set_deadline(self, deadline: Deadline) -> None:
        self._sink.deadline = deadline

    def digest(self, value: object) -> bytes:
        """Raises UnpicklableError or TooSlowError."""
        self._sink.hash.reset()
        try:
            self.dump(value)
        except (UnpicklableError, TooSlowError):
            raise
        except Exception as error:  # Any `__reduce__` of any library may have run.
            raise UnpicklableError(name_of(type(value))) from error
        return self._sink.hash.digest()

    def digest_of_items(self, items: tuple[object, ...]) -> bytes:
        """Like `digest`, and quicker for many numbers and strings."""
        plain = self._marshalled(items)
        return self.digest(items) if plain is None else xxh3_128(plain).digest()

    def _marshalled(self, items: Any) -> bytes | None:
        self._sink.deadline.check(len(items) * _SECONDS_PER_ATOM)
        if _MARSHALLED.issuperset(map(type, items)):
            return marshal.dumps(items, 2)  # Later versions show reference counts.
        self._sink.deadline.check(len(items) * _SECONDS_PER_OBJECT)
        return None

    def reducer_override(self, value: Any) -> Any:
        if self.flattens_arrays and type(value) is sys.modules["numpy"].ndarray:
            self._sink.deadline.check(value.nbytes * _SECONDS_PER_BYTE)
            # The order in memory decides the last digits of a sum.
            order = sorted(range(value.ndim), key=lambda axis: (value.shape[axis] > 1, value.strides[axis]))
            flat = value.ravel("K" if min(value.strides, default=0) >= 0 else "C")
            if value.dtype == object:
                self._sink.deadline.check(flat.size * _SECONDS_PER_ATOM)
                items = flat.tolist()
                return tuple, ((value.shape, order, self._marshalled(items) or items),)
            if not value.dtype.hasobject:
                return tuple, ((value.dtype, value.shape, order, PickleBuffer(flat.view("u1"))),)
        return super().reducer_override(value)
