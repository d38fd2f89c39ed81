"""Tells, for each object that a library's modules lead to, where the library could keep state in it."""

import gc
import io
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from itertools import islice
from types import CodeType, FrameType, FunctionType, GeneratorType, ModuleType, TracebackType
from typing import Any, Literal

from kale_ext.util.xxh import xxh3_64_intdigest
from kale_ext.worker.serialization.library_objects import ATOMS
from kale_ext.worker.serialization.pickler import ancestry

Shape = Literal[
    "leaf", "frozen", "module", "class", "function", "dict", "holder", "instance", "weak", "opaque"
]
"""How an object is looked into.

"leaf": not at all. "frozen": it cannot change, but what it refers to may. "dict" and "holder": it can come to
refer to other objects. "instance": a holder with attributes. "weak": a weak reference.
"opaque": it has state that cannot be seen.
"""

_MAX_NEAR_OBJECTS = 30
_LEAVES = ATOMS | {CodeType, FrameType, TracebackType, range, object, type(str.join)}
# What the process has only one of, or whose state is handed on in another way
_LEAF_BASES = frozenset(
    {
        *("logging.Filterer", "logging.Manager", "threading.Thread", "asyncio.AbstractEventLoop"),
        *(
            "IPython.InteractiveShell",
            "ipykernel.Kernel",
            "ipykernel.IPKernelApp",
            "os._Environ",
            "_asyncio.Future",
            "asyncio.Future",
            "_contextvars.Context",
            "dataclasses.Field",
            "types.GenericAlias",
            "types.UnionType",
        ),
        *("_frozen_importlib.ModuleSpec", "_frozen_importlib_external.FileLoader", "_abc._abc_data"),
        *("typing._Final", "typing.TypeVar", "re.Pattern", "enum.Enum"),
        *("builtins.getset_descriptor", "builtins.member_descriptor", "builtins.wrapper_descriptor"),
    }
)
_OPAQUE_BASES = frozenset({"sqlite3.Connection", "_socket.socket", "mmap.mmap", "subprocess.Popen"})
_FUNCTOOLS = vars(sys.modules["functools"])
_SHAPES: dict[type, Shape] = {}
_FROZEN_BASES = frozenset(
    f"builtins.{name}" for name in ("tuple", "frozenset", "method", "builtin_function_or_method", "property")
)


def shape_of(value: object) -> Shape:
    """How an object is looked into."""
    kind: type = type(value)
    return _SHAPES.get(kind) or _SHAPES.setdefault(kind, _shape_of_type(kind))


def _shape_of_type(kind: Any) -> Shape:
    if kind in _LEAVES:
        return "leaf"
    if kind is FunctionType:
        return "function"
    if kind is dict:
        return "dict"
    if issubclass(kind, type):
        return "class"
    if issubclass(kind, ModuleType):
        return "module"
    bases = ancestry(kind)
    is_ours = any(base.startswith("kale_ext.") for base in bases) and kind is not ContextValue
    if is_ours or not bases.isdisjoint(_LEAF_BASES):
        return "leaf"
    if "weakref.ReferenceType" in bases:
        return "weak"
    if not bases.isdisjoint(_OPAQUE_BASES) or kind is GeneratorType:
        return "opaque"
    if not bases.isdisjoint(_FROZEN_BASES) or kind in (classmethod, staticmethod):
        return "frozen"
    return "instance" if kind.__dictoffset__ else "holder"


def is_open_file(value: object) -> bool:
    """Whether a value is a file that is open, other than the standard streams."""
    if type(value) is not io.FileIO or value.closed:
        return False
    return value.fileno() > 2


def attributes_of(value: object) -> dict[str, object] | None:
    """The dict that has the attributes of a module, a class or an instance."""
    if issubclass(type(value), type):  # A proxy could deceive `isinstance`, or load what it stands for.
        (attributes,) = gc.get_referents(type.__dict__["__dict__"].__get__(value))
        return attributes  # type: ignore[no-any-return]
    try:
        found = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return None
    return found if type(found) is dict else None


