"""Tiny first uses of libraries that are already imported. They leave no state that a notebook can see.

Done in the launcher, they spare every step the libraries' lazy imports and first-call work. Done again
in a forked process that waits for its step, they copy the memory pages that the step will write to.
"""

import pickle
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any


def warm_ups(kept: list[object]) -> Iterator[Callable[[], object]]:
    """What they make goes to `kept`, for the caller to practise saving on."""
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if numpy:
        kept.append(numpy.arange(6.0).reshape(3, 2))
        yield partial(_use_arrays, kept)
    if pandas:
        yield partial(_use_frames, pandas, kept)
    if validation := sys.modules.get("sklearn.utils.validation"):
        yield from (partial(validation.check_array, table) for table in list(kept))


def _use_arrays(kept: list[Any]) -> None:
    kept.append((kept[0] - kept[0].mean(axis=0)) ** 2)


def _use_frames(pandas: Any, kept: list[Any]) -> None:
    frame = pickle.loads(pickle.dumps(pandas.DataFrame(kept[0], columns=["a", "b"]), 5)).copy()
    frame["c"] = frame["a"] * 2 + frame["b"]
    kept.append(frame.drop(columns="b")[1:])
