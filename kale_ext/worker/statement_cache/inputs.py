"""A digest of all the objects that a unit can reach from the notebook's variables, and what has changed.

The objects are numbered in the order in which they are met. Inputs with equal digests have equal numbers, so
a saved result can point into them, and a saved change can name the object that it is for.
"""

import functools
import marshal
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from pickle import PickleBuffer
from types import CodeType, FunctionType, ModuleType
from typing import Any

from kale_ext.util.bytecode import instructions_of
from kale_ext.util.xxh import xxh3_128
from kale_ext.worker.serialization import functions
from kale_ext.worker.serialization.library_objects import ATOMS, LibraryObjects, is_importable
from kale_ext.worker.serialization.packages import packages_of, top_level
from kale_ext.worker.serialization.pickler import ancestry, has_identity
from kale_ext.worker.serialization.process_ties import tie_to_process
from kale_ext.worker.serialization.stdlib import UnpicklableError, name_of
from kale_ext.worker.statement_cache import frames
from kale_ext.worker.statement_cache.hashing import Deadline, Hasher
from kale_ext.worker.statement_cache.in_place import Kind, kind_of
from kale_ext.worker.statement_cache.refusal import RefusedError
from kale_ext.worker.statement_cache.selections import Selection, Selections, selections_in_code

_MAX_STRINGS = 200
"""In a longer container, strings are data, and are not searched for the names of variables."""
_EVALUATORS = frozenset({"eval", "evaluate", "sql", "execute", "executemany", "query", "SQLContext"})
_FORMULA = re.compile(r"@$|(?<!\w)@\w|~(?!/)")
_BOOKKEEPING = frozenset({"__dict__", "__weakref__", "_abc_impl", "__slotnames__", "__firstlineno__"})
_COPIED = frozenset({"pandas", "numpy", "pyarrow"})
_PLAIN = ATOMS | {tuple}


