"""Tiny first uses of libraries that are already imported. They leave no state that a notebook can see.

Done in the forkserver, they spare every step the libraries' lazy imports and first-call work. Done again
in a forked process that waits for its step, they copy the memory pages that the step will write to.
"""

import pickle
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any


def warm_ups(samples: list[object]) -> Iterator[Callable[[], object]]:
    """The warm-ups to call. The values that they make go to `samples`, with which saving is warmed up."""
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if numpy:
        samples.append(numpy.arange(6.0).reshape(3, 2))
        yield partial(_use_arrays, samples)
    if pandas:
        yield partial(_use_frames, pandas, samples)
    if validation := sys.modules.get("sklearn.utils.validation"):
        yield from (partial(validation.check_array, table) for table in list(samples))


def _use_arrays(samples: list[Any]) -> None:
    samples.append((samples[0] - samples[0].mean(axis=0)) ** 2)


def _use_frames(pandas: Any, samples: list[Any]) -> None:
    frame = pickle.loads(pickle.dumps(pandas.DataFrame(samples[0], columns=["a", "b"]), 5)).copy()
    frame["c"] = frame["a"] * 2 + frame["b"]
    samples.append(frame.drop(columns="b")[1:])
