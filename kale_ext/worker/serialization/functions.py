"""Reducers for functions that no import can find, with their closures and caches.

A function comes back bound to the globals of the receiving process.
"""

import functools
import gc
import linecache
import marshal
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import CellType, CodeType, FunctionType
from typing import Any

from kale_ext.util.bytecode import instructions_of
from kale_ext.util.xxh import xxh3_128_digest
from kale_ext.worker.cell_filenames import cell_of
from kale_ext.worker.serialization.moved_code import present_form_of

Reduced = tuple[Any, ...]
"""What `__reduce__` returns."""

_ATTRIBUTES = ("__defaults__", "__kwdefaults__", "__module__", "__qualname__", "__doc__", "__annotations__")
_GLOBAL_READS = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "DELETE_GLOBAL", "LOAD_FROM_DICT_OR_GLOBALS"})


@functools.cache
def globals_read_by(code: CodeType) -> frozenset[str]:
    """The global names that the code, or code nested in it, reads or deletes."""
    own = {each.argval for each in instructions_of(code) if each.opname in _GLOBAL_READS}
    return frozenset(own).union(
        *(globals_read_by(inner) for inner in code.co_consts if type(inner) is CodeType)
    )


@functools.cache
def modules_imported_by(code: CodeType) -> frozenset[str]:
    """The modules that the code, or code nested in it, has an import statement for."""
    own = {each.argval for each in instructions_of(code) if each.opname == "IMPORT_NAME"}
    return frozenset(own).union(
        *(modules_imported_by(inner) for inner in code.co_consts if type(inner) is CodeType)
    )


@functools.cache
def digest_of_code(code: CodeType) -> bytes:
    """A digest of what code does, without its file's name and its lines."""
    constants = [digest_of_code(each) if type(each) is CodeType else each for each in code.co_consts]
    names = (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars)
    counts = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags)
    return xxh3_128_digest(marshal.dumps((code.co_code, code.co_exceptiontable, constants, names, counts), 2))


def remember_source(filename: str, first_line: int, source: str) -> None:
    """Put a cell's source where tracebacks and `inspect` find it. It may arrive a few lines at a time."""
    entry = linecache.cache.get(filename, ())
    lines = list(entry[2]) if len(entry) == 4 else []
    fresh = [f"{line}\n" for line in source.removesuffix("\n").split("\n")]
    lines += ["\n"] * (first_line - 1 + len(fresh) - len(lines))
    lines[first_line - 1 : first_line - 1 + len(fresh)] = fresh
    linecache.cache[filename] = (0, None, lines, filename)


def globals_module_of(function: FunctionType) -> str | None:
    """The name of the module whose globals the function uses; None if they are no module's."""
    name = function.__globals__.get("__name__")
    return name if getattr(sys.modules.get(name or ""), "__dict__", None) is function.__globals__ else None


def reduce_function(function: FunctionType, module: str) -> Reduced:
    """Reduce a function to its bytecode, its closure and the name of the module that has its globals."""
    code = function.__code__
    # Version 2 of marshal does not depend on reference counts, so equal code gives equal bytes.
    arguments = (marshal.dumps(code, 2), module, function.__name__, function.__closure__, _source_of(code))
    state = {name: getattr(function, name) for name in _ATTRIBUTES} | function.__dict__
    return _make_function, arguments, state, None, None, _set_attributes


def _source_of(code: CodeType) -> str:
    if cell_of(code.co_filename) is None:
        return ""
    return "".join(linecache.getlines(code.co_filename)[code.co_firstlineno - 1 : _last_line(code)])


@functools.cache
def _last_line(code: CodeType) -> int:
    return max((end or 0 for _, end, _, _ in code.co_positions()), default=0)


def _make_function(
    code: bytes, module: str, name: str, closure: tuple[CellType, ...] | None, source: str
) -> object:
    loaded = marshal.loads(code)
    first_line = loaded.co_firstlineno
    if moved := present_form_of(loaded):
        loaded, span = moved
        first_line, source = span.line, span.source
    if source:
        remember_source(loaded.co_filename, first_line, source)
    return FunctionType(loaded, vars(import_module(module)), name, None, closure)


