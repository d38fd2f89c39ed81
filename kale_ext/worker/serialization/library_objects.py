"""Objects that belong to a library, such as `os.environ`. They are saved by name, never as a copy."""

import sys
from collections.abc import Iterable
from functools import reduce
from importlib import import_module
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from kale_ext.worker.serialization.stable_names import names_by_id

Address = tuple[str, str, str]
"""The dotted path of an owner, the name of its attribute, and the name of that value's type."""

ATOMS = frozenset({str, bytes, int, float, complex, bool, type(None), type(...), type(NotImplemented)})
_NEVER_COPIED = ATOMS | {type, ModuleType, FunctionType, BuiltinFunctionType, tuple, frozenset}
_SENTINELS = {"numpy": "nan", "math": "nan", "argparse": "SUPPRESS", "optparse": "SUPPRESS_HELP"}


def resolve(path: str) -> Any:
    """The object at a dotted path, importing what it must."""
    first, *rest = path.split(".")
    found = import_module(first)
    for index, name in enumerate(rest, 2):
        if hasattr(found, name):
            found = getattr(found, name)
        else:
            found = import_module(".".join([first, *rest][:index]))
    return found


def is_importable(thing: Any) -> bool:
    """Whether another process finds this class or function by its module and name."""
    module = getattr(thing, "__module__", None)
    if module == "__main__" or not isinstance(module, str) or module not in sys.modules:
        return False
    try:
        return reduce(getattr, thing.__qualname__.split("."), sys.modules[module]) is thing
    except AttributeError:
        return False


class LibraryObjects:
    """The registry of the objects that belong to libraries, with the address at which each is found."""

    def __init__(self) -> None:
        self.addresses: dict[int, Address | str] = {**names_by_id()}
        """By `id`, what is written in place of an object: its address, or its stable name if it is ours."""
        self.sentinels: dict[object, tuple[object, Address]] = {}
        """Plain values that are looked for by identity: `np.nan` in a list, `argparse.SUPPRESS`."""
        self._alive: list[object] = []  # An id is unique only while its object lives.
        self._originals: dict[tuple[str, str], object] = {}
        self._scanned: set[str] = set()
        self._classes: set[type] = set()

    def add(self, value: object, owner: str, attribute: str) -> None:
        """Register an object as `owner.attribute`, unless it has an address already."""
        if id(value) not in self.addresses:
            self.addresses[id(value)] = (owner, attribute, type(value).__name__)
            self._alive.append(value)

    def scan(self, modules: Iterable[str]) -> None:
        """Register the objects in these modules' globals.

        Call this straight after an import: what a module gains later, other processes lack.
        """
        met_ours = False
        for name in modules:
            if name in self._scanned:
                continue
            self._scanned.add(name)
            if name.startswith("kale_ext."):  # An address in our own modules would not outlive a move.
                met_ours = True
                continue
            for attribute, value in list(_namespace_of(sys.modules.get(name)).items()):
                kind = type(value)
                if kind not in _NEVER_COPIED and not issubclass(kind, type) and attribute[:2] != "__":
                    self.add(value, name, attribute)
                elif name in _SENTINELS and _SENTINELS[name] == attribute:
                    self.sentinels[value] = value, (name, attribute, kind.__name__)
        if met_ours:
            self.addresses.update(names_by_id())

    def defines(self, code: Any) -> bool:
        """Whether a function or class comes from a scanned module, and so from a library."""
        return code.__module__ in self._scanned

    def unscanned(self) -> set[str]:
        """The imported modules that `scan` has not been given."""
        return sys.modules.keys() - self._scanned - {"__main__", "__mp_main__"}

    def scan_class(self, kind: type) -> None:
        """Register the lists, dicts and sets that are attributes of a library's class.

        Instances often refer to one of those, which would tie them all together.
        """
        for base in kind.__mro__:
            if base not in self._classes:
                self._classes.add(base)
                if base.__module__ in self._scanned and is_importable(base):
                    for attribute, value in vars(base).items():
                        if type(value) in (list, dict, set) and attribute[:2] != "__":
                            self.add(value, f"{base.__module__}.{base.__qualname__}", attribute)

    def keep_original(self, owner: str, attribute: str, original: object) -> None:
        """Register an object that the notebook has replaced, as the replacement may well call it."""
        if (owner, attribute) not in self._originals and type(original) not in ATOMS:
            self._originals[owner, attribute] = original
            self.add(original, owner, attribute)

    def exempt(self, kind: type) -> None:
        """Keep `scan_class` off a class that the notebook patches: its data is not the library's alone."""
        self._classes.add(kind)

    def fetch(self, owner: str, attribute: str, type_name: str) -> object:
        """The object at an address, in this process."""
        if (owner, attribute) in self._originals:
            return self._originals[owner, attribute]
        holder = sys.modules.get(owner) or _import_or_resolve(owner)
        value = getattr(holder, attribute)
        if type(value).__name__ != type_name:
            raise TypeError(f"{owner}.{attribute} is not the {type_name} that it was")
        return value


def _namespace_of(module: object) -> dict[str, object]:
    """A module's globals. Plain attribute access would make a lazy module load itself."""
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}


def _import_or_resolve(path: str) -> Any:
    try:
        return import_module(path)
    except ModuleNotFoundError:
        return resolve(path)
