"""Loads the objects of one segment from its pickle."""

import io
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from kale_ext.util.dependencies import cloudpickle_function  # Not in pods
from kale_ext.worker.serialization import sets
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.serialization.pickler import Location
from kale_ext.worker.serialization.stable_names import object_named


class GraphUnpickler(pickle.Unpickler):
    """Finds what a pickle only refers to."""

    def __init__(
        self,
        stream: io.BytesIO,
        buffers: Sequence[Any],
        locate: Callable[[Location], object],
        library: LibraryObjects,
    ) -> None:
        super().__init__(stream, buffers=buffers)
        self.locate = locate
        self.library = library

    def objects(self) -> tuple[list[object], dict[int, object]]:
        """Load the objects by number. With them comes, by `id`, what stands in for an instance's dict."""
        root = self.load()
        others, shared_dicts, layouts = self.load()
        objects = [root, *others]
        sets.restore(objects, layouts)
        return objects, {
            id(given): vars(value) for value, given in shared_dicts if not _use_as_dict(value, given)
        }

    def persistent_load(self, key: Any) -> object:
        """`key` is a stable name, a location in another segment, or the address of a library's object."""
        if type(key) is str:
            return object_named(key)
        if len(key) == 2:
            return self.locate(key)
        return _legacy_object(*key[:2]) or self.library.fetch(*key)

    def find_class(self, module: str, name: str) -> Any:
        if function := cloudpickle_function(module, name):  # Not in pods
            return function  # Not in pods
        return _legacy_object(module, name) or super().find_class(module, name)


def _legacy_object(module: str, name: str) -> object:
    """What a pickle that is older than stable names means by a name in one of our modules; else None."""
    if not module.startswith("kale_ext."):
        return None
    from kale_ext.worker.serialization.legacy_names import CONSTANTS, GLOBALS

    if stable_name := GLOBALS.get((module, name)):
        return object_named(stable_name)
    return CONSTANTS.get((module, name))


def _use_as_dict(value: object, attributes: dict[str, object]) -> bool:
    """Make `attributes` the instance's own `__dict__` again. False if it should be, and cannot."""
    own = vars(value)
    if own.keys() != attributes.keys() or any(own[name] is not attributes[name] for name in own):
        return True  # `__setstate__` made something else of it.
    with suppress(AttributeError, TypeError):
        object.__setattr__(value, "__dict__", attributes)
    return vars(value) is attributes
