"""Copies the small values that a part leaves unsaved. `store/end_values.py` says what the copies are for.

Only data is copied. To pickle any other object would run code that Run All does not run.
"""

import io
import pickle
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from types import BuiltinFunctionType, FunctionType
from typing import Any

from kale_ext.masking.names import SECRET_WORD, is_secret, named_items, passwords_in
from kale_ext.masking.secrets import Secrets
from kale_ext.masking.sources import looks_random
from kale_ext.model.manifest import RUNNING, UNSAVED, Manifest
from kale_ext.model.task import Task
from kale_ext.store.attempt import Attempt
from kale_ext.store.end_values import EndValue, write_end_values
from kale_ext.worker.serialization.heap import Heap
from kale_ext.worker.serialization.saving_cost import WRITTEN_BYTES_PER_SECOND, TooCostlyError

_DATA_PACKAGES = frozenset(
    {"builtins", "copyreg", "collections", "datetime", "decimal", "fractions", "pathlib", "uuid", "zoneinfo"}
    | {"dateutil", "pytz", "numpy", "pandas", "polars", "pyarrow", "scipy", "sklearn"}
)
_SECONDS = 0.01
"""What a part may spend on copies, by estimate."""
_SECONDS_IF_IRREPLACEABLE = 0.25
"""The same, if the part cannot run again to make its values."""
_SHARE_OF_CODE = 0.01
"""What it may spend beyond that, as a share of the time that its code took."""
_SHARE_OF_MEMORY_LIMIT = 0.01
_MAX_VALUES = 100
_MAX_SETTINGS = 30
"""A container with more items than this is taken for data, and not for settings."""
_SECRET_SETTING = re.compile(rf"{SECRET_WORD}\W{{0,3}}[:=]|PRIVATE KEY-----", re.IGNORECASE)


def record_end_values(
    task: Task, manifest: Manifest, variables: Mapping[str, object], heap: Heap, secrets: Secrets
) -> None:
    """Copy what a successful part has bound or changed and not saved, the cheapest values first."""
    if manifest.names.get(RUNNING, task.state.names.get(RUNNING)):  # A thread may go on changing them.
        return
    changed = task.state.leading_to({key for key, move in manifest.moves.items() if move.table is None})
    names = [name for name in changed if name not in manifest.names]
    names += (name for name, target in manifest.names.items() if target == UNSAVED)
    costs: dict[str, float] = {}
    for name in names[-_MAX_VALUES:]:
        with suppress(Exception):
            value = variables[name]
            if _is_data(value):
                costs[name] = heap.seconds_to_copy(value)
    seconds = _SECONDS_IF_IRREPLACEABLE if heap.budget.is_irreplaceable else _SECONDS
    seconds += _SHARE_OF_CODE * manifest.code_seconds
    if task.memory_limit:  # The copies are made in memory, and must not take the step past its limit.
        seconds = min(seconds, _SHARE_OF_MEMORY_LIMIT * task.memory_limit / WRITTEN_BYTES_PER_SECOND)
    copies = []
    for name in sorted(costs, key=costs.__getitem__):
        if costs[name] > seconds:
            break
        try:
            if _may_be_secret(name, variables[name], manifest.has_secret):  # Only now, as it decodes bytes
                continue
            file = _LimitedFile(int(seconds * WRITTEN_BYTES_PER_SECOND))
            _DataPickler(file, pickle.HIGHEST_PROTOCOL).dump(variables[name])
            seconds -= max(costs[name], file.tell() / WRITTEN_BYTES_PER_SECOND)
            if not secrets.within(pickled := file.getvalue()):
                copies.append(EndValue(name, pickled, heap.segments_shared_with(variables[name])))
        except KeyboardInterrupt:
            raise
        except BaseException:  # No copy is worth a step. A panic in Polars is no `Exception`.
            continue
    if copies:
        with suppress(OSError):
            manifest.end_values = write_end_values(Attempt(Path(task.folder)), copies)


def _is_data(value: object) -> bool:
    """Whether the value, or the class or function that it is, comes from a package of data types."""
    if type(value) is BuiltinFunctionType and isinstance(value.__self__, type):
        value = value.__self__  # A native class's method names no module. A `ZoneInfo` is loaded by one.
    kind = type(value)
    is_code = issubclass(kind, type | FunctionType | BuiltinFunctionType) or kind.__name__.startswith(
        "cython_f"
    )
    owner = value if is_code else kind
    return kind is not object and (owner.__module__ or "").partition(".")[0] in _DATA_PACKAGES


def _may_be_secret(name: str, value: object, is_near_secret: bool) -> bool:
    """Whether a value may be a credential that we do not know, such as one that was read from a file."""
    if is_secret(name):
        return True
    items = list(islice(named_items(name, value), _MAX_SETTINGS + 1))
    texts = [(key, item[:10_000]) for key, item in items if isinstance(item, str)]
    if len(items) <= _MAX_SETTINGS and any(is_near_secret or looks_random(text) for _, text in texts):
        return True
    return any(
        is_secret(key) or any(passwords_in(text)) or _SECRET_SETTING.search(text) for key, text in texts
    )


class _DataPickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if not _is_data(value):
            raise pickle.PicklingError
        return NotImplemented


class _LimitedFile(io.BytesIO):
    """A file that ends the pickling of a value which is larger than its estimate."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > self._limit:
            raise TooCostlyError
        return super().write(data)
