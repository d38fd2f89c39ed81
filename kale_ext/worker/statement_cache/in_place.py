"""What each kind of object holds, and how a change to that is put into an object that exists already.

`model.fit(X, y)` changes `model`, which may also be in a dict or a pipeline. A loaded copy would be in
neither, so a reused unit fills the very objects that it would have changed. Where that cannot be done, as
for a native object, the unit is not saved.
"""

import functools
import sys
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pickle import PickleBuffer
from types import CellType, MethodType
from typing import Any

from kale_ext.worker.serialization import (
    connections,
    instances,
    numpy_arrays,
    open_files,
    sets,
    torch_tensors,
)
from kale_ext.worker.serialization.pickler import ancestry
from kale_ext.worker.serialization.pickling_hooks import is_native, is_vouched
from kale_ext.worker.serialization.stdlib import UnpicklableError
from kale_ext.worker.statement_cache import datasets, frames

_STATE_HOOKS = frozenset({"__getstate__", "__reduce__", "__reduce_ex__"})
_ONLY_ATTRIBUTES = frozenset({"sklearn.BaseEstimator", "torch.Module", "torch.RNNBase", "torch.Optimizer"})
"""Classes that have a pickling hook, although their instances are nothing but their attributes."""
_CONTAINERS = (list, dict, set, OrderedDict, defaultdict, deque)


@dataclass(frozen=True, slots=True)
class Kind:
    """How to look into one kind of object."""

    fixed: Callable[[Any], tuple[object, ...]]
    """What an object holds that `fill` cannot change."""
    contents: Callable[[Any], tuple[object, ...]] = lambda value: ()
    """All else that it holds."""
    fill: Callable[[Any, Any], object] = lambda value, saved: None
    """Gives an object the contents that `save` found."""
    save: Callable[[Any], object] | None = None
    """What `fill` needs, if that is not the contents."""


def _items(value: Any, builtin: Any) -> tuple[object, ...]:
    if builtin in (dict, defaultdict):
        return (*dict.keys(value), *dict.values(value))
    if builtin is OrderedDict:
        keys = tuple(builtin.__iter__(value))
        return (*keys, *(dict.__getitem__(value, key) for key in keys))
    return tuple(builtin.__iter__(value)) if builtin in _CONTAINERS else ()