def _set_attributes(target: object, state: dict[str, object]) -> None:
    for name, value in state.items():
        setattr(target, name, value)


def reduce_library_method(method: Any) -> Reduced | None:
    """Reduce a library's class method to its name; None for any other method.

    The function behind a class method cannot be imported, and would be copied.
    """
    owner, function = method.__self__, method.__func__
    if isinstance(owner, type) and getattr(function, "__module__", "__main__") != "__main__":
        found = getattr(owner, getattr(function, "__name__", ""), None)
        if getattr(found, "__func__", None) is function:
            return getattr, (owner, method.__name__)
    return None


def reduce_cell(cell: CellType) -> Reduced:
    """Reduce a closure's cell. It has an identity of its own, as two closures may share it."""
    try:
        return _make_cell, (), {"cell_contents": cell.cell_contents}, None, None, _set_attributes
    except ValueError:
        return _make_cell, ()


def _make_cell() -> CellType:
    return CellType()


def reduce_cached(wrapper: Any) -> Reduced:
    """Reduce an `lru_cache` with its entries, as a function that is not pure must not run again."""
    counts = wrapper.cache_info()
    # The cache has no public view; the garbage collector is shown its entries, oldest first.
    inside = gc.get_referents(wrapper)
    if counts.maxsize is None:
        entries = tuple(next(d for d in inside if type(d) is dict and d is not wrapper.__dict__).items())
    else:
        links = [o for o in inside if not (isinstance(o, type) and o.__module__ == "functools")]
        entries = tuple(zip(links[::2], links[1::2], strict=False))[: counts.currsize]
    typed = wrapper.cache_parameters()["typed"]
    calls = tuple((*_split_cache_key(key, typed), result) for key, result in entries)
    attributes = {name: value for name, value in vars(wrapper).items() if name != "cache_parameters"}
    state = (attributes, calls, counts.hits, counts.misses)
    return _make_cached, (counts.maxsize, typed), state, None, None, _fill_cached


def _split_cache_key(key: Any, typed: bool) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The positional arguments in an `lru_cache` key, and its keywords' names and values in turn.

    A key is the arguments; then a mark and the keywords; then, if the cache is typed, their types.
    """
    if type(key) is not tuple:
        return (key,), ()
    mark = next((index for index, item in enumerate(key) if type(item) is object), None)
    if mark is None:
        arguments = key[: len(key) // 2] if typed else key
        return arguments, ()
    keywords = (len(key) - 2 * mark - 1) // 3 if typed else (len(key) - mark - 1) // 2
    return key[:mark], key[mark + 1 : mark + 1 + 2 * keywords]


def _make_cached(maxsize: int | None, typed: bool) -> object:
    """An empty cache around a `partial`, which `_fill_cached` can point at any function."""
    return functools.lru_cache(maxsize, typed)(functools.partial(print))


def _fill_cached(wrapper: Any, state: tuple[Any, ...]) -> None:
    """Restore a cache's entries and counts by repeating its calls, with the saved results as answers."""
    attributes, calls, hits, misses = state
    relay = wrapper.__wrapped__

    def point_at(function: Callable[..., object]) -> None:
        relay.__setstate__((function, (), {}, None))

    point_at({}.__getitem__)  # A call that fails counts as a miss and leaves no entry.
    for _ in range(misses - len(calls)):
        with suppress(KeyError):
            wrapper(0)
    for number, (arguments, keywords, result) in enumerate(calls, 1):
        point_at(functools.partial(_first, result))
        repeats = hits if number == len(calls) else 0  # The last call makes up for all the hits.
        for _ in range(1 + repeats):
            wrapper(*arguments, **dict(zip(keywords[::2], keywords[1::2], strict=True)))
    point_at(attributes["__wrapped__"])
    vars(wrapper).update(attributes)


def _first(value: object, /, *arguments: object, **keywords: object) -> object:
    return value
