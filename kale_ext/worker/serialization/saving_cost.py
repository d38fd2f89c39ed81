"""Estimates what it costs to save or fingerprint a value, from a small sample of its objects."""

import functools
import gc
import math
import time
from array import array
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from types import FrameType, FunctionType, ModuleType
from typing import Any

from kale_ext.worker.serialization.packages import packages_of_class
from kale_ext.worker.serialization.pickler import ancestry
from kale_ext.worker.serialization.references import is_module_dict

_SECONDS_PER_ATOM = 0.2e-6
_SECONDS_PER_CONTAINER = 1.5e-6
_SECONDS_PER_INSTANCE = 4e-6
_PICKLED_BYTES_PER_SECOND = 10e6
WRITTEN_BYTES_PER_SECOND = 1e9
HASHED_BYTES_PER_SECOND = 5e9

_SAMPLE_SIZE = 16
_MAX_VISITED = 2000
_NUMBERS = frozenset({int, float, bool, complex, type(None)})
_TEXTS = frozenset({str, bytes, bytearray})
_NOT_COPIED = frozenset({"logging.Filterer", "IPython.InteractiveShell", "threading.Thread"})


class TooCostlyError(Exception):
    """A pass over a value was given up, as it would take longer than it may."""


@dataclass(slots=True)
class Cost:
    """What one pass over a value has to go through."""

    object_seconds: float = 0.0
    size: float = 0.0
    """The bytes in its buffers and texts."""

    @property
    def saved_size(self) -> int:
        """About how many bytes its blobs would have."""
        return int(self.size + self.object_seconds * _PICKLED_BYTES_PER_SECOND)

    @property
    def to_save(self) -> float:
        """The seconds that saving takes. It goes through the objects twice."""
        return 2 * self.object_seconds + self.size / WRITTEN_BYTES_PER_SECOND

    @property
    def to_fingerprint(self) -> float:
        return self.object_seconds + self.size / HASHED_BYTES_PER_SECOND


class Deadline:
    """Ends a pass that the estimate took for cheap, as it cannot see into native objects or follow views."""

    def __init__(self, seconds: float = math.inf, bytes_per_second: float = 1.0) -> None:
        # Generous, as the first pass in a process also has to learn the libraries' classes.
        self._ends = time.thread_time() + 2 * seconds + 0.5
        self._bytes_left = seconds * bytes_per_second

    def count(self, size: int) -> None:
        """Take note of more bytes of the pickle or its buffers. Raises TooCostlyError past the deadline."""
        self._bytes_left -= size
        if self._bytes_left < 0 or time.thread_time() > self._ends:
            raise TooCostlyError


def estimate(roots: Iterable[object], is_elsewhere: Callable[[object], bool], packages: set[str]) -> Cost:
    """The cost of a pass over all that the roots reach. The packages that are met are added to the set.

    Each sampled object stands for a number of its like, which is its weight. One that is met twice is
    shared, and stands only for itself.
    """
    cost = Cost()
    pending = deque(roots)
    weights = dict.fromkeys(map(id, pending), 1.0)
    visited: list[object] = []  # So that no `id` is used again
    while pending and len(visited) < _MAX_VISITED:
        visited.append(value := pending.popleft())
        kind: Any = type(value)
        weight = weights[id(value)]
        if kind in _TEXTS:
            cost.size += weight * len(value)  # type: ignore[arg-type]
        elif kind not in _NUMBERS and not is_elsewhere(value) and not is_module_dict(value):
            packages |= packages_of_class(kind)
            size, count, sample = _reader_for(kind)(value)
            own = _SECONDS_PER_CONTAINER if kind in (dict, list, tuple) else _SECONDS_PER_INSTANCE
            cost.object_seconds += weight * (own + count * _SECONDS_PER_ATOM)
            cost.size += weight * size
            for inner in sample:
                if id(inner) in weights:
                    weights[id(inner)] = 1.0
                elif type(inner) not in _NUMBERS:
                    weights[id(inner)] = weight * count / len(sample)
                    pending.append(inner)
    return cost


_Content = tuple[int, int, list[object]]
"""An object's own bytes, how many objects it refers to, and a sample of those."""


@functools.cache
def _reader_for(kind: Any) -> Callable[[Any], _Content]:
    """The function that looks into a type's objects. It runs none of the notebook's code."""
    bases = ancestry(kind)
    is_code = issubclass(kind, type | ModuleType | FunctionType | FrameType)
    if is_code or bases & _NOT_COPIED or any(base.startswith("kale_ext.") for base in bases):
        return lambda value: (0, 0, [])
    for base in (list, tuple):
        if issubclass(kind, base):
            return functools.partial(_read_sequence, base)
    for collection in (set, frozenset, deque):
        if issubclass(kind, collection):
            return functools.partial(_read_collection, collection)
    if issubclass(kind, dict):
        return _read_dict
    if kind is array:
        return lambda value: (len(value) * value.itemsize, 0, [])
    package = str(kind.__module__).partition(".")[0]
    if package == "numpy" and "numpy.ndarray" in bases and "numpy.memmap" not in bases:
        return _read_array
    if package == "torch" and "torch.Tensor" in bases:
        return lambda value: (value.numel() * value.element_size(), 0, [])
    if package == "pyarrow" and hasattr(kind, "get_total_buffer_size"):
        return lambda value: (value.nbytes, 0, [])
    if package == "polars" and hasattr(kind, "estimated_size"):
        return lambda value: (value.estimated_size(), 0, [])
    return lambda value: _read_sequence(list, gc.get_referents(value))


def _spread(count: int) -> range:
    """The places of a sample among so many."""
    return range(0, count, count // _SAMPLE_SIZE | 1 if count > 4 * _SAMPLE_SIZE else 1)


def _read_sequence(base: Any, value: Any) -> _Content:
    count = base.__len__(value)
    return 0, count, [base.__getitem__(value, place) for place in _spread(count)]


def _read_collection(base: Any, value: Any) -> _Content:
    count = base.__len__(value)
    return 0, count, list(islice(base.__iter__(value), len(_spread(count))))


def _read_dict(value: Any) -> _Content:
    count = dict.__len__(value)
    items = list(islice(dict.items(value), len(_spread(count))))
    return 0, 2 * count, [each for item in items for each in item]


def _read_array(value: Any) -> _Content:
    if value.dtype.kind != "O":
        return value.nbytes, 0, []
    return 0, value.size, [value.flat[place] for place in _spread(value.size)]
