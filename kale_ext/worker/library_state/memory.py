"""A package's memory: the objects that its modules lead to, and what each held when last looked at."""

import gc
import sys
from collections.abc import Callable
from contextvars import ContextVar
from itertools import islice
from types import BuiltinFunctionType, FunctionType
from typing import Any
from weakref import ReferenceType

from kale_ext.libraries.known import known, not_state_of
from kale_ext.worker.library_state.comparing import MEMOIZED, Batch, Change, contents_of, differences
from kale_ext.worker.library_state.reachable import (
    ContextValue,
    attributes_of,
    is_module_dict,
    is_native,
    is_open_file,
    package_of,
    parts_of_function,
    probe_for,
    shape_of,
)
from kale_ext.worker.serialization.functions import globals_read_by
from kale_ext.worker.serialization.library_objects import LibraryObjects, is_importable

_MAX_OBJECTS = 500_000
"""A package that leads to more objects than this counts as one whose state cannot be seen."""
_BOOKKEEPING = frozenset(
    {"__warningregistry__", "__slotnames__", "__builtins__", "__spec__", "__loader__", "__annotations__"}
    | {"__abstractmethods__", "__cached__", "__doc__"}
)
_BATCH_SIZE = 300
_OWN_REFERENCES = 3
"""How often a watched object is referred to by us, and by the argument of `sys.getrefcount`."""


class PackageMemory:
    """Watches one top-level package. With `is_shallow`, only its modules, classes and public objects."""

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
        self._weak_references: list[ReferenceType[Any]] = []
        self._memoized: set[int] = set()
        """The ids of the tables in which `functools.cache` keeps results."""
        self._module_count = 0
        self._ignored_keys: set[tuple[int, str]] = set()
        self._batches: list[Batch] = []
        self._not_state = not_state_of(name)

    def add_modules(self, names: list[str]) -> None:
        """Start to watch the package's new modules. `names` has them all, the newest last."""
        fresh = names[self._module_count :]
        if not fresh:
            return
        self._module_count = len(names)
        self._pass_over_what_is_no_state()
        roots = []
        ignored = tuple(f"{path}." for path in self._not_state)
        for name in fresh:
            attributes = attributes_of(sys.modules.get(name))
            if attributes is not None and not f"{name}.".startswith(ignored):
                roots.append(attributes)
                self.is_opaque |= is_native(sys.modules[name])
        self._walk([value for attributes in roots for value in self._watch_attributes(attributes)])

    def add(self, value: object) -> None:
        """Start to watch an object that no module of the package leads to."""
        self._walk([value])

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
                    before, self._contents[key] = self._contents[key], contents_of(value)
                    found += differences(value, before, self._contents[key])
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

    def _is_noise(self, change: Change) -> bool:
        """Whether a change is Python's own bookkeeping, an import, or the filling of a plain cache."""
        key, new = change.key, change.new
        if type(key) is str and (key in _BOOKKEEPING or (id(change.holder), key) in self._ignored_keys):
            return True
        if type(change.holder) is MEMOIZED or id(change.holder) in self._memoized:
            # A call with no arguments makes a singleton, and a result that can change may be changed.
            is_singleton = any(type(each) is tuple and not each for each in (key, new))
            is_plain = _is_immutable(new) or type(new).__module__ == "functools"
            return not is_singleton and (is_plain or known(self.name) is not None)
        if change.old is not None or type(change.holder) is not dict or not is_module_dict(change.holder):
            return False
        # A module gets its submodules, and a lazy one its functions and classes, when they are first used.
        shape = shape_of(new)
        is_code = shape in ("function", "class") and package_of(new) == self.name and is_importable(new)
        return shape == "module" or is_code

    def _watch_attributes(self, attributes: dict[str, object]) -> list[object]:
        """Watch the attributes of a module or a class, and return their values."""
        self.objects[id(attributes)] = attributes
        self._contents[id(attributes)] = contents_of(attributes)  # A ctypes class has a subclass of `dict`.
        return [value for key, value in attributes.copy().items() if key not in _BOOKKEEPING]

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
                elif shape == "instance" and not depth and self._is_public(value):
                    self._watch(attributes_of(value) or {}, "dict")  # Such as `plotly.io.templates`
            elif shape == "weak":
                passed[key] = value
                pending += self._behind(value)
            elif self._belongs_to_known_package(value):
                passed[key] = value
            elif shape == "frozen":
                passed[key] = value
                pending += gc.get_referents(value)
                self.is_opaque |= type(value) is BuiltinFunctionType and value.__module__ == self.name
            elif shape == "opaque" or is_open_file(value):
                self.is_opaque = True
                objects[key], self._contents[key] = value, gc.get_referents(value)
            else:
                pending += self._watch(value, shape)
        self.is_opaque |= bool(pending)
        fresh = islice(objects.items(), sum(len(batch.objects) for batch in self._batches), None)
        while members := dict(islice(fresh, _BATCH_SIZE)):
            self._batches.append(Batch(members, with_keys=not self.is_shallow))

    def _is_public(self, value: object) -> bool:
        """Whether a module has an object under a name without an underscore."""
        address = self._library.addresses.get(id(value))
        return type(address) is tuple and not address[1].startswith("_")

    def _behind(self, reference: ReferenceType[Any]) -> list[object]:
        """What to look into for a weak reference. To watch its object itself would keep that alive."""
        target = ReferenceType.__call__(reference)
        shape = shape_of(target)
        if shape == "function" and package_of(target) == "__main__":
            self.callback_globals |= globals_read_by(target.__code__)  # type: ignore[union-attr]
        elif shape == "instance":
            self._weak_references.append(reference)
            return [attributes_of(target), type(target)]
        return []

    def has_any(self, ids: set[int]) -> bool:
        """Whether the package leads to an object with one of these ids, also by a weak reference."""
        weakly_held = map(id, map(ReferenceType.__call__, self._weak_references))
        return not self.objects.keys().isdisjoint(ids) or not ids.isdisjoint(weakly_held)

    def _belongs_to_known_package(self, value: Any) -> bool:
        """Whether an object was only imported from a known package, such as the cached `urlsplit`."""
        address = self._library.addresses.get(id(value))
        if type(value) is MEMOIZED:
            owner = str(value.__module__).partition(".")[0]
        else:
            owner = address[0].partition(".")[0] if address else self.name
        return owner != self.name and known(owner) is not None

    def _inside_code(self, value: Any, shape: str) -> list[object]:
        """What to look into for a module, a class or a function. One of another package is left to that."""
        package = package_of(value)
        if package == "kale_ext":
            return []
        self.is_opaque |= shape == "module" and package == self.name and is_native(value)
        if package == "__main__" and type(value) is FunctionType:
            self.callback_globals |= globals_read_by(value.__code__)
        elif package not in (self.name, "__main__"):
            self.dependencies.add(package)
            if shape == "module" or (shape == "class" and "<locals>" not in value.__qualname__):
                return []
            if is_importable(value) and value.__module__.partition(".")[0] == package:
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
        if type(value) is MEMOIZED:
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


def _is_immutable(value: Any) -> bool:
    if issubclass(type(value), tuple | frozenset):
        return all(map(_is_immutable, value))
    return shape_of(value) in ("leaf", "class", "function", "module") or type(value) is BuiltinFunctionType


def _owner_of(path: str) -> tuple[dict[str, object], str]:
    """The attributes of the object that has the last name of a dotted path, and that name."""
    first, *middle, last = path.split(".")
    attributes = attributes_of(sys.modules.get(first)) or {}
    for name in middle:
        attributes = attributes_of(attributes.get(name)) or {}
    return attributes, last
