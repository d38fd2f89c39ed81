"""Follows references as the garbage collector sees them, where a pickle does not show them."""

import gc
import sys
from collections.abc import Container, Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any

from kale_ext.worker.cell_filenames import cell_of
from kale_ext.worker.serialization import torch_tensors
from kale_ext.worker.serialization.functions import globals_read_by, modules_imported_by
from kale_ext.worker.serialization.library_objects import ATOMS
from kale_ext.worker.serialization.packages import top_level
from kale_ext.worker.serialization.pickler import ancestry, has_identity


def unsaved_state(holders: Sequence[object], *accounted_for: Container[int]) -> Iterator[int]:
    """Numbers to hash for what objects hold beyond their pickles, such as a session's connections.

    That came back as it was when they were saved, and may not once it has changed. The walk stops at the
    objects whose `id`s are `accounted_for`.
    """
    pending = list(holders)
    seen = set(map(id, pending))
    while pending:
        for found in gc.get_referents(pending.pop()):
            kind: Any = type(found)
            yield id(kind)
            if kind in ATOMS:
                yield hash(found)
            elif any(id(found) in ids for ids in (seen, *accounted_for)) or is_module_dict(found):
                continue
            elif kind is tuple or (has_identity(found) and not callable(found)):
                seen.add(id(found))
                pending.append(found)


def referents(value: Any, names: set[str], packages: set[str]) -> list[object]:
    """The objects that a value refers to. What the notebook's code reads and imports is added to the sets."""
    if type(value) is CodeType:
        if cell_of(value.co_filename):
            names |= globals_read_by(value)
            packages |= top_level(*modules_imported_by(value))
        return []
    if type(value) is FunctionType:
        return [value.__code__, value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
    if "torch.Tensor" in ancestry(type(value)):  # type: ignore[arg-type]
        return [*torch_tensors.leaves_of(value), value.untyped_storage()]
    is_array = hasattr(type(value), "__array_interface__")
    return [*gc.get_referents(value), getattr(value, "base", None) if is_array else None]


def is_module_dict(value: object) -> bool:
    """Whether a value is the globals of an imported module."""
    name = value.get("__name__") if type(value) is dict else None
    return isinstance(name, str) and getattr(sys.modules.get(name), "__dict__", None) is value
