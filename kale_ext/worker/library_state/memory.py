"""A package's memory: the objects that its modules lead to, and what each held when last looked at.

Comparing is one call of `gc.get_referents` and a pass over two lists, which takes about 20 ns an object.
"""

import functools
import gc
import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES
from itertools import chain, islice
from operator import is_
from types import FunctionType
from typing import Any

from kale_ext.libraries.known import known, not_state_of
from kale_ext.worker.library_state.reachable import (
    ContextValue,
    attributes_of,
    is_module_dict,
    is_open_file,
    package_of,
    parts_of_function,
    probe_for,
    shape_of,
)
from kale_ext.worker.serialization.functions import globals_read_by
from kale_ext.worker.serialization.library_objects import ATOMS, LibraryObjects, is_importable

_MAX_OBJECTS = 500_000
"""A package that leads to more objects than this counts as one whose state cannot be seen."""
_BOOKKEEPING = frozenset(
    {"__warningregistry__", "__slotnames__", "__builtins__", "__spec__", "__loader__", "__annotations__"}
    | {"__abstractmethods__", "__cached__", "__doc__"}
)
_MEMOIZED = type(functools.cache(print))
_ABSENT = object()
_BATCH_SIZE = 300
_OWN_REFERENCES = 3
"""How often a watched object is referred to by us, and by the argument of `sys.getrefcount`."""


@dataclass(frozen=True, slots=True)
class Change:
    """One entry that was added to an object of a library, replaced in it or removed from it."""

    holder: object
    key: object
    """The attribute or the dict's key; None in any other kind of holder."""
    old: object
    new: object
    """What is there now; None for what was removed."""


class _Batch:
    """Some watched objects, which are compared together. Only in a changed batch is each one looked at."""

    def __init__(self, objects: dict[int, Any], with_keys: bool) -> None:
        self.objects = objects
        self._with_keys = with_keys
        self.read()

    def read(self) -> None:
        """Take what the objects hold now as unchanged."""
        # The garbage collector is not shown a dict's keys if all are strings.
        self._dicts = [each for each in self.objects.values() if type(each) is dict and self._with_keys]
        self._held = self._held_now()

    def has_changed(self) -> bool:
        now = self._held_now()
        return len(now) != len(self._held) or not all(map(is_, now, self._held))

    def _held_now(self) -> list[object]:
        held = gc.get_referents(*self.objects.values())
        held.extend(chain.from_iterable(self._dicts))
        return held