class Inputs:
    """Walks the values that `add` is given. Any method may raise UnpicklableError or TooSlowError."""

    def __init__(
        self,
        variables: Mapping[str, object],
        library: LibraryObjects,
        is_own: Callable[[str], bool],
        folder: str,
        deadline: Deadline,
    ) -> None:
        """`is_own` tells the user's own modules, whose code and variables count by their content.

        Their files count relative to the notebook's `folder`, which each Dask worker may have elsewhere.
        """
        self.objects: list[object] = []
        self.numbers: dict[int, int] = {}
        """Each object's index in `objects`, by its `id`."""
        self.parts: list[object] = []
        """The indexes and frames inside pandas' objects. They have no digest of their own."""
        self.part_numbers: dict[int, int] = {}
        """The index in `parts` of each that a result may point to, by its `id`."""
        self.digests: dict[str, str] = {}
        """A digest of each variable, and of each other value that was added, by its name."""
        self.packages: set[str] = set()
        self.words: set[str] = set()
        """The names and attributes in the user's code that was met."""
        self.strings: list[str] = []
        self.changed_variables: set[str] = set()
        """After `changes`, the variables that led to the changed objects."""
        self.code: list[CodeType] = []
        """The user's functions that were met."""
        self._variables = variables
        self._library = library
        self._is_own = is_own
        self._folder = folder
        self._names: list[tuple[str, list[Selection]]] = []
        self._pending: list[object] = []
        self._found: list[tuple[object, tuple[bytes, bytes], str]] = []
        """Each object that was looked into, with its digests and the variable that led to it."""
        self._frames: dict[int, frames.FrameMemory] = {}
        self._inner: dict[int, object] | None = None
        """While an object is pickled whole, the objects inside it."""
        self._parts_of: dict[int, list[object]] = {}
        """By `id`, the parts of each object that was pickled whole."""
        self._is_first_look = True
        self._hasher = Hasher(library, self._identify, deadline)
        self._whole = Hasher(library, self._identify, deadline)
        """For the objects that are pickled whole. It may be called while the other one is at work."""

    def add_variables(self, names: Iterable[str], selections: Selections | None = None) -> None:
        """Add these globals, or only their `selections`, and those that their functions use."""
        self._ask_for(sorted(names, reverse=True), selections or {})
        while self._names:
            name, selected = self._names.pop()
            parts = {each.label(name): each.of(self._variables.get(name)) for each in selected}
            if name in self.digests or not parts or None in parts.values():
                parts = {name: (self._variables[name],) if name in self._variables else ()}
            for label, values in parts.items():
                if label not in self.digests:
                    try:
                        self.add(label, values or ())
                    except UnpicklableError as error:
                        raise UnpicklableError(f"{error} (in '{name}')") from None

    def _ask_for(self, names: Iterable[str], selections: Selections) -> None:
        self._names += ((name, selections.get(name, [])) for name in names)

    def add_variables_in_strings(self) -> bool:
        """Add the globals that strings name, if there is a formula or a query. Returns whether there is."""
        if self.words.isdisjoint(_EVALUATORS) and not any(map(_FORMULA.search, self.strings)):
            return False
        while self.strings:
            text, self.strings = " ".join(self.strings), []
            self.add_variables(self._variables.keys() & re.findall(r"\w+", text))
        return True

    def add_imports(self, modules: Iterable[str]) -> None:
        """Add the modules that code imports for itself."""
        for module in modules:
            self.packages |= top_level(module)
        self.add("(imports)", tuple(self._own_modules(modules)))

    def add(self, name: str, values: tuple[object, ...]) -> None:
        hashed = xxh3_128(self._digest_of_items(values))
        while self._pending:
            value, start = self._pending.pop(), len(self.objects)
            digests = self._look_into(value)
            hashed.update(b"".join(digests))
            for part in self._parts_of.get(id(value), ()):
                self.part_numbers.setdefault(id(part), len(self.parts))
                self.parts.append(part)
            if frames.has_blocks(value):
                self._frames[id(value)] = frames.FrameMemory(value, set(self._inner or ()))
            if self._inner is not None:  # Which of its objects are shared with others
                hashed.update(marshal.dumps([self._number(each) for each in self._inner.values()], 2))
                self._inner = None
            if tie := tie_to_process([value, *self.objects[start:]], self.numbers, ()):
                raise UnpicklableError(tie)
            self._found.append((value, digests, name))
        self.digests[name] = hashed.hexdigest()[:16]

    def changes(self, deadline: Deadline) -> list[tuple[object, object]]:
        """Each object that has changed since it was added, with what `fill` needs to change it again."""
        self._hasher.set_deadline(deadline)
        self._whole.set_deadline(deadline)
        self._is_first_look = False
        changes, inside_changed_frames = [], set()
        for value, before, name in self._found:
            now, self._inner = self._look_into(value), None
            if now == before:
                continue
            self.changed_variables.add(re.split(r"\W", name)[0])
            if now[0] == before[0] and (kind := self._kind_of(value)):
                changes.append((value, (kind.save or kind.contents)(value)))
            elif id(value) in self._frames and self._frames[id(value)].is_intact():
                changes.append((value, frames.contents_of(value)))
                inside_changed_frames |= self._frames.pop(id(value)).inner
                for part in self._parts_of[id(value)]:
                    self.part_numbers.pop(id(part), None)
            else:
                what = f"{name_of(type(value))} in '{name}'" if name[0] != "(" else name_of(type(value))
                raise RefusedError("in-place", f"it changes {what} in a way that cannot be put back")
        for key in inside_changed_frames:  # Such as the list of its axes, which must be saved as it is now
            del self.numbers[key]
        return changes

    def views_a_frame(self, objects: Iterable[object]) -> bool:
        """Whether any of these objects is the memory of an unchanged frame or series among the inputs."""
        owners = {key for memory in self._frames.values() for key in memory.owners()}
        return not owners.isdisjoint(map(id, objects))

    def describe(self, value: object) -> str:
        """A digest of a value, in which an object that is no input counts as any other such object."""
        self._is_first_look = False
        try:
            return self._hasher.digest((value,)).hex()[:16]
        finally:
            self._inner = None

    def release(self) -> None:
        """Let go of the objects, so that they are freed when a kernel would free them."""
        self.objects.clear()
        self.parts.clear()
        self._parts_of.clear()
        self._found.clear()
        self._frames.clear()
        self._pending.clear()
        self._inner = None

    def _number(self, value: object) -> int:
        if id(value) not in self.numbers:
            self.numbers[id(value)] = len(self.objects)
            self.objects.append(value)
        return self.numbers[id(value)]

    def _identify(self, value: Any) -> object:
        """What stands for an object in its holder's digest; None if the object is written out there."""
        kind: Any = type(value)
        if kind in _PLAIN:
            return None
        key, inner = id(value), self._inner
        is_code = kind is FunctionType or issubclass(kind, type | ModuleType)
        if (is_code or inner is None) and key in self.numbers:
            return self.numbers[key]
        if kind is not list and kind is not dict:
            self.packages |= packages_of(value)
            self._library.scan_class(kind)  # Else the digest would depend on what the process has saved.
        if address := self._library.addresses.get(key):
            self.packages |= top_level(address[0]) if type(address) is tuple else set()
            return repr(address)
        if is_code and (name := self._library_name(value)):
            return name
        if kind.__name__ == "cython_function_or_method" and is_importable(value):
            self.packages |= top_level(value.__module__)
            return f"{value.__module__}:{value.__qualname__}"
        if not is_code and not has_identity(value):
            if inner is not None or kind is PickleBuffer:
                return None
            digest, self._inner = self._pickle_whole(value), None
            return digest
        if inner is not None and not is_code:
            if key in self._whole.numbers:
                return -1 - self._whole.numbers[key]
            if not (self._whole.flattens_arrays and kind.__name__ == "ndarray"):
                self._whole.numbers[key] = len(inner)
                inner[key] = value
            return None
        if not self._is_first_look:
            return "new"
        self._pending.append(value)
        return self._number(value)

    def _library_name(self, code: Any) -> str:
        """The name of a library's module, class or function. Empty if the object must be looked into."""
        if issubclass(type(code), ModuleType):
            name = str(object.__getattribute__(code, "__dict__").get("__name__"))
            if name == "__main__":
                raise UnpicklableError("the notebook's own module")
            return "" if self._is_own(name) else name
        if self._is_own(str(code.__module__)) or (has_identity(code) and not is_importable(code)):
            return ""
        return f"{code.__module__}:{code.__qualname__}"

    def _look_into(self, value: Any) -> tuple[bytes, bytes]:
        """Digests of what cannot be put back into an object, and of what can."""
        if kind := self._kind_of(value):
            return self._digest_of_items(kind.fixed(value)), self._digest_of_items(kind.contents(value))
        if "numpy.memmap" in ancestry(type(value)):  # type: ignore[arg-type]
            raise UnpicklableError("an array that is mapped from a file")
        return self._pickle_whole(value), b""

    def _pickle_whole(self, value: object) -> bytes:
        """The digest of an object with all that is inside it. Those objects are left in `_inner`."""
        hasher = self._whole
        hasher.flattens_arrays = str(type(value).__module__).partition(".")[0] == "pandas"
        self._inner, hasher.numbers = {}, {}
        try:
            digest = hasher.digest(value)
            if hasher.doubtful:
                doubtful = list(self._inner.values())[hasher.doubtful.pop()]
                raise UnpicklableError(name_of(type(doubtful)))
        finally:
            if hasher.flattens_arrays:  # What pandas shares behaves as a copy, but for the objects in cells.
                inner = self._inner.items()
                if self._is_first_look:
                    self._parts_of[id(value)] = [each for _, each in inner if frames.is_labelled(each)]
                self._inner = {key: each for key, each in inner if packages_of(each).isdisjoint(_COPIED)}
            hasher.flattens_arrays, hasher.numbers = False, {}
            hasher.opaque.clear()
            hasher.doubtful.clear()
        return digest

    def _digest_of_items(self, items: tuple[object, ...]) -> bytes:
        if self._is_first_look and len(items) <= _MAX_STRINGS:
            self.strings += [item for item in items if type(item) is str]
        return self._hasher.digest_of_items(items)

    def _kind_of(self, value: object) -> Kind | None:
        kind: Any = type(value)
        if kind is FunctionType:
            return Kind(self._function_parts)
        if issubclass(kind, type):
            return Kind(self._class_parts)
        return Kind(self._module_parts) if issubclass(kind, ModuleType) else kind_of(kind)

    def _module_parts(self, module: ModuleType) -> tuple[object, ...]:
        kept, file = ("__name__", "__version__", "__getattr__"), str(vars(module).get("__file__"))
        items = (item for item in vars(module).items() if item[0] in kept or not item[0].startswith("__"))
        return (("__file__", file.removeprefix(self._folder)), *items)

    def _function_parts(self, function: FunctionType) -> tuple[object, ...]:
        code, module = function.__code__, functions.globals_module_of(function)
        used, words, strings = _facts_of(code)
        scope: tuple[object, ...] = ()
        if module is None:
            scope = tuple((name, function.__globals__[name]) for name in used if name in function.__globals__)
        elif module == "__main__" or self._is_own(module):
            imported = sorted(functions.modules_imported_by(code))
            scope = tuple(self._own_modules([module, *imported]))
            if self._is_first_look:
                self._ask_for(used if module == "__main__" else (), selections_in_code(code))
                self.packages |= top_level(*imported)
                self.words |= words
                self.strings += strings
                self.code.append(code)
        closure: tuple[object, ...] = (
            function.__defaults__,
            function.__kwdefaults__,
            function.__closure__,
            vars(function),
        )
        closure += (function.__annotations__,)
        return functions.digest_of_code(code), module, function.__qualname__, *closure, *scope

    def _class_parts(self, cls: type) -> tuple[object, ...]:
        members = [member for member in vars(cls).items() if member[0] not in _BOOKKEEPING]
        return type(cls), cls.__qualname__, cls.__bases__, *members

    def _own_modules(self, names: Iterable[str]) -> list[object]:
        """The user's imported modules that these names may lead to. A relative import has only its end."""
        if not any(name == "" or self._is_own(name) for name in names):
            return []
        packages = top_level(*names)
        found = (name for name in sorted(sys.modules) if name.partition(".")[0] in packages)
        return [sys.modules[name] for name in found if self._is_own(name)]


@functools.cache
def _facts_of(code: CodeType) -> tuple[list[str], frozenset[str], list[str]]:
    """The globals that code reads or binds, the names and attributes in it, and its strings."""
    bound = {each.argval for each in instructions_of(code) if each.opname == "STORE_GLOBAL"}
    used, words = bound | functions.globals_read_by(code), set(code.co_names)
    strings = [constant for constant in code.co_consts if type(constant) is str]
    for inner in (_facts_of(constant) for constant in code.co_consts if type(constant) is CodeType):
        used.update(inner[0])
        words |= inner[1]
        strings += inner[2]
    return sorted(used), frozenset(words), strings