def package_of(value: Any) -> str:
    """The top-level package whose code a value is, or is an instance of. "__main__" is the notebook."""
    kind = type(value)
    if kind in (classmethod, staticmethod) or kind.__name__ == "method":
        return package_of(value.__func__)
    if kind is property:
        return package_of(value.fget)
    if kind is FunctionType:
        module = value.__globals__.get("__name__")  # A wrapper copies the `__module__` of what it wraps.
    elif issubclass(kind, ModuleType):
        module = (attributes_of(value) or {}).get("__name__")
    else:
        module = (attributes_of(value if issubclass(kind, type) else kind) or {}).get("__module__")
        module = module or type.__dict__["__module__"].__get__(value if issubclass(kind, type) else kind)
    return module.partition(".")[0] if isinstance(module, str) else ""


def parts_of_function(function: FunctionType) -> list[object]:
    """Where a function can keep state: in its closure, its defaults and its attributes."""
    cells = function.__closure__ or ()
    if cells and function.__globals__ is _FUNCTOOLS:  # `singledispatch` has a cache beside its registry.
        names = function.__code__.co_freevars
        return [cell for name, cell in zip(names, cells, strict=True) if "cache" not in name]
    parts = [*cells, *(function.__defaults__ or ())]
    parts += (function.__kwdefaults__ or {}).values()
    # Methods are by far the most, and are not given attributes later.
    if "." not in function.__qualname__ or function.__dict__:
        parts.append(function.__dict__)
    return parts


def packages_behind(value: object) -> set[str]:
    """The packages of a value and of the first few objects that it leads to, as a wrapper does to code."""
    found = [value]
    for each in islice(found, _MAX_NEAR_OBJECTS):
        shape = shape_of(each)
        if shape == "function":
            found += gc.get_referents(*(each.__closure__ or ()))  # type: ignore[attr-defined]
        elif shape not in ("leaf", "module", "class"):
            found += gc.get_referents(each)[:_MAX_NEAR_OBJECTS]
    return set(map(package_of, found[:_MAX_NEAR_OBJECTS]))


def is_native(value: object) -> bool:
    """Whether a value is a compiled module."""
    file = (attributes_of(value) or {}).get("__file__")
    return isinstance(file, str) and file.endswith(tuple(EXTENSION_SUFFIXES))


def is_module_dict(value: dict[Any, Any]) -> bool:
    """Whether a dict is a module's globals, or the table of all modules."""
    name = value.get("__name__")
    return value is sys.modules or (type(name) is str and attributes_of(sys.modules.get(name)) is value)


def _hash_of_buffer(value: Any) -> object:
    array = sys.modules["numpy"].asarray(value)  # A subclass may have methods of its own.
    return None if array.dtype.hasobject else xxh3_64_intdigest(array.tobytes())


_PROBES: dict[str, Callable[[Any], object]] = {
    "random.SystemRandom": lambda generator: None,
    "_random.Random": lambda generator: hash(generator.getstate()),
    "numpy.BitGenerator": lambda generator: repr(generator.state),
    "numpy.ndarray": _hash_of_buffer,
    "builtins.bytearray": lambda buffer: xxh3_64_intdigest(buffer),
    "array.array": lambda buffer: xxh3_64_intdigest(buffer),
    "_io.StringIO": lambda text: None if text.closed else hash(text.getvalue()),
    "_io.BytesIO": lambda data: None if data.closed else hash(data.getvalue()),
    "itertools.count": repr,
    "itertools.cycle": lambda cycle: object(),
    "decimal.Context": lambda context: (context.prec, context.rounding),
    "collections.OrderedDict": lambda mapping: list(map(id, mapping)),
}


@cache
def probe_for(kind: Any) -> Callable[[Any], object] | None:
    """The function that tells the state of a native type, if that is not in the objects that it refers to."""
    bases = ancestry(kind)
    return next((probe for name, probe in _PROBES.items() if name in bases), None)


class ContextValue:
    """Stands for a context variable's value, which is kept in the context and not in the variable."""

    __slots__ = ("value",)
    value: object

    def read(self, variable: ContextVar[object]) -> None:
        self.value = variable.get(None)