class PackageMemory:
    """Watches one top-level package. With `is_shallow`, only what its modules and classes hold directly."""

    def __init__(self, name: str, is_shallow: bool, library: LibraryObjects) -> None:
        self.name = name
        self._library = library
        self.is_shallow = is_shallow
        self.dependencies: set[str] = set()
        """The other packages that it refers to."""
        self.callback_globals: set[str] = set()
        """The globals that are read by the notebook's functions which it refers to."""
        self.is_opaque = False
        """Whether it has state that cannot be seen: in native code, an open file or a connection."""
        self.objects: dict[int, object] = {}
        """By `id`, every object that can change and that it leads to."""
        self._contents: dict[int, Any] = {}
        """For each of `objects`, a copy if it is a dict, and else the list of what it refers to."""
        self._passed: dict[int, object] = {}
        """The objects that have been looked into, and that cannot change."""
        self._probed: dict[int, tuple[Callable[[Any], object], object]] = {}
        self._context_values: list[tuple[ContextVar[object], ContextValue]] = []
        self._memoized: set[int] = set()
        """The ids of the tables in which `functools.cache` keeps results."""
        self._modules: set[str] = set()
        self._ignored_keys: set[tuple[int, str]] = set()
        self._batches: list[_Batch] = []
        self._not_state = not_state_of(name)

    def add_modules(self, names: Iterable[str]) -> None:
        """Start to watch those of these modules of the package that are new."""
        fresh = [name for name in names if name not in self._modules]
        if not fresh:
            return
        self._modules.update(fresh)
        self._pass_over_what_is_no_state()
        roots = []
        for name in fresh:
            attributes = attributes_of(sys.modules.get(name))
            if attributes is not None and not f"{name}.".startswith(tuple(f"{p}." for p in self._not_state)):
                roots.append(attributes)
                file = attributes.get("__file__")
                self.is_opaque |= isinstance(file, str) and file.endswith(tuple(EXTENSION_SUFFIXES))
        self._walk([value for attributes in roots for value in self._watch_attributes(attributes)])

    def _pass_over_what_is_no_state(self) -> None:
        for path in self._not_state:
            if path in sys.modules:
                values = list((attributes_of(sys.modules[path]) or {}).values())
            else:
                attributes, key = _owner_of(path)
                self._ignored_keys.add((id(attributes), key))
                values = [attributes.get(key)]
            self._passed.update((id(value), value) for value in values)

    def changes(self) -> list[Change]:
        """What has changed since the last call. From now on, the new objects are watched too."""
        for variable, holder in self._context_values:
            holder.read(variable)
        found = self._probed_changes()
        for batch in self._batches:
            if batch.has_changed():
                for key, value in batch.objects.items():
                    found += self._changes_in(value, self._contents[key])
                batch.read()
        if found:
            self._walk([each for change in found for each in (change.key, change.new)], depth=1)
        return [change for change in found if not self._is_noise(change)]

    def _probed_changes(self) -> list[Change]:
        found = []
        for key, (probe, old) in list(self._probed.items()):
            new = probe(self.objects[key])
            if new != old:
                self._probed[key] = probe, new
                found.append(Change(self.objects[key], None, old, repr(new)))
        return found

    def _changes_in(self, holder: Any, before: Any) -> list[Change]:
        if type(holder) is dict:
            now = holder.copy()
            if len(now) == len(before) and all(
                map(is_, chain(now, now.values()), chain(before, before.values()))
            ):
                return []
            self._contents[id(holder)] = now
            pairs = ((key, before.get(key, _ABSENT), now.get(key, _ABSENT)) for key in {**before, **now})
            return [
                Change(holder, key, None if old is _ABSENT else old, None if new is _ABSENT else new)
                for key, old, new in pairs
                if not _is_same(old, new)
            ]
        held = gc.get_referents(holder)
        if len(held) == len(before) and all(map(_is_same, held, before)):
            return []
        self._contents[id(holder)] = held
        old_ids = set(map(id, before))
        added = [value for value in held if id(value) not in old_ids]
        if type(holder) is _MEMOIZED:  # Its order changes with every hit.
            return [Change(holder, None, None, value) for value in added]
        return [Change(holder, None, None, value) for value in added or [None]]

    def _is_noise(self, change: Change) -> bool:
        """Whether a change is Python's own bookkeeping, an import, or the filling of a plain cache."""
        key, new = change.key, change.new
        if type(key) is str and (key in _BOOKKEEPING or (id(change.holder), key) in self._ignored_keys):
            return True
        if type(change.holder) is _MEMOIZED or id(change.holder) in self._memoized:
            # A call with no arguments makes a singleton, and a result that can change may be changed.
            is_singleton = any(type(each) is tuple and not each for each in (key, new))
            return not is_singleton and (_is_immutable(new) or type(new).__module__ == "functools")
        if change.old is not None or type(change.holder) is not dict or not is_module_dict(change.holder):
            return False
        # A module gets its submodules, and a lazy one its functions and classes, when they are first used.
        shape = shape_of(new)
        is_code = shape in ("function", "class") and package_of(new) == self.name and is_importable(new)
        return shape == "module" or is_code

    def _watch_attributes(self, attributes: dict[str, object]) -> list[object]:
        """Watch the attributes of a module or a class, and return their values."""
        self.objects[id(attributes)] = attributes
        self._contents[id(attributes)] = now = attributes.copy()
        return [value for key, value in now.items() if key not in _BOOKKEEPING]

    def _walk(self, pending: list[Any], depth: int = 0) -> None:
        """Watch these objects, and all that they lead to."""
        objects, passed = self.objects, self._passed
        while pending and len(objects) < _MAX_OBJECTS:
            value = pending.pop()
            shape = shape_of(value)
            if shape == "leaf" or (key := id(value)) in objects or key in passed:
                continue
            if shape in ("module", "class", "function"):
                if shape == "class" or not self.is_shallow:
                    passed[key] = value
                    pending += self._inside_code(value, shape)
            elif self.is_shallow:
                if type(value) in (dict, list, set) and not depth:
                    self._watch(value, shape)
            elif self._belongs_to_known_package(value):
                passed[key] = value
            elif shape == "frozen":
                passed[key] = value
                pending += gc.get_referents(value)
            elif shape == "opaque" or is_open_file(value):
                self.is_opaque = True
                objects[key], self._contents[key] = value, gc.get_referents(value)
            else:
                pending += self._watch(value, shape)
        self.is_opaque |= bool(pending)
        fresh = islice(objects.items(), sum(len(batch.objects) for batch in self._batches), None)
        while members := dict(islice(fresh, _BATCH_SIZE)):
            self._batches.append(_Batch(members, with_keys=not self.is_shallow))

    def _belongs_to_known_package(self, value: Any) -> bool:
        """Whether an object was only imported from a known package, such as the cached `urlsplit`."""
        address = self._library.addresses.get(id(value))
        if type(value) is _MEMOIZED:
            owner = str(value.__module__).partition(".")[0]
        else:
            owner = address[0].partition(".")[0] if address else self.name
        return owner != self.name and known(owner) is not None

    def _inside_code(self, value: Any, shape: str) -> list[object]:
        """What to look into for a module, a class or a function. One of another package is left to that."""
        package = package_of(value)
        if package == "kale_ext":
            return []
        if package == "__main__" and type(value) is FunctionType:
            self.callback_globals |= globals_read_by(value.__code__)
        elif package not in (self.name, "__main__"):
            self.dependencies.add(package)
            if shape != "function" or (
                is_importable(value) and value.__module__.partition(".")[0] == package
            ):
                return []
        if shape == "class":
            return [*self._watch_attributes(attributes_of(value) or {}), *value.__bases__]
        return parts_of_function(value) if shape == "function" else []

    def _watch(self, value: Any, shape: str) -> list[object]:
        """Watch a container or an instance, and return what it refers to."""
        key = id(value)
        if shape == "dict":
            if is_module_dict(value):
                return []
            self.objects[key], self._contents[key] = value, value.copy()
            return [*self._contents[key], *self._contents[key].values()]
        if type(value) is ContextVar:
            self._passed[key], holder = value, ContextValue()
            holder.read(value)
            self._context_values.append((value, holder))
            return [holder]
        if shape == "instance":
            attributes_of(value)  # Python makes the dict when it is first asked for, which would be a change.
        self.objects[key], self._contents[key] = value, gc.get_referents(value)
        kind: Any = type(value)
        if probe := probe_for(kind):
            self._probed[key] = probe, probe(value)
        if type(value) is _MEMOIZED:
            self._memoized.update(id(each) for each in self._contents[key] if each is not value.__dict__)
        return [*self._contents[key], type(value)]

    def let_go_of(self, removed: list[object]) -> None:
        """Stop watching those of these objects that the package has dropped, so that they are freed."""
        while removed:
            key = id(removed.pop())
            batch = next((batch for batch in self._batches if key in batch.objects), None)
            if batch and sys.getrefcount(self.objects[key]) <= _OWN_REFERENCES + (
                type(self.objects[key]) is dict
            ):
                contents = self._contents.pop(key)
                removed += contents.values() if type(contents) is dict else contents
                self._probed.pop(key, None)
                del self.objects[key], batch.objects[key], contents
                batch.read()


def _is_same(old: object, new: object) -> bool:
    return old is new or (type(old) is type(new) and type(old) in ATOMS and old == new)


def _is_immutable(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_immutable, value))
    return shape_of(value) in ("leaf", "class", "function", "module")


def _owner_of(path: str) -> tuple[dict[str, object], str]:
    """The attributes of the object that has the last name of a dotted path, and that name."""
    first, *middle, last = path.split(".")
    attributes = attributes_of(sys.modules.get(first)) or {}
    for name in middle:
        attributes = attributes_of(attributes.get(name)) or {}
    return attributes, last
