"""State that lives in modules: all of it in the user's own, and what the notebook patches into libraries."""

import abc
import sys
from collections.abc import MutableMapping
from contextlib import suppress
from functools import reduce
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

from kale_ext.worker.library_state.reachable import attributes_of
from kale_ext.worker.process_state.settings import Removed, StateAccessor
from kale_ext.worker.serialization.library_objects import ATOMS, LibraryObjects, is_importable, resolve
from kale_ext.worker.tracing.imports import Imports

_CONTENTS = "(contents)"


def own_modules_accessor(imports: Imports) -> StateAccessor:
    """The accessor for the variables of the user's own modules, under keys such as "module:name"."""

    def capture(_: object) -> dict[str, Any]:
        return {
            f"{name}:{key}": value for name in imports.own_modules() for key, value in _state_of(name).items()
        }

    def restore(_: object, key: str, value: Any) -> None:
        name, _, path = key.partition(":")
        module = import_module(name)
        if path:
            *owners, attribute = path.split(".")
            _assign(reduce(_child, owners, module), attribute, value)

    return StateAccessor("module", "sys", capture, restore)


def _child(owner: Any, name: str) -> Any:
    """An attribute, or for a number that cell of a function's closure."""
    return owner.__closure__[int(name)] if name.isdigit() else getattr(owner, name)


def _state_of(name: str) -> dict[str, Any]:
    """A module's data by dotted path, with that of its classes and functions. The empty path imports it."""
    state: dict[str, Any] = {"": True}
    for attribute, value in list(getattr(sys.modules[name], "__dict__", {}).items()):
        if attribute.startswith("__") or isinstance(value, ModuleType):
            continue
        is_code = isinstance(value, FunctionType | type) and is_importable(value)
        if not is_code or (value.__module__, value.__name__) != (name, attribute):
            state[attribute] = value
        elif type(value) in (FunctionType, type, abc.ABCMeta):
            state |= {
                f"{attribute}.{k}": v
                for k, v in vars(value).items()
                if _is_data(v) and not k.startswith(("__", "_abc_"))
            }
            for defaults in ("__defaults__", "__kwdefaults__"):
                if getattr(value, defaults, None):
                    state[f"{attribute}.{defaults}"] = getattr(value, defaults)
            for number, cell in enumerate(getattr(value, "__closure__", None) or ()):
                with suppress(ValueError):
                    if _is_data(cell.cell_contents):
                        state[f"{attribute}.{number}.cell_contents"] = cell.cell_contents
    return state


def _is_data(value: object) -> bool:
    return not isinstance(value, type | ModuleType) and not hasattr(type(value), "__get__")


def _assign(owner: Any, attribute: str, value: Any) -> None:
    if value is not Removed:
        setattr(owner, attribute, value)
    elif hasattr(owner, attribute):
        delattr(owner, attribute)


class Patches:
    """Watches the library objects that analysis saw the notebook assign into."""

    def __init__(self, library: LibraryObjects, imports: Imports) -> None:
        self._library = library
        self._imports = imports
        self._watched: dict[str, tuple[Any, dict[str, Any]]] = {}
        """By dotted path, each object and its entries before any patch."""
        self._named: dict[str, set[str]] = {}
        """The paths that analysis named, each with its attributes that are behind properties."""
        self.accessor = StateAccessor(
            "patched", "sys", lambda _: self._capture(), lambda _, key, value: self._restore(key, value)
        )

    def watch(self, path: str, named: bool) -> None:
        """Watch the object at "path" or "path:attribute".

        Unless analysis `named` it, only a replaced function counts: libraries fill caches of their own.
        """
        path, _, attribute = path.partition(":")
        if path not in self._watched:
            try:
                owner = resolve(path)
            except Exception:  # The part itself will fail on it, in the right place.
                return
            if self._imports.is_own(path) and isinstance(owner, ModuleType):
                return
            if isinstance(owner, type):
                self._library.exempt(owner)
            self._watched[path] = owner, _entries(owner)
        if named:
            owner, originals = self._watched[path]
            behind_properties = self._named.setdefault(path, set())
            if attribute and attribute not in originals and type(getattr(owner, attribute, Removed)) in ATOMS:
                behind_properties.add(attribute)
                originals[attribute] = getattr(owner, attribute)

    def hands_on(self, holder: object) -> bool:
        """Whether every change to this object, or to this dict of an object's attributes, is captured."""
        owners = (self._watched[path][0] for path in self._named)
        return any(holder is owner or holder is attributes_of(owner) for owner in owners)

    def _capture(self) -> dict[str, Any]:
        patched = {}
        for path, (owner, originals) in self._watched.items():
            entries = _entries(owner) | {
                name: getattr(owner, name, Removed) for name in self._named.get(path, ())
            }
            with suppress(Exception):  # Comparing arrays gives no truth value.
                if path not in self._named and entries == originals:
                    continue
            for key in {**originals, **entries}:
                old = originals.get(key, Removed)
                new = entries.get(key, Removed)
                if (
                    old is new
                    or isinstance(new, ModuleType)
                    or key in ("__slotnames__", "__warningregistry__")
                ):
                    continue
                was_callable = callable(old) and old is not Removed
                if path in self._named or (was_callable and key[0] != "_"):
                    patched[f"{path}:{key}"] = new
                    if was_callable:
                        self._library.keep_original(path, key, old)
        return patched

    def _restore(self, key: str, value: Any) -> None:
        path, _, name = key.partition(":")
        self.watch(key, named=True)
        owner, originals = self._watched[path]
        if value is Unpatched:
            value = originals.get(name, Removed)
        if name == _CONTENTS:
            owner.clear()
            fill = owner.extend if isinstance(owner, list) else owner.update
            fill(value)
        elif not isinstance(owner, MutableMapping):
            _assign(owner, name, value)
        elif value is Removed:
            owner.pop(name, None)
        else:
            owner[name] = value


class Unpatched:
    """Stands for the value of a patch that has been undone."""


def _entries(owner: Any) -> dict[str, Any]:
    """What can be patched in an object: its items or attributes, or all its contents as one entry."""
    if isinstance(owner, MutableMapping):
        return dict(owner) if all(type(key) is str for key in owner) else {_CONTENTS: tuple(owner.items())}
    if isinstance(owner, list | set):
        return {_CONTENTS: tuple(owner)}
    return dict(getattr(owner, "__dict__", {}))