def _fill_items(value: Any, builtin: Any, items: tuple[object, ...]) -> None:
    if builtin not in _CONTAINERS:
        return
    builtin.clear(value)
    if issubclass(builtin, dict):
        for key, item in zip(items, items[len(items) // 2 :], strict=False):
            builtin.__setitem__(value, key, item)
    elif builtin is set:
        builtin.update(value, items)
    else:
        builtin.extend(value, items)


def _fill_set(value: set[object], saved: Any) -> None:
    _fill_items(value, set, saved[0])
    sets.restore([value], saved[1])


def _instance_kind(kind: type) -> Kind:
    """The kind of an instance that is its attributes, its slots and the items of its built-in base."""
    builtin = instances.builtin_base_of(kind)

    def fixed(value: Any) -> tuple[object, ...]:
        attributes = instances.attributes_of(value) if kind.__dictoffset__ else None
        unchanging = () if builtin in _CONTAINERS else instances.contents_of(value, builtin)
        limit = deque.maxlen.__get__(value) if builtin is deque else None
        return type(value), attributes, unchanging, limit, *instances.slots_of(value)

    def contents(value: Any) -> tuple[object, ...]:
        return tuple(instances.slots_of(value).values()), *_items(value, builtin)

    def fill(value: Any, saved: Any) -> None:
        instances.set_slots(value, dict(zip(instances.slots_of(value), saved[0], strict=True)))
        _fill_items(value, builtin, saved[1:])

    return Kind(fixed, contents, fill)


def _cell_contents(cell: CellType) -> tuple[object, ...]:
    with suppress(ValueError):
        return (cell.cell_contents,)
    return ()


def _array_layout(array: Any) -> tuple[object, ...]:
    numpy = sys.modules["numpy"]
    owner = numpy_arrays.owner_of(array, numpy)
    start = numpy_arrays.address_of(array) - numpy_arrays.address_of(owner)
    if owner is array:
        owner = _tensor_behind(array)
    return owner, start, array.dtype, array.shape, array.strides, array.flags.writeable


def _tensor_behind(array: Any) -> object:
    return array.base if "torch.Tensor" in ancestry(type(array.base)) else None  # type: ignore[arg-type]


def _array_contents(array: Any) -> tuple[object, ...]:
    """An array's elements, unless it is a view. Then they are its owner's."""
    numpy = sys.modules["numpy"]
    if numpy_arrays.owner_of(array, numpy) is not array or _tensor_behind(array) is not None:
        return ()
    if array.dtype.hasobject:
        return tuple(array.ravel().tolist())
    raw = numpy_arrays.bytes_of(array, numpy)
    return (array.tobytes() if raw is None else PickleBuffer(raw),)


def _fill_array(array: Any, saved: Any) -> None:
    is_writeable, array.flags.writeable = array.flags.writeable, True
    array[...] = saved
    array.flags.writeable = is_writeable


def _tensor_layout(tensor: Any) -> tuple[object, ...]:
    if (reduced := torch_tensors.reduce_tensor(tensor)) is None:
        raise UnpicklableError("a sparse or otherwise unusual tensor")
    return (*reduced[1], vars(tensor))


def _storage_contents(storage: Any) -> tuple[object, ...]:
    source = torch_tensors.reduce_storage(storage)[1][0]
    return (source,) if isinstance(source, PickleBuffer) else ()


def _generator_kind(get: Callable[[Any], object], put: Callable[[Any, Any], object]) -> Kind:
    """The kind of a random generator. Its state is made anew for each look, so that counts as text."""
    return Kind(lambda value: (type(value),), lambda value: (_text_of(get(value)),), put, get)


def _text_of(state: Any) -> str:
    if isinstance(state, dict):
        return " ".join(map(_text_of, chain(state, state.values())))
    return repr(state.tolist() if hasattr(state, "tolist") else state)


def _spawned(bits: Any) -> tuple[object, ...]:
    """What a bit generator's children depend on."""
    return type(bits), repr(getattr(bits, "seed_seq", None))


_BY_TYPE: dict[type, Kind] = {
    list: Kind(lambda _: ("list",), tuple, lambda value, saved: _fill_items(value, list, saved)),
    dict: Kind(
        lambda _: ("dict",), lambda v: _items(v, dict), lambda value, saved: _fill_items(value, dict, saved)
    ),
    set: Kind(lambda _: ("set",), tuple, _fill_set, lambda value: (tuple(value), sets.layouts([value]))),
    # These are looked into so that a change to what they lead to can be put back.
    weakref.ref: Kind(lambda reference: ("weak", reference(), reference.__callback__)),
    MethodType: Kind(lambda method: ("method", method.__func__, method.__self__)),
    functools.partial: Kind(lambda call: ("partial", call.func, call.args, call.keywords, vars(call))),
    bytearray: Kind(
        lambda _: ("bytes",), lambda v: (bytes(v),), lambda v, saved: v.__setitem__(slice(None), *saved)
    ),
    CellType: Kind(
        lambda cell: (len(_cell_contents(cell)),),
        _cell_contents,
        lambda c, s: setattr(c, "cell_contents", *s),
    ),
}
_BY_NAME: dict[str, Kind] = {
    "numpy.ndarray": Kind(_array_layout, _array_contents, _fill_array, lambda array: array.copy("K")),
    # An archive seeks before each read, so the position in its file does not count.
    "numpy.NpzFile": Kind(lambda npz: (npz.zip, npz.allow_pickle, npz.max_header_size, npz.pickle_kwargs)),
    "zipfile.ZipFile": Kind(open_files.describe_archive),
    **dict.fromkeys(
        ("_duckdb.DuckDBPyConnection", "sqlite3.Cursor"),
        Kind(
            connections.describe_cursor,
            lambda cursor: (connections.last_columns(cursor),),
            lambda cursor, saved: connections.give_columns(cursor, *saved),
        ),
    ),
    "xgboost.DMatrix": Kind(datasets.matrix_contents),
    "lightgbm.Dataset": Kind(lambda _: ("dataset",), datasets.dataset_contents, datasets.fill_dataset),
    "numpy.Generator": Kind(lambda generator: (type(generator), generator.bit_generator)),
    "numpy.RandomState": _generator_kind(lambda g: g.get_state(legacy=False), lambda g, s: g.set_state(s)),
    "random.Random": _generator_kind(lambda g: g.getstate(), lambda g, s: g.setstate(s)),
    "torch.Generator": _generator_kind(lambda g: g.get_state(), lambda g, s: g.set_state(s)),
    **dict.fromkeys(
        ("torch.Tensor", "torch.Parameter"),
        Kind(_tensor_layout, lambda t: (t.grad if t.is_leaf else None,), lambda t, s: setattr(t, "grad", *s)),
    ),
    "torch.UntypedStorage": Kind(
        lambda storage: (str(storage.device), storage.nbytes(), getattr(storage, "_kale_array", None)),
        _storage_contents,
        lambda storage, saved: storage.copy_(saved),
        lambda storage: storage.clone(),
    ),
}
_BIT_GENERATOR = Kind(
    _spawned, lambda b: (_text_of(b.state),), lambda b, saved: setattr(b, "state", saved), lambda b: b.state
)


def fill(value: object, saved: object) -> None:
    """Give an object the contents that its kind's `save` found."""
    kind = kind_of(type(value))  # type: ignore[arg-type]
    (kind.fill if kind else frames.fill)(value, saved)


@functools.cache
def kind_of(kind: type) -> Kind | None:
    """How to look into a type's objects. None if only their pickle can tell what they hold."""
    package = str(kind.__module__).partition(".")[0]
    if found := _BY_TYPE.get(kind) or _BY_NAME.get(f"{package}.{kind.__name__}"):
        return found
    if package == "numpy" and "numpy.BitGenerator" in ancestry(kind):
        return _BIT_GENERATOR
    builtin = instances.builtin_base_of(kind)
    if builtin is None or issubclass(kind, BaseException):
        return None
    for base in kind.__mro__[: kind.__mro__.index(builtin)]:
        name = f"{str(base.__module__).partition('.')[0]}.{base.__name__}"
        has_own_way = is_vouched(base) and not _STATE_HOOKS.isdisjoint(vars(base))
        if is_native(base) or (has_own_way and name not in _ONLY_ATTRIBUTES and builtin not in _CONTAINERS):
            return None
    return _instance_kind(kind)
