"""One pass over an object graph: pickles it, and numbers the objects that have an identity."""

import copyreg
import enum
import functools
import sys
from collections.abc import Callable, Mapping
from pickle import PickleBuffer
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Protocol

from kale_ext.util.dependencies import dependency
from kale_ext.worker.serialization import (
    classes,
    connections,
    functions,
    instances,
    library_types,
    numpy_arrays,
    open_files,
    pandas_frames,
    stdlib,
    torch_tensors,
)
from kale_ext.worker.serialization.library_objects import ATOMS, LibraryObjects, is_importable
from kale_ext.worker.serialization.packages import packages_of, top_level
from kale_ext.worker.serialization.pickling_hooks import (
    Trust,
    guarded_reduction,
    keeping_attributes,
    own_reduction,
    trust_in,
)

cloudpickle = dependency("cloudpickle")

Location = tuple[str, int]
"""A segment, and an object's number in it."""

_PLAIN = ATOMS | {PickleBuffer}
_VALUES = frozenset({tuple, frozenset, range, slice, CodeType, ModuleType})
_VALUE_PACKAGES = frozenset(
    {"datetime", "decimal", "fractions", "pathlib", "re", "typing", "pyarrow", "zoneinfo"}
)
_VALUE_BASES = frozenset(
    {"numpy.generic", "numpy.dtype", "numpy.ufunc", "pandas.ExtensionDtype", "torch.dtype"}
)
_CACHED = type(functools.cache(print))
_PICKLING_HOOKS = frozenset(
    {"__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getattr__", "__new__"}
)
# The packages whose pickling hooks are known not to copy the objects that they refer to
_KEEP_THEIR_SHARING = {
    "numpy",
    "pandas",
    "scipy",
    "sklearn",
    "matplotlib",
    "torch",
    "pydantic",
    "pydantic_core",
    "polars",
    "pyarrow",
    "kale_ext",
}
_KEEP_THEIR_SHARING |= sys.stdlib_module_names


class Sink(Protocol):
    """Where a pickle is written."""

    def write(self, data: bytes, /) -> object: ...


@functools.cache
def ancestry(kind: type) -> frozenset[str]:
    """A class and its bases as "package.Name", to recognise a library's types without importing it."""
    return frozenset(f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__)


@functools.cache
def _is_value_type(kind: type) -> bool:
    """Whether a type's objects never change, so that a copy will do."""
    if kind in _VALUES or (issubclass(kind, enum.Enum) and is_importable(kind)):
        return True
    is_library_value = (
        str(kind.__module__).partition(".")[0] in _VALUE_PACKAGES and kind.__name__ != "TypeVar"
    )
    return is_library_value or not _VALUE_BASES.isdisjoint(ancestry(kind))


def has_identity(value: Any) -> bool:
    """Whether it matters that two references to this value lead to one object after loading."""
    kind: Any = type(value)
    if kind is FunctionType or issubclass(kind, type):
        return not is_importable(value) and (kind is FunctionType or classes.is_written_in_python(value))
    if kind is BuiltinFunctionType:
        return not isinstance(value.__self__, ModuleType | type | None)
    return kind not in _PLAIN and not _is_value_type(kind)


