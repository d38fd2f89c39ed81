"""Calls the C functions in an xxhash that was compiled for another version of Python.

The package's binary holds the xxHash library beside its Python binding. The library does not use Python, so
any Python can call it through ctypes, and gets the same digests at nearly the same speed.
"""

import ctypes
import os
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_size_t, c_ssize_t, c_uint32, c_uint64, c_void_p, py_object
from types import ModuleType
from typing import Any


class _Hash128(ctypes.Structure):
    _fields_ = (("low", c_uint64), ("high", c_uint64))


class _Buffer(ctypes.Structure):
    """`Py_buffer`, whose layout is part of Python's stable ABI."""

    _fields_ = (
        ("address", c_void_p),
        ("owner", c_void_p),
        ("size", c_ssize_t),
        ("item_size", c_ssize_t),
        ("is_read_only", c_int),
        ("dimensions", c_int),
        ("rest", c_void_p * 5),
    )


def _function(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    function = library[name]  # A new object, so the notebook's own use of the function is not changed.
    function.restype, function.argtypes = result, arguments
    return function


_get_buffer = _function(ctypes.pythonapi, "PyObject_GetBuffer", c_int, py_object, c_void_p, c_int)
_release_buffer = _function(ctypes.pythonapi, "PyBuffer_Release", None, c_void_p)


def _with_bytes(data: object, call: Callable[[Any, int], Any]) -> Any:
    """Call a function with the address and the size of an object's bytes, which are not copied."""
    if type(data) is bytes:
        return call(data, len(data))
    buffer = _Buffer()
    _get_buffer(data, ctypes.addressof(buffer), 0)
    try:
        return call(buffer.address, buffer.size)
    finally:
        _release_buffer(ctypes.addressof(buffer))


def _canonical(hashed: _Hash128) -> bytes:
    return int(hashed.high << 64 | hashed.low).to_bytes(16, "big")


def _library_in(folder: str) -> ctypes.PyDLL:
    """Open the binary with lazy binding, as this Python may lack functions that the binding calls."""
    names = sorted(name for name in os.listdir(folder) if name.startswith("_xxhash") and name.endswith(".so"))
    dlopen = _function(ctypes.CDLL(None), "dlopen", c_void_p, c_char_p, c_int)
    for path in (os.path.join(folder, name) for name in names):
        if handle := dlopen(os.fsencode(path), os.RTLD_LAZY):
            return ctypes.PyDLL(path, handle=handle)
    raise OSError(f"{folder} has no binary that can be opened")


def xxhash_in(folder: str) -> ModuleType:
    """What the worker uses of the xxhash package in this folder. Raises OSError or AttributeError."""
    library = _library_in(folder)
    hash_32 = _function(library, "XXH32", c_uint32, c_void_p, c_size_t, c_uint32)
    hash_64 = _function(library, "XXH3_64bits", c_uint64, c_void_p, c_size_t)
    hash_128 = _function(library, "XXH3_128bits", _Hash128, c_void_p, c_size_t)
    create = _function(library, "XXH3_createState", c_void_p)
    free = _function(library, "XXH3_freeState", c_int, c_void_p)
    reset = _function(library, "XXH3_128bits_reset", c_int, c_void_p)
    update = _function(library, "XXH3_128bits_update", c_int, c_void_p, c_void_p, c_size_t)
    finish = _function(library, "XXH3_128bits_digest", _Hash128, c_void_p)

    class Hasher:
        def __init__(self, data: object = b"") -> None:
            self._state = create()
            if not self._state:
                raise MemoryError
            self.reset()
            self.update(data)

        def __del__(self) -> None:
            free(self._state)

        def reset(self) -> None:
            reset(self._state)

        def update(self, data: object) -> None:
            _with_bytes(data, lambda address, size: update(self._state, address, size))

        def digest(self) -> bytes:
            return _canonical(finish(self._state))

        def hexdigest(self) -> str:
            return self.digest().hex()

    module = ModuleType("kale_ext.xxhash")
    vars(module).update(
        xxh3_128=Hasher,
        xxh3_128_digest=lambda data: _canonical(_with_bytes(data, hash_128)),
        xxh3_128_hexdigest=lambda data: _canonical(_with_bytes(data, hash_128)).hex(),
        xxh3_64_intdigest=lambda data: _with_bytes(data, hash_64),
        xxh3_64_hexdigest=lambda data: f"{_with_bytes(data, hash_64):016x}",
        xxh32_hexdigest=lambda data: f"{_with_bytes(data, lambda at, size: hash_32(at, size, 0)):08x}",
    )
    return module