class GraphPickler(cloudpickle.Pickler):  # type: ignore[misc, name-defined]
    """Pickles one segment. An object that lives in another segment is written as its location there.

    Without `saving`, the bytes serve only for a fingerprint and need not load.
    """

    def __init__(
        self,
        sink: Sink,
        on_buffer: Callable[[PickleBuffer], bool],
        elsewhere: Mapping[int, Location],
        library: LibraryObjects,
        segment: str,
        saving: bool,
    ) -> None:
        self.objects: list[object] = []
        self.numbers: dict[int, int] = {}
        """Each object's index in `objects`, by its `id`."""
        self.met_again: list[int] = []
        """The numbers of the segment's known objects, as they are met."""
        self.pointers: dict[Location, object] = {}
        """The objects of other segments that the graph refers to."""
        self.doubtful: list[int] = []
        """The numbers of the objects whose hooks nobody vouches for. Only loading them can tell."""
        self.names: set[str] = set()
        """The notebook's globals that the functions and classes in the graph refer to."""
        self.packages: set[str] = set()
        """The top-level packages that the graph's objects and code come from."""
        self.opaque: list[object] = []
        """The objects that pickle themselves in a way of their own, which may copy what they share."""
        self._saving = saving
        self._library = library
        self.persistent_id = self._locator(elsewhere, library, segment)
        super().__init__(sink, protocol=5, buffer_callback=on_buffer)

    def _locator(self, elsewhere: Mapping[int, Location], library: LibraryObjects, segment: str) -> Any:
        """Make `persistent_id`. It is called for every object, so it is a closure over locals."""
        objects = self.objects
        numbers = self.numbers
        addresses = library.addresses
        met_again = self.met_again
        pointers = self.pointers
        packages = self.packages
        plain = _PLAIN
        sentinels = library.sentinels

        def locate(value: object) -> object:
            kind = type(value)
            if kind in plain:
                if kind is str or (kind is float and value != value):
                    sentinel = sentinels.get(value)
                    return sentinel[1] if sentinel and sentinel[0] is value else None
                return None
            key = id(value)
            if key in numbers:
                return None
            if location := elsewhere.get(key):
                if location[0] != segment:
                    pointers[location] = value
                    return location
                met_again.append(location[1])
                if type(address := addresses.get(key)) is tuple:
                    packages.update(top_level(address[0]))
            elif key in addresses:
                address = addresses[key]
                if type(address) is tuple:
                    packages.update(top_level(address[0]), packages_of(value))
                return address
            if kind is tuple:
                return None
            if kind is not list and kind is not dict:
                packages.update(packages_of(value))
                if not has_identity(value):
                    return None
                library.scan_class(kind)
            numbers[key] = len(objects)
            objects.append(value)
            return None

        return locate

    def reducer_override(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind is FunctionType or kind is _CACHED or issubclass(kind, type):
            return self._reduce_code(value, kind)
        by_name = functions.reduce_library_method(value) if kind is MethodType else None
        if by_name:
            return by_name
        if kind is CellType:
            return functions.reduce_cell(value)
        if reducer := _reducer_of(kind):
            return reducer(value)
        if reconnect := connections.REDUCERS.get(_short_name(kind)):
            return reconnect(value, self._saving)
        if issubclass(kind, enum.Enum) and not is_importable(kind):
            return classes.reduce_member(value)
        bases = ancestry(kind)
        if customizers := _customizers(kind):
            package = str(customizers[0].__module__).partition(".")[0]
            # A library's own hooks know best; those of a container do not know of a subclass's attributes.
            has_own_way = self._library.defines(customizers[0]) and package not in ("builtins", "collections")
            is_users = classes.is_written_in_python(kind) and not self._library.defines(kind)
            if is_users and not has_own_way and instances.builtin_base_of(kind):
                return instances.reduce_instance(value)
            if package not in _KEEP_THEIR_SHARING:
                self.opaque.append(value)
        return self._reduce_library_object(value, bases) or self._reduce_by_trust(value, kind)

    def reduction(self, value: Any) -> functions.Reduced | str:
        """What is saved of an object, by our reducers or else by pickle's."""
        reduced = self.reducer_override(value)
        if reduced is NotImplemented:
            reduced = self.dispatch_table.get(type(value), own_reduction)(value)
        return reduced  # type: ignore[no-any-return]

    def _reduce_by_trust(self, value: Any, kind: Any) -> Any:
        """Reduce an object of a type that we have no reducer for."""
        in_copyreg = kind in copyreg.dispatch_table
        if _is_left_to_pickle(kind) and not in_copyreg:
            return NotImplemented
        trust = trust_in(kind, in_copyreg)
        if trust is Trust.FILLED:
            return instances.reduce_instance(value)
        if issubclass(kind, BaseException) and (value.__cause__ or value.__context__ or value.__traceback__):
            raise stdlib.UnpicklableError(f"{stdlib.name_of(kind)} with its traceback or cause")
        if trust is Trust.NONE and id(value) in self.numbers:
            self.doubtful.append(self.numbers[id(value)])
            return guarded_reduction(value)
        if trust is Trust.VOUCHED and kind.__dictoffset__ and instances.attributes_of(value):
            return keeping_attributes(value, own_reduction(value))
        return NotImplemented

    def _reduce_code(self, value: Any, kind: type) -> Any:
        """Reduce a function, a cached function or a class, unless an import can find it."""
        # The cache of a function in the user's module is part of that module's state.
        if is_importable(value) and (kind is not _CACHED or self._library.defines(value)):
            return NotImplemented
        if getattr(value, "__module__", None) == "__main__":
            self.names.add(value.__qualname__.partition(".")[0])
        if kind is _CACHED:
            return functions.reduce_cached(value)
        module = functions.globals_module_of(value) if kind is FunctionType else None
        if module:
            self.packages |= top_level(module)
            if module == "__main__":
                self.packages |= top_level(*functions.modules_imported_by(value.__code__))
                self.names |= functions.globals_read_by(value.__code__)
            return functions.reduce_function(value, module)
        if kind is not FunctionType and classes.is_written_in_python(value):
            return classes.reduce_class(value)
        return super().reducer_override(value)

    def _reduce_library_object(self, value: Any, bases: frozenset[str]) -> functions.Reduced | str | None:
        if "numpy.ndarray" in bases:
            return torch_tensors.reduce_array_of_tensor(value) or numpy_arrays.reduce_array(
                value, sys.modules["numpy"]
            )
        if "pandas.Index" in bases:
            return keeping_attributes(value, pandas_frames.reduce_index(value))
        if "pandas.SingleBlockManager" in bases:
            return pandas_frames.reduce_series_manager(value)
        if "pandas.Block" in bases:
            return pandas_frames.reduce_block(value, self._saving)
        if "pandas.ExtensionArray" in bases:
            pandas_frames.clear_cached_properties(value)
        if "keras.Layer" in bases:
            return library_types.reduce_layer(value, self._saving)
        if "matplotlib.CallbackRegistry" in bases:
            return library_types.reduce_callbacks(value)
        if "PIL.Image" in bases:
            library_types.check_image(value)
        if "torch.Tensor" in bases:
            return torch_tensors.reduce_tensor(value)
        if "torch.UntypedStorage" in bases:
            return torch_tensors.reduce_storage(value)
        return None


@functools.cache
def _short_name(kind: type) -> str:
    return f"{str(kind.__module__).partition('.')[0]}.{kind.__name__}"


@functools.cache
def _reducer_of(kind: type) -> Callable[[Any], functions.Reduced] | None:
    """Our own reducer for exactly this type, if there is one."""
    return stdlib.REDUCERS.get(kind) or open_files.REDUCERS.get(_short_name(kind))


@functools.cache
def _is_left_to_pickle(kind: Any) -> bool:
    """Whether a type's objects never change, or are found by name, or have a reducer in cloudpickle."""
    by_name = issubclass(kind, ModuleType) or "logging.Logger" in ancestry(kind)
    return by_name or _is_value_type(kind) or kind in cloudpickle.Pickler.dispatch_table


@functools.cache
def _customizers(kind: type) -> tuple[type, ...]:
    """The classes that decide how a type's instances are pickled, nearest first."""
    return tuple(base for base in kind.__mro__[:-1] if not _PICKLING_HOOKS.isdisjoint(vars(base)))
